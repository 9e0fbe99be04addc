"""The hypotheses of a batch, in arrays. An unfinished source has a row, and a hypothesis a slot in it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pgn_fairseq.decoding.backends import Floats, Ids
from pgn_fairseq.decoding.rules import Written
from pgn_fairseq.decoding.search import Hypothesis, Query
from pgn_fairseq.settings.search import SearchSettings
from pgn_fairseq.text.case import UNCASED
from pgn_fairseq.text.symbols import EOS

Continuation = tuple[int, int, float]  # A hypothesis's slot, its next word, and that word's log probability.


@dataclass(slots=True)
class _Step:
    """What one step added to each hypothesis. Only a hypothesis that ends is traced back through these."""

    parents: Ids  # (B, K), back-pointers into the step before, whose rows and slots count as one axis
    log_probs: Floats  # (B, K)
    # The network gives these when it has read the step's word.
    cases: Ids | None = None  # (B, K, C), the word's case for each case that the word before it may have
    attention: Floats | None = None  # (B, K, S), only if it is asked for
    p_gen: Floats | None = None  # (B, K)


class Beams:
    """A slot that holds no hypothesis has a total of -inf. Before the first step, each row has one slot."""

    def __init__(self, queries: Sequence[Query], settings: SearchSettings) -> None:
        self.queries, self._settings = queries, settings
        self.finished: list[list[Hypothesis]] = [[] for _ in queries]
        self.query_ids = list(range(len(queries)))  # The query of each row.
        self.totals = np.zeros((len(queries), 1))  # (B, K), the sums of log probabilities
        self.written: list[list[Written]] = [[()] for _ in queries]  # The words of each row's hypotheses.
        self.length = 0
        self._steps = [
            _Step(np.zeros(0, np.int64), self.totals)
        ]  # The first stands for the empty hypothesis.
        self._coverage: Floats | None = None  # (B, K, S), only if the attention is asked for

    def is_full(self, row: int) -> bool:
        return len(self.finished[self.query_ids[row]]) == self._settings.beam

    def add_cases(self, cases: Ids) -> None:
        self._steps[-1].cases = cases

    def add_attention(self, attention: Floats, p_gen: Floats) -> None:
        self._steps[-1].attention, self._steps[-1].p_gen = attention, p_gen
        self._coverage = attention if self._coverage is None else self._coverage + attention

    def coverage_penalties(self) -> Floats:  # (B, K)
        """The cost of attention above 1, summed over the source (Gehrmann et al. 2018)."""
        assert self._coverage is not None
        return self._settings.coverage_penalty * np.maximum(self._coverage - 1, 0).sum(2, dtype=np.float64)

    def extend(self, rows: list[int], chosen: Sequence[list[Continuation]]) -> tuple[Ids, Ids]:
        """Go on with these rows only. Return each new hypothesis's old slot and its last word, (B, K)."""
        beam, written = self._settings.beam, []
        continuations: list[Continuation] = []
        for row in rows:
            # An empty slot repeats the first, so that the network still reads a real word there.
            filled = chosen[row] + [(*chosen[row][0][:2], -math.inf)] * (beam - len(chosen[row]))
            before = self.written[row]
            written.append([(*before[slot], word) for slot, word, _ in filled])
            continuations += filled
        slots, words, log_probs = (
            np.array(part).reshape(-1, beam) for part in zip(*continuations, strict=True)
        )
        parents = slots + np.array(rows)[:, None] * self.totals.shape[1]
        if self._coverage is not None:
            self._coverage = self._coverage.reshape(self.totals.size, -1).take(parents, 0)
        self.query_ids = [self.query_ids[row] for row in rows]
        self.written = written
        self.totals = self.totals.take(parents) + log_probs
        self._steps.append(_Step(parents, log_probs))
        self.length += 1
        return slots, words

    def finish(self, row: int, slot: int, end_log_prob: float, cut_short: bool, length: int) -> None:
        """End a hypothesis after its first `length` words."""
        query_id = self.query_ids[row]
        path = self._path_to(row, slot)[: length + 1]
        log_probs, cases, case = [], [], UNCASED
        for step, place in path[1:]:
            assert step.cases is not None
            case = step.cases.item(place * step.cases.shape[2] + case)
            cases.append(case)
            log_probs.append(step.log_probs.item(place))
        log_probs.append(end_log_prob)

        attention = []
        if self._coverage is not None:
            source_length = len(self.queries[query_id].source.ext_ids)
            for step, place in path:
                assert step.attention is not None and step.p_gen is not None
                weights = step.attention[divmod(place, step.attention.shape[1])]
                attention.append((weights[:source_length].copy(), step.p_gen.item(place)))

        total = sum(log_probs)
        score = total / self._settings.length_divisor(length + 1)
        if self._settings.coverage_penalty:
            score -= float(self.coverage_penalties()[row, slot])
        ext_ids = (*self.written[row][slot][:length], EOS)
        self.finished[query_id].append(
            Hypothesis(ext_ids, tuple(log_probs), total, tuple(cases), tuple(attention), score, cut_short)
        )

    def _path_to(self, row: int, slot: int) -> list[tuple[_Step, int]]:
        """Each step from the first, with the place that this hypothesis had in it."""
        place = row * self.totals.shape[1] + slot
        path = [(self._steps[-1], place)]
        for later, step in pairwise(reversed(self._steps)):
            place = later.parents.item(place)
            path.append((step, place))
        return path[::-1]
