"""A network whose probabilities are flattened or sharpened."""

import numpy as np

from pgn_fairseq.decoding.backends import Floats, Ids, IncrementalDecoder, TopWords


class Tempered:
    """The order of the words stays, so only the sum that normalizes them needs the whole distribution."""

    def __init__(self, decoder: IncrementalDecoder, temperature: float, every_word: Ids) -> None:
        self._decoder, self._temperature, self._every_word = decoder, temperature, every_word

    def step(self, parents: Ids, words: Ids, count: int) -> tuple[TopWords, Ids]:
        top_words, cases = self._decoder.step(parents, words, count)
        rows = np.arange(len(words))
        self._highest = top_words.log_probs[..., :1]
        whole = self._decoder.log_probs_of(rows, np.tile(self._every_word, (len(rows), 1)))
        self._log_sums = np.log(np.exp((whole - self._highest) / self._temperature).sum(2, keepdims=True))
        return top_words._replace(log_probs=self._tempered(rows, top_words.log_probs)), cases

    def log_probs_of(self, rows: Ids, words: Ids) -> Floats:
        return self._tempered(rows, self._decoder.log_probs_of(rows, words))

    def keep(self, rows: Ids) -> None:
        self._decoder.keep(rows)

    def attention(self) -> tuple[Floats, Floats]:
        return self._decoder.attention()

    def _tempered(self, rows: Ids, log_probs: Floats) -> Floats:
        return (log_probs - self._highest[rows]) / self._temperature - self._log_sums[rows]
