"""How good an output can be expected to be, from features that need no reference.

For an exact job that is the chance of being right, and for any other the ROUGE-L.
"""

import math
from collections.abc import Collection, Sequence
from itertools import pairwise

from pgn_fairseq.decoding.token_search import Decoding
from pgn_fairseq.decoding.warnings import UNFAMILIAR
from pgn_fairseq.settings.model_spec import Calibration

_LEAST_SURPRISE = 0.01
# Under the default label smoothing, a token of which the model is certain gets about this log probability.
_CERTAIN = math.log(0.9)


def features(decoding: Decoding) -> dict[str, float]:
    """Stored calibrations refer to these by name, so a feature may be added but never changed."""
    source, hypothesis = decoding.source.ext_ids, decoding.outputs[0].hypothesis
    output, log_probs = hypothesis.ext_ids, hypothesis.log_probs
    in_source = set(source)
    pairs = set(pairwise(source))
    size = len(decoding.source.vocabulary.words)
    return {
        "mean_log_prob": hypothesis.total / len(output),
        "mean_prob": sum(map(math.exp, log_probs)) / len(output),
        "least_log_prob": min(log_probs),
        "first_log_prob": sum(log_probs[:3]) / len(log_probs[:3]),
        "surprise": math.log1p(max(-hypothesis.total, 0)),
        # Near certainty, small differences between probabilities tell the most.
        "log_surprise": math.log(_LEAST_SURPRISE - min(hypothesis.total, 0)),
        "log_most_surprise": math.log(_LEAST_SURPRISE - min(*log_probs, 0)),
        # The sums above grow with every token. This one grows only with those that the model doubts.
        "log_doubt": math.log(_LEAST_SURPRISE + sum(max(_CERTAIN - log_prob, 0) for log_prob in log_probs)),
        "source_length": math.log(len(source)),
        "output_length": math.log(len(output)),
        "copied_words": sum(word in in_source for word in output) / len(output),
        "copied_pairs": sum(pair in pairs for pair in pairwise(output)) / len(output),
        "source_kept": len(in_source.intersection(output)) / len(in_source),
        "unknown_read": sum(word >= size for word in source) / len(source),
        "unknown_written": sum(word >= size for word in output) / len(output),
        "distinct_written": len(set(output)) / len(output),
    }


def confidence(
    calibration: Calibration, decodings: Sequence[Decoding], warnings: Collection[str]
) -> float | None:
    """The mean over an input's parts, weighted by their lengths. It is None where it cannot be told."""
    if calibration.says_nothing or (calibration.needs_familiar_input and UNFAMILIAR.intersection(warnings)):
        return None
    total = tokens = 0.0
    for decoding in decodings:
        expected = 1.0 if decoding.passed_through else _of_one_part(calibration, decoding)
        if expected is None:
            return None
        total += expected * len(decoding.source.ext_ids)
        tokens += len(decoding.source.ext_ids)
    return round(total / tokens, 4)


def _of_one_part(calibration: Calibration, decoding: Decoding) -> float | None:
    if not decoding.outputs[0].tokens:
        return 0.0
    values, expected = features(decoding), calibration.intercept
    if any(values[name] < floor for name, floor in calibration.floors.items()):
        return None
    for name, weight in calibration.weights.items():
        low, high = calibration.ranges[name]
        expected += weight * min(max(values[name], low), high)
    if calibration.is_logistic:
        return (1 + math.tanh(expected / 2)) / 2  # The logistic function, in a form that cannot overflow.
    return min(max(expected, 0.0), 1.0)
