"""The changes that tuning tries, those that usually buy the most first."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pgn_fairseq.spec.model import ModelSpec
from pgn_fairseq.spec.search import SearchSettings


class Ladder(NamedTuple):
    changes: list[dict[str, Any]]  # Of one setting, each further in one direction.
    may_dip: bool = False  # A step that gains nothing may lead to one that does.


class Moves:
    def __init__(self, spec: ModelSpec, source_lengths: list[int], target_lengths: list[int]) -> None:
        self._spec, self._sources, self._targets = spec, source_lengths, target_lengths
        self.knobs = [self._reading, self._margin, self._least, self._copying, self._blocking, self._most]

    def _reading(self, now: SearchSettings) -> Iterator[Ladder]:
        if not now.sentences_at_once:  # Otherwise the target says all that the source does.
            usual = min(np.median(self._sources), now.truncate_source_at or np.inf)
            cuts = (round(usual * share) for share in (0.6, 0.35, 0.2))
            yield Ladder(
                [{"truncate_source_at": cut} for cut in cuts if cut >= 1.5 * np.median(self._targets)],
                may_dip=True,
            )

    def _margin(self, now: SearchSettings) -> Iterator[Ladder]:
        yield Ladder([{"end_margin": now.end_margin + step} for step in (1, 2, 3)])
        yield Ladder([{"end_margin": now.end_margin - step} for step in (1, 2) if now.end_margin >= step])

    def _least(self, now: SearchSettings) -> Iterator[Ladder]:
        lengths = sorted({int(length) for length in np.percentile(self._targets, [30, 55])})
        yield Ladder([{"min_len": length} for length in lengths if now.min_len < length <= now.max_len_b])

    def _copying(self, now: SearchSettings) -> Iterator[Ladder]:
        for sign in () if self._spec.network.no_copy else (1, -1):
            yield Ladder([{"copy_bias": now.copy_bias + sign * step} for step in (0.75, 1.5)])

    def _blocking(self, now: SearchSettings) -> Iterator[Ladder]:
        size = now.no_repeat_ngram_size
        yield Ladder([{"no_repeat_ngram_size": smaller} for smaller in range((size or 5) - 1, 0, -1)])
        yield Ladder([{"no_repeat_ngram_size": size + 1}] * bool(size))

    def _most(self, now: SearchSettings) -> Iterator[Ladder]:
        if (
            not now.sentences_at_once
            and now.min_len <= (most := int(np.max(self._targets))) < now.max_len_b / 2
        ):
            yield Ladder([{"max_len_b": most}])
