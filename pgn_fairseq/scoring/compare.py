"""Whether two systems differ, by paired tests on the same examples."""

from typing import Any

import numpy as np

from pgn_fairseq.scoring.bootstrap import RESAMPLES, bootstrap_interval
from pgn_fairseq.scoring.measures import Measure, check_aligned, measure

SIGNIFICANCE = 0.05
_ROUNDING_TOLERANCE = 1e-9


def compare(
    outputs_a: list[str], outputs_b: list[str], references: list[list[str]], lowercase: bool = False
) -> dict[str, Any]:
    """For each score: `a`, `b`, their `difference` (A less B), its 95% `interval`, `p` and `differs`."""
    check_aligned(outputs_a, references)
    check_aligned(outputs_b, references)
    return compare_measures(*measure([outputs_a, outputs_b], references, lowercase))


def compare_measures(first: dict[str, Measure], second: dict[str, Measure]) -> dict[str, Any]:
    return {
        **{key: paired_test(first[key], second[key]) for key in first},
        "examples": len(first["exact"].rows),
        "settings": {key: score.settings for key, score in first.items()},
    }


def paired_test(a: Measure, b: Measure) -> dict[str, Any]:
    """`p` is how often the difference is as large when the two swap a random half of their outputs.

    A p-value from the bootstrap would call any difference on two or three examples certain.
    """
    table = np.hstack([a.rows, b.rows]).astype(np.float64)
    width = table.shape[1] // 2

    def difference(totals: list[float]) -> float:
        return a.from_totals(totals[:width]) - b.from_totals(totals[width:])

    totals = table.sum(0)
    change_if_swapped = np.roll(table, width, axis=1) - table
    observed = a.value - b.value
    rng = np.random.default_rng(0)
    by_chance = (
        difference((totals + rng.integers(2, size=len(table)) @ change_if_swapped).tolist())
        for _ in range(RESAMPLES)
    )
    as_large = sum(abs(simulated) >= abs(observed) - _ROUNDING_TOLERANCE for simulated in by_chance)
    p = (1 + as_large) / (1 + RESAMPLES)
    return {
        "a": a.value,
        "b": b.value,
        "difference": observed,
        "interval": bootstrap_interval(table.tolist(), difference),
        "p": p,
        "differs": p < SIGNIFICANCE,
    }
