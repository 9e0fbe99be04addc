"""What a reader would mind and ROUGE does not: invented numbers and names, and repeats."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import regex

from pgn_fairseq.scoring.units import ngrams, split_words
from pgn_fairseq.text.facts import CASED_WORD, Numbers, find_names, invented_names
from pgn_fairseq.text.lines import from_line
from pgn_fairseq.text.segmentation import UNSPACED

FAULT_NAMES = {
    "invented_numbers": "invented number",
    "invented_names": "invented name",
    "doubled_words": "word twice running",
    "x_and_x": '"X and X"',
    "repeated_words": "repeated content word",
    "repeated_trigrams": "repeated trigram",
}

_LEFT_SMALL_IN_TITLES = frozenset(
    regex.findall(r"\w+", "a an and as at but by for from in into nor of on or per s t the to via vs with")
)
_FUNCTION_WORDS = _LEFT_SMALL_IN_TITLES | frozenset(
    regex.findall(
        r"\w+",
        """about after all also am any are be because been before being can could did didn do does doesn don
        had has have he her here him his how if is isn it its ll me more my no not off our out over re she
        should so some than that their them then there these they this those too up us ve was we were what
        when where which who why will won would you your""",
    )
)
# In other languages, a function word is one that stands in a tenth of the references, and in at least 20.
_WIDESPREAD_SHARE = 0.1
_WIDESPREAD_COUNT = 20
_TITLE_SHARE = 0.75
_SPACED_WORD = regex.compile(rf"[\p{{L}}--[{UNSPACED}]][[\p{{L}}\p{{M}}]--[{UNSPACED}]]*", regex.VERSION1)
# Only the repeat ignores case. In the word, each "st" could else match as two letters or as a ligature, and
# trying all the ways would take minutes for a long word.
_TWICE = r"(?<![\w'’-])({word})(?=((?i:{between}\1))(?![\w-]|['’]\w))"
_DOUBLED = regex.compile(_TWICE.format(word=_SPACED_WORD.pattern, between=" +"), regex.VERSION1)
_X_AND_X = regex.compile(_TWICE.format(word=r"\w+", between=" +(?:and|&) +"), regex.VERSION1)


class FaultFinder(NamedTuple):
    names: set[str]
    function_words: frozenset[str]

    @classmethod
    def fit(cls, sources: Iterable[str], references: list[list[str]]) -> "FaultFinder":
        texts = [text for group in references for text in group]
        texts_with_word = Counter(word for text in texts for word in set(split_words(text)))
        least = max(_WIDESPREAD_SHARE * len(texts), _WIDESPREAD_COUNT)
        names = find_names(map(from_line, sources))
        widespread = {word for word, count in texts_with_word.items() if count >= least}
        return cls(names, _FUNCTION_WORDS | (widespread - names))

    def find(self, text: str, source: str | None = None) -> dict[str, list[str]]:
        """The words at fault, for each key of `FAULT_NAMES`. Inventions are found only given a source."""
        text = from_line(text)
        inventions = {}
        if source is not None:
            source = from_line(source)
            new_names = set() if _is_title(text) else find_names([text]) - self.names
            inventions["invented_numbers"] = Numbers().invented(text, source)
            from_corpus = invented_names(text, source, self.names)
            inventions["invented_names"] = from_corpus + invented_names(text, source, new_names)
        words = split_words(text)
        content = [w for w in words if len(w) > 1 and w not in self.function_words and _SPACED_WORD.match(w)]
        return {
            **inventions,
            "doubled_words": list(map("".join, _DOUBLED.findall(text))),
            "x_and_x": list(map("".join, _X_AND_X.findall(text))),
            "repeated_words": _repeats(content),
            "repeated_trigrams": _repeats(map(" ".join, ngrams(words, 3))),
        }


def _is_title(text: str) -> bool:
    """Whether the text is in title case or in capitals, where a capital does not mark a name."""
    words = [word for word in CASED_WORD.findall(text)[1:] if word not in _LEFT_SMALL_IN_TITLES]
    return sum(not word.islower() for word in words) >= _TITLE_SHARE * len(words)


def _repeats(items: Iterable[str]) -> list[str]:
    return [item for item, count in Counter(items).items() for _ in range(count - 1)]
