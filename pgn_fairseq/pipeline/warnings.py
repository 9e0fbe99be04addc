"""Signs that an output needs a look. They come from the training data, so they need no tuning."""

from collections.abc import Collection, Sequence

from pgn_fairseq.pipeline.decoder import Decoding
from pgn_fairseq.pipeline.reading import Reading
from pgn_fairseq.spec.model import Familiar
from pgn_fairseq.text.kinds import LETTERS, folded
from pgn_fairseq.text.shares import unknown_share

_FAR = 2  # Times longer than the longest source of training, or shorter than its shortest.
_FEWEST_WORDS = 6  # Fewer tell nothing about a language.
_FOREIGN = 1 / 3  # Of the usual share of common words.
_SAMPLE_CHARACTERS = 1000


def warnings_for(reading: Reading, decodings: Sequence[Decoding], familiar: Familiar | None) -> list[str]:
    sources = [decoding.source for decoding in decodings]
    unknown = unknown_share([word for source in sources for word in source.words], sources[0].vocabulary.ids)
    longest = reading.length if len(sources) == 1 else max(len(source.tokens) for source in sources)
    text = " ".join(source.text for source in sources)
    signs = {
        "truncated": reading.truncated,
        "short_input": familiar and reading.length * _FAR <= familiar.shortest,
        "long_input": familiar and longest >= _FAR * familiar.longest,
        "unknown_words": unknown > max(0.5, familiar.most_unknown if familiar else 0),
        "other_language": familiar and _is_foreign(text, familiar.common_words, familiar.common_share),
        "length_cap": any(decoding.outputs[0].found.cut_short for decoding in decodings),
    }
    return [name for name, holds in signs.items() if holds]


def _is_foreign(text: str, common: Collection[str], usual_share: float) -> bool:
    words = LETTERS.findall(folded(text[:_SAMPLE_CHARACTERS]))
    found = sum(map(frozenset(common).__contains__, words))
    return len(words) >= _FEWEST_WORDS and found < _FOREIGN * usual_share * len(words)
