"""Fitting confidence: a ridge regression from an output's signs to its ROUGE-L."""

from collections.abc import Sequence

import numpy as np

from pgn_fairseq.spec.model import Calibration

_PENALTIES = (1, 3, 10, 30, 100, 300, 1000, 10_000)


def calibrate(signs: Sequence[dict[str, float]], scores: Sequence[float]) -> tuple[Calibration, np.ndarray]:
    """Also each output's confidence from a fit without it. Those choose the penalty, and can be trusted."""
    names, wanted = list(signs[0]), np.array(scores)
    table = np.array([[own[name] for name in names] for own in signs])
    low, high = np.percentile(table, [1, 99], axis=0)
    table = table.clip(low, high)
    mean, spread = table.mean(0), np.maximum(table.std(0), 1e-6)
    standard, centered = (table - mean) / spread, wanted - wanted.mean()
    fits = []
    for penalty in _PENALTIES:
        solver = np.linalg.solve(standard.T @ standard + penalty * np.eye(len(names)), standard.T)
        leverage = np.einsum("ij,ji->i", standard, solver) + 1 / len(wanted)
        errors = (centered - standard @ (solver @ centered)) / np.maximum(1 - leverage, 1e-6)
        fits.append((solver @ centered / spread, errors))
    weights, errors = min(fits, key=lambda fit: np.square(fit[1]).sum())
    calibration = Calibration(
        float(wanted.mean() - weights @ mean),
        dict(zip(names, weights.tolist(), strict=True)),
        dict(zip(names, np.stack([low, high], 1).tolist(), strict=True)),
    )
    # Leaving out a good output lowers the mean. That alone would rank the outputs of a flat fit backwards.
    return calibration, (wanted - errors + centered / (len(wanted) - 1)).clip(0, 1)
