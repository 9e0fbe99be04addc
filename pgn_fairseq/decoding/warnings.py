"""Signs that an output needs a look. They come from the training data, so they need no tuning."""

from collections.abc import Collection, Sequence
from itertools import chain

from pgn_fairseq.decoding.input_reader import TokenizedInput
from pgn_fairseq.decoding.token_search import Decoding
from pgn_fairseq.settings.model_spec import ModelSpec, TrainingStatistics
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
        "dropped": _drops_a_literal(tokenized, decodings, output, spec, settings),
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
