"""The search over a batch of sources.

Each step has four stages. The backend lists the likeliest words for each hypothesis. `candidates.py` ranks
those. `choice.py` picks the ones that go on or end, within the rules. `beams.py` records that.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from pgn_fairseq.decoding.backends import Backend, Floats, Ids, IncrementalDecoder, TopWords
from pgn_fairseq.decoding.search import Hypothesis, Query, choice
from pgn_fairseq.decoding.search.beams import Beams, Continuation
from pgn_fairseq.decoding.search.candidates import CandidateRanker, Candidates
from pgn_fairseq.settings.search import SearchSettings
from pgn_fairseq.text.symbols import EOS, PAD

# A step takes at most beam + 1 words from one hypothesis, and the rules may refuse some more. If the list of
# likeliest words turns out too short for a row, that row gets a longer one, so the result is exact.
_SPARE_WORDS, _LONGEST_LIST = 3, 32
_LIST_GROWTH = 8


def search(
    backend: Backend, queries: Sequence[Query], settings: SearchSettings, keep_attention: bool = False
) -> list[list[Hypothesis]]:
    """For each query, between one and `beam` hypotheses, best first."""
    found = _Search(backend, queries, settings).run(keep_attention or bool(settings.coverage_penalty))
    return [sorted(outputs, key=lambda output: -output.score) for outputs in found]


class _Search:
    def __init__(self, backend: Backend, queries: Sequence[Query], settings: SearchSettings) -> None:
        self._queries, self._settings = queries, settings
        self._sources = [query.source for query in queries]
        shortlist = settings.words_scored(len(self._sources[0].vocabulary.words))
        self._decoder: IncrementalDecoder = backend.start(self._sources, settings.copy_bias, shortlist)
        if settings.temperature != 1:
            self._decoder = _Tempered(self._decoder, settings.temperature, self._every_word)
        self._beams = Beams(queries, settings)
        self._ranker = CandidateRanker(self._beams, self._decoder, settings)

    def run(self, keep_attention: bool) -> list[list[Hypothesis]]:
        beams, decoder, beam = self._beams, self._decoder, self._settings.beam
        count = min(beam + _SPARE_WORDS, _LONGEST_LIST)
        rows = list(range(len(self._queries)))
        slots = np.zeros((len(rows), 1), np.int64)
        words = np.full((len(rows), 1), EOS)
        while True:
            top_words, cases = decoder.step(slots, words, count)
            beams.add_cases(cases)
            if keep_attention:
                beams.add_attention(*decoder.attention())
            if self._settings.sampling:
                top_words = self._whole_list(rows)
            chosen = self._continuations(rows, top_words)
            going_on = [row for row in rows if chosen[row] and not beams.is_full(row)]
            if not going_on:
                return beams.finished
            if len(going_on) < len(rows):
                going_on = _in_place(going_on)
                decoder.keep(np.array(going_on))
                rows = rows[: len(going_on)]
            slots, words = beams.extend(going_on, chosen)

    def _continuations(
        self, rows: list[int], top_words: TopWords, must_end: bool = False
    ) -> list[list[Continuation]]:
        """Choose what goes on in each of these rows, and finish the hypotheses that end."""
        candidates = self._ranker.candidates(rows, top_words, must_end)
        columns = candidates.words.shape[2]
        all_words = candidates.words.reshape(len(rows), -1)
        all_log_probs = candidates.log_probs.reshape(len(rows), -1)
        chosen = []
        for index, (going_on, ending, is_certain) in enumerate(self._choose(rows, candidates)):
            row, word_at, log_prob_at = rows[index], all_words[index].item, all_log_probs[index].item
            if not is_certain:
                longer = self._longer_list(row, _LIST_GROWTH * top_words.words.shape[2])
                chosen += self._continuations([row], longer)
                continue
            for place in ending:
                self._finish(row, place // columns, log_prob_at(place), must_end)
            if not going_on and not ending:  # The rules have left no word.
                if must_end:
                    self._back_off(row)
                else:
                    listed = TopWords(top_words.words[index, None], top_words.log_probs[index, None])
                    self._continuations([row], listed, must_end=True)
            chosen.append([(place // columns, word_at(place), log_prob_at(place)) for place in going_on])
        return chosen

    def _choose(self, rows: list[int], candidates: Candidates) -> list[choice.Choice]:
        settings = self._settings
        if settings.sampling:
            query_ids = self._beams.query_ids
            return choice.samples(
                candidates, settings, lambda index: self._generators[query_ids[rows[index]]]
            )
        if settings.diverse_beam_groups > 0:
            return choice.diverse_groups(candidates, settings)
        if settings.diversity_rate >= 0:
            return choice.diverse_siblings(candidates, settings)
        return choice.best(candidates, settings.beam)

    def _finish(self, row: int, slot: int, log_prob: float, must_end: bool) -> None:
        beams = self._beams
        if not beams.is_full(row):
            cut_short = beams.length > 0 and (must_end or self._ranker.is_at_cap(row))
            beams.finish(row, slot, log_prob, cut_short, beams.length)

    def _back_off(self, row: int) -> None:
        """If no hypothesis could end, take the longest start that may. Half a number would be wrong."""
        beams, query_id = self._beams, self._beams.query_ids[row]
        if not beams.finished[query_id]:
            query, written = self._queries[query_id], beams.written[row][0]
            length = len(written)
            while length > len(query.prefix) and not query.allows(written[:length], EOS):
                length -= 1
            beams.finish(row, 0, 0.0, cut_short=True, length=length)

    def _whole_list(self, rows: list[int]) -> TopWords:
        """List every word. A last entry of -inf tells the ranker that no other word can compete."""
        ids = np.tile(np.append(self._every_word, PAD), (len(rows), 1))
        log_probs = self._decoder.log_probs_of(np.array(rows), ids)
        log_probs[..., -1] = -np.inf
        return TopWords(np.where(log_probs > -np.inf, ids[:, None], PAD), log_probs)

    def _longer_list(self, row: int, count: int) -> TopWords:
        whole = self._whole_list([row])
        if count >= whole.words.shape[2]:
            return whole
        # The least likely of the chosen words comes last, which is all the order that the ranker needs.
        columns = np.argpartition(-whole.log_probs, count - 1, 2)[..., :count]
        words = np.take_along_axis(whole.words, columns, 2)
        return TopWords(words, np.take_along_axis(whole.log_probs, columns, 2))

    @cached_property
    def _every_word(self) -> Ids:
        longest = max(len(source.ext_ids) for source in self._sources)
        return np.arange(len(self._sources[0].vocabulary.words) + longest)

    @cached_property
    def _generators(self) -> list[np.random.Generator]:
        """Each is seeded by its source, so that a sample does not depend on the other texts of the batch."""
        return [np.random.default_rng([self._settings.seed, *source.ext_ids]) for source in self._sources]


def _in_place(rows: list[int]) -> list[int]:
    """Order the rows that go on so that few move: the last ones take the places of finished ones."""
    staying = set(rows)
    last_ones = (row for row in rows if row >= len(rows))
    return [place if place in staying else next(last_ones) for place in range(len(rows))]


class _Tempered:
    """Flattens or sharpens the probabilities. Their order stays, so only their sum needs all words."""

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
