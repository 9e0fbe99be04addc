"""What counts as a number or a name, for the search's rule and for the scores alike."""

from collections import Counter
from collections.abc import Collection, Container, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import regex

from pgn_fairseq.text.literals import FACT_KINDS, KINDS, NUMERIC_KINDS, find_literals
from pgn_fairseq.text.normalization import caseless, normalize
from pgn_fairseq.text.segmentation import LETTERS

NUMBER_JOINERS = ".,:/-٫٬"
DIGITS = regex.compile(r"\d+")
_DIGITS_AND_MARKS = regex.compile(rf"\d+(?:[{regex.escape(NUMBER_JOINERS)}]\d+)*")
_WITHOUT_UNIT = regex.compile(r".*\d")
_AFTER_A_WORD = regex.compile(r"#?(?:\p{L}+-)*\K\d+(?=\p{Ll}*$)")  # As in "COVID-19" and "mid-1990s".
_RANGE = regex.compile(r"([1-9][\d.,:]*|0)[-–]([1-9][\d.,:]*|0)")
_LOCAL_PHONE = regex.compile(r"(?!\d\d0-\d\d\d0)\d{3}-\d{4}")


class Number(NamedTuple):
    text: str
    start: int
    end: int
    kind: str


class Numbers:
    """Finds numbers, dates, times and ids with a digit, each in full. A part counts as a different number."""

    def __init__(self, whole_kinds: Collection[str] = KINDS) -> None:
        """An output may write the parts of a literal separately, unless its kind is in `whole_kinds`."""
        self._whole_kinds = whole_kinds

    def find(self, text: str) -> Iterator[Number]:
        """`text` is in its normalized form."""
        if not DIGITS.search(text):
            return
        for literal in find_literals(text):
            if literal.kind not in FACT_KINDS or not DIGITS.search(literal.text):
                continue
            core = (_WITHOUT_UNIT if literal.kind in NUMERIC_KINDS else _AFTER_A_WORD).match(literal.text)
            start, end = core.span() if core else (0, len(literal.text))
            number = literal.text[start:end].lower()
            yield Number(number, literal.start + start, literal.start + end, literal.kind)

    def held_by(self, source: str) -> set[str]:
        """The numbers that an output may take from this source: each whole, and the ends of a range."""
        held = set()
        for number in self.find(source):
            held.add(number.text)
            if number.kind not in self._whole_kinds:
                parts = DIGITS.findall(number.text)
                held.update(parts, (part.lstrip("0") for part in parts))
            if (ends := _RANGE.fullmatch(number.text)) and not _LOCAL_PHONE.fullmatch(number.text):
                held.update(ends.groups())
        return held

    def invented(self, text: str, source: str) -> list[str]:
        written = [number.text for number in self.find(normalize(text))]
        held = self.held_by(normalize(source)) if written else set()
        return [number for number in written if number not in held]


class DigitRuns(Numbers):
    """Finds digits joined by marks, for a tokenizer without literals. Parts between hyphens count too."""

    def find(self, text: str) -> Iterator[Number]:
        for match in _DIGITS_AND_MARKS.finditer(text):
            yield Number(match[0], match.start(), match.end(), "number")

    def held_by(self, source: str) -> set[str]:
        return {part for number in self.find(source) for part in (number.text, *number.text.split("-"))}


def numbers_for(literal_kinds: Collection[str]) -> Numbers:
    """The finder of numbers that the rule against invented numbers uses with these kinds of literal."""
    return Numbers(literal_kinds) if literal_kinds else DigitRuns()


# Only a script that has case can mark a word as a name.
CASED_WORD = regex.compile(r"\p{Cased}[\p{Cased}\p{M}]*")
# A word is in mid-sentence if a letter, digit, comma or semicolon, and then a space, stand before it.
_IN_MID_SENTENCE = regex.compile(rf"(?<=[\p{{L}}\p{{N}},;] ){CASED_WORD.pattern}")
_CAPITALIZED_SHARE = 0.8
_LONGEST_CACHED = 24


def words_held(source: str) -> set[str]:
    """The source's runs of letters, without case."""
    return set().union(*map(_runs_of_letters, set(source.split())))


@lru_cache(2**16)
def _short_runs(chunk: str) -> list[str]:
    return LETTERS.findall(caseless(chunk))


def _runs_of_letters(chunk: str) -> list[str]:
    return _short_runs(chunk) if len(chunk) <= _LONGEST_CACHED else _short_runs.__wrapped__(chunk)


def find_names(texts: Iterable[str]) -> set[str]:
    """The words, without case, that the texts mostly capitalize in mid-sentence, but no single letters."""
    seen: Counter[str] = Counter()
    capitalized: Counter[str] = Counter()
    for text in texts:
        for word, count in Counter(_IN_MID_SENTENCE.findall(normalize(text))).items():
            seen[caseless(word)] += count
            if not word.islower():
                capitalized[caseless(word)] += count
    return {w for w, count in seen.items() if len(w) > 1 and capitalized[w] >= _CAPITALIZED_SHARE * count}


def invented_names(text: str, source: str, names: Container[str]) -> list[str]:
    """The words of the text that are among `names` and are not in the source, ignoring case."""
    written = (
        [word for word in CASED_WORD.findall(normalize(text)) if caseless(word) in names] if names else []
    )
    held = words_held(source) if written else set()
    return [word for word in written if caseless(word) not in held]
