"""What --min-confidence would keep, and whether that is better than keeping everything."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np

from pgn_fairseq.scoring.bootstrap import RESAMPLES, mean_interval
from pgn_fairseq.scoring.compare import SIGNIFICANCE

_THRESHOLDS = 10
_Z = 1.96  # Standard errors on each side of a 95% interval.
_ROUNDING = 1e-9


class Threshold(NamedTuple):
    least_confidence: float  # With 0 every output is kept, also one that has no confidence.
    kept: int
    quality: float  # The mean quality of the kept outputs, from 0 to 1.
    interval: tuple[float, float]


@dataclass(frozen=True)
class Thresholds:
    rows: list[Threshold]  # The strictest threshold comes first, and the last one keeps everything.
    helpful: Threshold | None  # The threshold that best separates good outputs from bad, if any beats chance.
    without_confidence: int


def confidence_thresholds(confidences: Sequence[float | None], qualities: Sequence[float]) -> Thresholds:
    """Try the thresholds that keep about 10%, 20% and so on of the outputs that have a confidence."""
    surest_first = sorted(zip(confidences, qualities, strict=True), key=lambda pair: -(pair[0] or 0))
    descending = [confidence for confidence, _ in surest_first if confidence is not None]
    ranked_qualities = [quality for _, quality in surest_first]
    deciles = []
    if descending:
        deciles = [
            descending[math.ceil(len(descending) * n / _THRESHOLDS) - 1] for n in range(1, _THRESHOLDS + 1)
        ]
    least_by_count = {}
    for confidence in deciles:
        # The report shows three decimals, and typing those into --min-confidence must keep the same outputs.
        least = int(confidence * 1000) / 1000
        if least:
            least_by_count[sum(other >= least for other in descending)] = least
    least_by_count[len(ranked_qualities)] = 0.0
    is_binary = set(qualities) <= {0, 1}
    rows = []
    for count, least in least_by_count.items():
        kept = ranked_qualities[:count]
        interval = _wilson_interval(fmean(kept), count) if is_binary else mean_interval(kept)
        rows.append(Threshold(least, count, fmean(kept), interval))
    return Thresholds(rows, _helpful(rows[:-1], ranked_qualities), len(ranked_qualities) - len(descending))


def _wilson_interval(share: float, count: int) -> tuple[float, float]:
    """This replaces the bootstrap, whose interval has no width when every kept output is right."""
    middle = share + _Z**2 / (2 * count)
    reach = _Z * math.sqrt(share * (1 - share) / count + (_Z / (2 * count)) ** 2)
    scale = 1 + _Z**2 / count
    return max((middle - reach) / scale, 0.0), min((middle + reach) / scale, 1.0)


def _helpful(thresholds: list[Threshold], ranked_qualities: list[float]) -> Threshold | None:
    """The best threshold, if it beats the best one for shuffled outputs. Among ten, one may just be lucky."""
    if not thresholds:
        return None
    centred = np.array(ranked_qualities) - fmean(ranked_qualities)
    counts = np.array([threshold.kept for threshold in thresholds])

    def separations(order: np.ndarray) -> np.ndarray:
        return order.cumsum()[counts - 1] / np.sqrt(counts * (1 - counts / len(order)))

    observed = separations(centred)
    rng = np.random.default_rng(0)
    by_chance = (separations(rng.permutation(centred)).max() for _ in range(RESAMPLES))
    p = (1 + sum(best >= observed.max() - _ROUNDING for best in by_chance)) / (1 + RESAMPLES)
    return thresholds[int(observed.argmax())] if p < SIGNIFICANCE else None
