"""95% confidence intervals, by resampling the examples."""

from collections.abc import Callable, Sequence

import numpy as np

RESAMPLES = 1000

Rows = Sequence[Sequence[float]]
FromTotals = Callable[[list[float]], float]


def bootstrap_interval(rows: Rows, score: FromTotals) -> tuple[float, float]:
    """The interval of a score, given its rows, one for each example, and its function of their sums.

    The seed is fixed, so the same input gives the same interval.
    """
    table = np.asarray(rows, dtype=np.float64)
    rng = np.random.default_rng(0)
    count = len(table)
    samples = []
    for _ in range(RESAMPLES):
        times_drawn = np.bincount(rng.integers(count, size=count), minlength=count).astype(np.float64)
        samples.append(score((times_drawn @ table).tolist()))
    low, high = np.percentile(samples, [2.5, 97.5]).tolist()
    return low, high


def mean_interval(values: Sequence[float]) -> tuple[float, float]:
    """The interval of the mean of one value for each example."""
    return bootstrap_interval([[value] for value in values], lambda sums: sums[0] / len(values))


def rate(counts: Sequence[tuple[float, float]]) -> float:
    """The sum of the parts as a percentage of the sum of the wholes, given (part, whole) for each example."""
    whole = sum(whole for _, whole in counts)
    return 100 * sum(part for part, _ in counts) / whole if whole else 0.0
