"""A model that copies its source word for word, to test what lies around the network."""

from dataclasses import replace

import numpy as np

from pgn_fairseq.decoding.backends import TopWords
from pgn_fairseq.decoding.model import Model
from pgn_fairseq.settings.model_spec import ModelSpec
from pgn_fairseq.settings.network import NetworkConfig
from pgn_fairseq.settings.search import SearchSettings
from pgn_fairseq.text.symbols import EOS, PAD, SPECIAL_WORDS
from pgn_fairseq.text.tokenizers.base import TextOptions
from pgn_fairseq.text.tokenizers.word import WordTokenizer


class EchoBackend:
    uses_one_core = True

    def batches(self, sizes, beam, most_texts):
        return [[index] for index in range(len(sizes))]

    def start(self, sources, copy_bias, shortlist):
        return _Echoing(*sources)


class _Echoing:
    def __init__(self, source):
        self._source, self._place = source, -1

    def step(self, parents, words, count):
        """It is less sure of a word outside its vocabulary."""
        self._place, self._slots = min(self._place + 1, len(self._source.tokens)), words.shape[1]
        size, word = len(self._source.vocabulary.words), self._source.ext_ids[self._place]
        self._log_probs = np.full(size + len(self._source.ext_ids), -np.inf, np.float32)
        self._log_probs[EOS] = -50
        self._log_probs[word] = -0.1 if word < size else -1
        best = np.argsort(-self._log_probs, kind="stable")[None, :count]
        log_probs = self.log_probs_of([0], best)
        listed = TopWords(np.where(log_probs > -np.inf, best, PAD), log_probs)
        return listed, np.zeros((1, self._slots, 1), np.int64)

    def keep(self, rows):
        pass

    def log_probs_of(self, rows, words):
        return self._log_probs[words][:, None].repeat(self._slots, 1)

    def attention(self):
        weights = np.eye(len(self._source.ext_ids), dtype=np.float32)[self._place]
        return np.tile(weights, (1, self._slots, 1)), np.zeros((1, self._slots))


def echo(words="", familiar=None, confidence=None, options=TextOptions(), layout=None, brackets=(), **search):
    vocabulary, network = [*SPECIAL_WORDS, *words.split()], NetworkConfig(no_case_copy=True)
    tokenizer, settings = WordTokenizer(options).settings(), SearchSettings(beam=1, **search)
    spec = ModelSpec(network, vocabulary, tokenizer, settings, None, familiar, confidence)
    return Model(replace(spec, layout=layout, brackets=list(brackets)), EchoBackend())
