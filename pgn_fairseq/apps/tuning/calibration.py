"""Calibrates confidence: a ridge regression from an output's features to its quality."""

import math
from collections.abc import Sequence

import numpy as np

from pgn_fairseq.settings.model_spec import Calibration

_PENALTIES = (1, 3, 10, 30, 100, 300, 1000, 10_000)
# This feature tells the most about being right. If it were shrunk as hard as the others, a fit to few texts
# would promise too much for doubtful outputs and too little for sure ones.
_MAIN_FEATURE, _MAIN_PENALTY = "log_doubt", 0.3
_NEWTON_STEPS = 25
_SIGNIFICANT = 1.645  # Standard errors, for a one-sided test at 5%.
_NEARLY_ALWAYS_RIGHT = 0.95
_CERTAINTY_FEATURES = ("mean_log_prob", "least_log_prob")


def calibrate(
    outputs: Sequence[dict[str, float]], qualities: Sequence[float], is_logistic: bool
) -> tuple[Calibration, np.ndarray]:
    """Return the calibration, and each output's leave-one-out confidence. Those choose the ridge penalty.

    `outputs` holds the features of each. `qualities` are from 0 to 1, and for a logistic fit each is 0 or 1.
    """
    names, quality = list(outputs[0]), np.array(qualities, float)
    table = np.array([[output[name] for name in names] for output in outputs])
    low, high = np.percentile(table, [1, 99], axis=0)
    table = table.clip(low, high)
    mean, spread = table.mean(0), np.maximum(table.std(0), 1e-6)
    features = np.column_stack([np.ones(len(table)), (table - mean) / spread])

    is_main = np.array([is_logistic and name == _MAIN_FEATURE for name in names])
    choices = [np.where(is_main, _MAIN_PENALTY, penalty) for penalty in _PENALTIES]
    fits = [_fit(features, quality, penalties, is_logistic) for penalties in choices]
    coefficients, predicted_quality = min(fits, key=lambda fit: np.square(fit[1] - quality).sum())
    weights = coefficients[1:] / spread
    # Leaving out a good output lowers the mean. That alone would rank the outputs of a flat fit backwards.
    predicted_quality = (predicted_quality + (quality - quality.mean()) / (len(quality) - 1)).clip(0, 1)

    # A model that was nearly always right has shown what its good outputs look like, but no bad ones. So
    # the fit holds only for an output of which the model is as sure as of those.
    is_nearly_always_right = bool(quality.mean() >= _NEARLY_ALWAYS_RIGHT)
    floors = {name: min(output[name] for output in outputs) for name in names if name in _CERTAINTY_FEATURES}
    calibration = Calibration(
        float(coefficients[0] - weights @ mean),
        dict(zip(names, weights.tolist(), strict=True)),
        dict(zip(names, np.stack([low, high], 1).tolist(), strict=True)),
        is_logistic,
        says_nothing=not is_nearly_always_right and not _ranks(predicted_quality, quality),
        floors=floors if is_nearly_always_right else {},
        needs_familiar_input=True,
    )
    return calibration, predicted_quality


def _fit(
    features: np.ndarray, quality: np.ndarray, penalties: np.ndarray, is_logistic: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients, by Newton's method, and each output's prediction from all the others."""

    def predicted(sums: np.ndarray) -> np.ndarray:
        return (1 + np.tanh(sums / 2)) / 2 if is_logistic else sums

    # The slight penalty on the intercept keeps it finite where all outputs are right.
    ridge = np.diag([0.01 if is_logistic else 0, *penalties])
    coefficients = np.zeros(features.shape[1])
    for _ in range(_NEWTON_STEPS if is_logistic else 1):
        expected = predicted(features @ coefficients)
        slopes = expected * (1 - expected) if is_logistic else np.ones(len(quality))
        inverse = np.linalg.inv(features.T @ (slopes[:, None] * features) + ridge)
        coefficients += inverse @ (features.T @ (quality - expected) - ridge @ coefficients)

    # One Newton step takes an output out of the fit. For the linear fit that is exact.
    sums = features @ coefficients
    leverage = np.einsum("ij,jk,ik->i", features, inverse, features)
    without = sums - leverage * (quality - predicted(sums)) / np.maximum(1 - slopes * leverage, 1e-6)
    return coefficients, predicted(without)


def _ranks(predicted_quality: np.ndarray, quality: np.ndarray) -> bool:
    """Whether outputs of higher confidence are better, by more than chance."""
    if not predicted_quality.std() or not quality.std():
        return False
    return bool(np.corrcoef(predicted_quality, quality)[0, 1] * math.sqrt(len(quality)) > _SIGNIFICANT)
