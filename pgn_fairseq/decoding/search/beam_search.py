"""The search over a batch of sources.

Each step has four stages. The backend lists the likeliest words for each hypothesis. `candidates.py` ranks
those and screens them by the rules. `choice.py` picks the ones that go on or end. `beams.py` records that.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pgn_fairseq.decoding.backends import Backend, Floats, Ids, IncrementalDecoder, TopWords
from pgn_fairseq.decoding.rules import Screen, doubt_all
from pgn_fairseq.decoding.rules.word_classes import table_width
from pgn_fairseq.decoding.search import Hypothesis, Query, choice
from pgn_fairseq.decoding.search.beams import Beams
from pgn_fairseq.decoding.search.candidates import CandidateRanker, Candidates
from pgn_fairseq.decoding.search.tempered import Tempered
from pgn_fairseq.settings.search import SearchSettings
from pgn_fairseq.text.symbols import EOS, PAD

# A step takes at most beam + 1 words from one hypothesis, and the rules may refuse some more. If the list of
# likeliest words turns out too short for a row, that row gets a longer one, so the result is exact.
_SPARE_WORDS, _LONGEST_LIST = 3, 32
_LIST_GROWTH = 8


def search(
    backend: Backend,
    queries: Sequence[Query],
    settings: SearchSettings,
    screens: Sequence[Screen] = (doubt_all,),
    keep_attention: bool = False,
) -> list[list[Hypothesis]]:
    """For each query, between one and `beam` hypotheses, best first."""
    found = _Search(backend, queries, settings, screens).run(
        keep_attention or bool(settings.coverage_penalty)
    )
    return [sorted(outputs, key=lambda output: -output.score) for outputs in found]


class _Continuations(NamedTuple):
    """The hypotheses that go on. An empty slot repeats the first, with a log probability of -inf."""

    slots: Ids  # (R, beam)
    words: Ids
    log_probs: Floats


class _Search:
    def __init__(
        self, backend: Backend, queries: Sequence[Query], settings: SearchSettings, screens: Sequence[Screen]
    ) -> None:
        self._queries, self._settings = queries, settings
        self._sources = [query.source for query in queries]
        shortlist = settings.words_scored(len(self._sources[0].vocabulary.words))
        self._decoder: IncrementalDecoder = backend.start(self._sources, settings.copy_bias, shortlist)
        if settings.temperature != 1:
            self._decoder = Tempered(self._decoder, settings.temperature, self._every_word)
        self._beams = Beams(queries, settings)
        self._ranker = CandidateRanker(self._beams, self._decoder, screens, settings)
        self._may_be_done = False  # A row has ended a hypothesis at this step, or has too few to go on.

    def run(self, keep_attention: bool) -> list[list[Hypothesis]]:
        beams, decoder, beam = self._beams, self._decoder, self._settings.beam
        count = min(beam + _SPARE_WORDS, _LONGEST_LIST)
        rows = np.arange(len(self._queries))
        slots = np.zeros((len(rows), 1), np.int64)
        words = np.full((len(rows), 1), EOS)
        while len(rows):
            top_words, cases = decoder.step(slots, words, count)
            beams.add_cases(cases)
            if keep_attention:
                beams.add_attention(*decoder.attention())
            self._may_be_done = False
            if self._settings.sampling:
                top_words = self._whole_list(rows)
            slots, words, log_probs = self._continuations(rows, top_words)
            beams.extend(slots, words, log_probs)
            if not self._may_be_done:
                continue
            is_full = np.array(
                [len(beams.finished[query_id]) == beam for query_id in beams.query_ids.tolist()]
            )
            if (is_done := is_full | (log_probs[:, 0] == -np.inf)).any():
                kept = _fill_gaps(is_done)
                beams.keep(kept)
                decoder.keep(kept)
                rows, slots, words = rows[: len(kept)], slots[kept], words[kept]
        return beams.finished

    def _continuations(self, rows: Ids, top_words: TopWords, must_end: bool = False) -> _Continuations:
        """Choose for these rows, and finish the hypotheses that end."""
        candidates = self._ranker.candidates(rows, top_words, must_end)
        chosen = self._choose(candidates)
        row_size = candidates.words.size // len(rows)
        columns = candidates.words.shape[2]
        places = chosen.going_on
        if chosen.is_real is not None:
            places = np.where(chosen.is_real, places, places[:, :1])
        slots = (places if len(rows) == 1 else places % row_size) // columns
        going_on = _Continuations(slots, candidates.words.take(places), candidates.log_probs.take(places))
        if chosen.is_real is None and not chosen.ending and not chosen.too_short:
            return going_on

        self._may_be_done = True
        # A row is stuck if the rules leave it no word, not even `</s>`.
        is_stuck = np.zeros(len(rows), bool)
        if chosen.is_real is not None:
            going_on.log_probs[~chosen.is_real] = -np.inf
            is_stuck = ~chosen.is_real[:, 0]
            is_stuck[chosen.too_short] = False
        for place in chosen.ending:
            index, slot = place // row_size, place % row_size // columns
            if index not in chosen.too_short:
                is_stuck[index] = False
                self._finish(rows[index], slot, float(candidates.log_probs.flat[place]), must_end)

        if chosen.too_short:
            indices = np.unique(chosen.too_short)
            longer = self._longer_list(rows[indices], _LIST_GROWTH * top_words.words.shape[2])
            for values, new in zip(going_on, self._continuations(rows[indices], longer), strict=True):
                values[indices] = new
        if len(indices := np.flatnonzero(is_stuck)):
            if must_end:
                for row in rows[indices]:
                    self._back_off(row)
            else:  # Choose again for these rows, with `</s>` as the only candidate.
                listed = TopWords(top_words.words[indices], top_words.log_probs[indices])
                self._continuations(rows[indices], listed, must_end=True)
        return going_on

    def _choose(self, candidates: Candidates) -> choice.BeamChoice:
        beams, settings = self._beams, self._settings

        def allows(index: int, slot: int, word: int) -> bool:
            row = candidates.rows[index]
            return self._queries[beams.query_ids[row]].allows(beams.written(row, slot), word)

        if settings.sampling:
            query_ids = beams.query_ids[candidates.rows].tolist()
            generators = [self._generators[query_id] for query_id in query_ids]
            is_first = [beams.length == len(self._queries[query_id].prefix) for query_id in query_ids]
            return choice.samples(candidates, allows, settings, generators, is_first)
        if settings.diverse_beam_groups > 0:
            return choice.diverse_groups(candidates, allows, settings)
        if settings.diversity_rate >= 0:
            return choice.diverse_siblings(candidates, allows, settings)
        return choice.best(candidates, allows, settings.beam)

    def _finish(self, row: int, slot: int, log_prob: float, must_end: bool) -> None:
        beams = self._beams
        if len(beams.finished[beams.query_ids[row]]) < self._settings.beam:
            cut_short = beams.length > 0 and (must_end or self._ranker.is_at_cap(row))
            beams.finish(row, slot, log_prob, cut_short, beams.length)

    def _back_off(self, row: int) -> None:
        """If no hypothesis could end, take the longest start that may. Half a number would be wrong."""
        beams, query_id = self._beams, self._beams.query_ids[row]
        if not beams.finished[query_id]:
            query, written = self._queries[query_id], beams.written(row, 0)
            length = len(written)
            while length > len(query.prefix) and not query.allows(written[:length], EOS):
                length -= 1
            beams.finish(row, 0, 0.0, cut_short=True, length=length)

    def _whole_list(self, rows: Ids) -> TopWords:
        """List every word. A last entry of -inf tells the ranker that no other word can compete."""
        ids = np.tile(np.append(self._every_word, PAD), (len(rows), 1))
        log_probs = self._decoder.log_probs_of(rows, ids)
        log_probs[..., -1] = -np.inf
        return TopWords(np.where(log_probs > -np.inf, ids[:, None], PAD), log_probs)

    def _longer_list(self, rows: Ids, count: int) -> TopWords:
        whole = self._whole_list(rows)
        if count >= whole.words.shape[2]:
            return whole
        # The least likely of the chosen words comes last, which is all the order that the ranker needs.
        columns = np.argpartition(-whole.log_probs, count - 1, 2)[..., :count]
        words = np.take_along_axis(whole.words, columns, 2)
        return TopWords(words, np.take_along_axis(whole.log_probs, columns, 2))

    @cached_property
    def _every_word(self) -> Ids:
        return np.arange(table_width(self._sources))

    @cached_property
    def _generators(self) -> list[np.random.Generator]:
        """Each is seeded by its source, so that a sample does not depend on the other texts of the batch."""
        return [np.random.default_rng([self._settings.seed, *source.ext_ids]) for source in self._sources]


def _fill_gaps(is_done: np.ndarray) -> Ids:
    """The rows that go on. The last ones move into the places of finished ones, and the rest stay put."""
    going_on = np.flatnonzero(~is_done)
    rows = np.arange(len(going_on))
    rows[is_done[: len(rows)]] = going_on[going_on >= len(rows)]
    return rows
