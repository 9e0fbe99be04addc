"""The ROUGE-L that an output can be expected to reach, from signs that need no reference."""

import math
from itertools import pairwise

from pgn_fairseq.pipeline.decoder import Decoding
from pgn_fairseq.spec.model import Calibration


def signs(decoding: Decoding) -> dict[str, float]:
    """Stored calibrations refer to these by name, so a sign may be added but never changed."""
    source, hypothesis = decoding.source.ext_ids, decoding.outputs[0].found.hypothesis
    output, log_probs = hypothesis.ext_ids, hypothesis.log_probs
    in_source, pairs, size = set(source), set(pairwise(source)), len(decoding.source.vocabulary.words)
    return {
        "mean_log_prob": hypothesis.total / len(output),
        "mean_prob": sum(map(math.exp, log_probs)) / len(output),
        "least_log_prob": min(log_probs),
        "first_log_prob": sum(log_probs[:3]) / len(log_probs[:3]),
        "surprise": math.log1p(max(-hypothesis.total, 0)),
        "source_length": math.log(len(source)),
        "output_length": math.log(len(output)),
        "copied_words": sum(word in in_source for word in output) / len(output),
        "copied_pairs": sum(pair in pairs for pair in pairwise(output)) / len(output),
        "source_kept": len(in_source.intersection(output)) / len(in_source),
        "unknown_read": sum(word >= size for word in source) / len(source),
        "unknown_written": sum(word >= size for word in output) / len(output),
        "distinct_written": len(set(output)) / len(output),
    }


def confidence(calibration: Calibration, decoding: Decoding) -> float:
    if not decoding.outputs[0].tokens:
        return 0.0
    found, expected = signs(decoding), calibration.intercept
    for name, weight in calibration.weights.items():
        low, high = calibration.ranges[name]
        expected += weight * min(max(found[name], low), high)
    return min(max(expected, 0.0), 1.0)
