"""The values that tuning tries for each search setting."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from pgn_fairseq.settings.model_spec import ModelSpec
from pgn_fairseq.settings.search import SearchSettings


class Benefit(Enum):
    """What a change brings besides its score. A change with a benefit is kept at a tie."""

    NONE = auto()
    SHORTER = auto()  # The words that make a summary longer are the ones that are most often garbled.
    FASTER = auto()


class Sweep(NamedTuple):
    changes: list[dict[str, Any]]  # Values of one setting, each further in one direction.
    benefit: Benefit = Benefit.NONE

    @property
    def names(self) -> set[str]:
        return {name for change in self.changes for name in change}


class Sweeps:
    def __init__(self, spec: ModelSpec, source_lengths: list[int], target_lengths: list[int]) -> None:
        self._spec, self._source_lengths, self._target_lengths = spec, source_lengths, target_lengths
        self._if_shorter = Benefit.SHORTER if spec.traits.is_brief else Benefit.NONE
        # The budget may run out, so the settings that usually buy the most come first.
        if spec.traits.is_brief:
            self.by_setting = [
                self._source_length, self._end_margin, self._least_length, self._rules_off, self._copy_bias,
                self._blocking, self._most_length,
            ]  # fmt: skip
        else:
            self.by_setting = [self._rules_off, self._end_margin, self._copy_bias, self._most_length]

    def _rules_off(self, current: SearchSettings) -> Iterator[Sweep]:
        if current.no_repeat_ngram_size:
            yield Sweep([{"no_repeat_ngram_size": 0}])
        if current.min_len > 1:
            yield Sweep([{"min_len": 1}], self._if_shorter)
        if current.keep != "none":
            yield Sweep([{"keep": "none"}])
        # No score makes up for a summary that invents a number.
        required = current.source_kinds & {"numbers"} if self._spec.traits.has_outside_facts else frozenset()
        for kind in sorted(current.source_kinds - required):
            yield Sweep([{"from_source": ",".join(sorted(current.source_kinds - {kind})) or "none"}])
        if len(current.source_kinds - required) > 1:
            yield Sweep([{"from_source": ",".join(required) or "none"}])

    def _source_length(self, current: SearchSettings) -> Iterator[Sweep]:
        usual = min(np.median(self._source_lengths), current.truncate_source_at or np.inf)
        cuts = (round(usual * share) for share in (0.6, 0.35, 0.2))
        yield Sweep(
            [{"truncate_source_at": cut} for cut in cuts if cut >= 1.5 * np.median(self._target_lengths)],
            Benefit.FASTER,
        )

    def _end_margin(self, current: SearchSettings) -> Iterator[Sweep]:
        higher = [{"end_margin": current.end_margin + step} for step in (1, 2, 3)]
        lower = [{"end_margin": current.end_margin - step} for step in (1, 2) if current.end_margin >= step]
        yield Sweep(higher)
        yield Sweep(lower, self._if_shorter)

    def _least_length(self, current: SearchSettings) -> Iterator[Sweep]:
        lengths = sorted({int(length) for length in np.percentile(self._target_lengths, [30, 55])})
        yield Sweep(
            [{"min_len": length} for length in lengths if current.min_len < length <= current.max_len_b]
        )

    def _copy_bias(self, current: SearchSettings) -> Iterator[Sweep]:
        if self._spec.network.no_copy:
            return
        for sign in (1, -1):
            yield Sweep([{"copy_bias": current.copy_bias + sign * step} for step in (0.75, 1.5)])

    def _blocking(self, current: SearchSettings) -> Iterator[Sweep]:
        size = current.no_repeat_ngram_size
        yield Sweep([{"no_repeat_ngram_size": smaller} for smaller in range((size or 5) - 1, 0, -1)])
        yield Sweep([{"no_repeat_ngram_size": size + 1}] if size else [])

    def _most_length(self, current: SearchSettings) -> Iterator[Sweep]:
        longest = max(self._target_lengths)
        if not self._spec.traits.reads_in_parts and current.min_len <= longest < current.max_len_b / 2:
            yield Sweep([{"max_len_b": longest}])
