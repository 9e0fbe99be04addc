"""How far an output can be trusted, without a reference: its warnings and its confidence.

Warnings come from the training data, and need no tuning. Confidence is fitted by `pgn tune`. For an exact job
it is the chance of being right, and for any other the ROUGE-L to expect.
"""

import math
from collections.abc import Collection, Sequence
from itertools import chain, pairwise

from pgn_fairseq.decoding.input_reader import TokenizedInput
from pgn_fairseq.decoding.token_search import Decoding
from pgn_fairseq.settings.model_spec import Calibration, ModelSpec, TrainingStatistics
from pgn_fairseq.settings.search import SearchSettings
from pgn_fairseq.text.literals import unkept_kinds
from pgn_fairseq.text.normalization import caseless, normalize
from pgn_fairseq.text.segmentation import LETTERS
from pgn_fairseq.text.vocabulary import unknown_share

# With one of these, the input is unlike the texts that the model was trained and tuned on.
UNFAMILIAR = frozenset({"short_input", "long_input", "unknown_words", "other_language"})

_FAR = 2  # An input is odd at this many times the longest training source, or that much under the shortest.
_FEWEST_WORDS = 6  # Fewer tell nothing about a language.
_FOREIGN = 1 / 3  # A text in another language has less than this part of the usual share of common words.
_SAMPLE_CHARACTERS = 1000


def warnings_for(
    tokenized: TokenizedInput,
    decodings: Sequence[Decoding],
    output: str,
    spec: ModelSpec,
    settings: SearchSettings,
) -> list[str]:
    decoded = [decoding for decoding in decodings if not decoding.passed_through]
    conditions = {
        "truncated": tokenized.truncated,
        **(_of_the_input(tokenized, decoded, spec.statistics) if decoded else {}),
        "length_cap": any(decoding.outputs[0].hypothesis.cut_short for decoding in decoded),
        "dropped": _drops_a_literal(tokenized, decodings, output, spec, settings)
        or any(decoding.outputs[0].drops_a_word for decoding in decoded),
        "malformed": any(decoding.outputs[0].is_malformed for decoding in decoded),
    }
    return [name for name, holds in conditions.items() if holds]


def _of_the_input(
    tokenized: TokenizedInput, decodings: Sequence[Decoding], statistics: TrainingStatistics | None
) -> dict[str, bool]:
    sources = [decoding.source for decoding in decodings]
    vocabulary = sources[0].vocabulary
    unknown = unknown_share(chain.from_iterable(source.readings for source in sources), vocabulary.ids)
    if not statistics:
        return {"unknown_words": unknown > 0.5}
    longest = tokenized.length if len(tokenized.parts) == 1 else max(len(source.tokens) for source in sources)
    is_read_whole = len(tokenized.parts) == 1 and not tokenized.truncated
    text = tokenized.text if is_read_whole else " ".join(source.text for source in sources)
    return {
        "short_input": tokenized.length * _FAR <= statistics.shortest,
        "long_input": longest >= _FAR * statistics.longest,
        "unknown_words": unknown > max(0.5, statistics.most_unknown),
        "other_language": _is_foreign(text, statistics.common_words, statistics.common_share),
    }


def _is_foreign(text: str, common: Collection[str], usual_share: float) -> bool:
    words = LETTERS.findall(caseless(text[:_SAMPLE_CHARACTERS]))
    found = sum(map(frozenset(common).__contains__, words))
    return len(words) >= _FEWEST_WORDS and found < _FOREIGN * usual_share * len(words)


def _drops_a_literal(
    tokenized: TokenizedInput,
    decodings: Sequence[Decoding],
    output: str,
    spec: ModelSpec,
    settings: SearchSettings,
) -> bool:
    """This compares texts and not tokens, so it also sees what was truncated, or glued in the output."""
    if not settings.kinds_to_keep:
        return False
    source = normalize(tokenized.text)
    if spec.layout:
        source = source.removeprefix(spec.layout.task_prefix(source))
    if decodings[0].source.vocabulary.tokenizer.options.lowercase:
        source = source.lower()
    written = normalize(output).removeprefix(normalize(settings.prefix))
    return not unkept_kinds(source, written).isdisjoint(settings.kinds_to_keep)


# An output that drops a word is right only where its target drops it too, which hardly any training
# target does. Validation texts hold too few such outputs for the fit to learn that.
_AFTER_A_DROP = 0.1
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
    return round(
        total / tokens * (_AFTER_A_DROP if "dropped" in warnings and calibration.is_logistic else 1), 4
    )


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
