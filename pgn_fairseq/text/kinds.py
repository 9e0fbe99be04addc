"""What counts as a number and as a name, for the search's rules and for the scores alike."""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

import regex

NUMBER_JOINERS = ".,:/-٫٬"
NUMBER = regex.compile(rf"\d+(?:[{regex.escape(NUMBER_JOINERS)}]\d+)*")
# Scripts that are written without spaces. Each of their characters counts as a word.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
SPACED_LETTER = rf"(?:(?![{UNSPACED}])[\p{{L}}\p{{M}}\d])"
LETTERS = regex.compile(rf"[{UNSPACED}]|[^\P{{L}}{UNSPACED}](?:[^\P{{L}}{UNSPACED}]|\p{{M}})*")
# Words of scripts that have case. Others cannot mark a name.
CASED_WORD = regex.compile(r"\p{Cased}[\p{Cased}\p{M}]*")
# What stands before such a word in mid-sentence: a letter, digit, comma or semicolon, and a space.
_IN_MID_SENTENCE = regex.compile(rf"(?<=[\p{{L}}\p{{N}},;] ){CASED_WORD.pattern}")
_CAPITALIZED_SHARE = 0.8
_LONGEST_CACHED = 24


def numbers_in(text: str) -> list[str]:
    """Runs of digits with the marks between them: 7, 3.5, 10:30, 12/03/2019, 3-1."""
    return NUMBER.findall(text)


def numbers_held(source: str) -> set[str]:
    """The numbers that an output may take from this source: each whole, and the ends of a range."""
    whole = numbers_in(source)
    return {*whole, *(part for number in whole for part in number.split("-"))}


def folded(word: str) -> str:
    return unicodedata.normalize("NFC", word.casefold())


def words_held(source: str) -> set[str]:
    """The source's runs of letters, folded."""
    return set().union(*map(_runs_of_letters, set(source.split())))


@lru_cache(2**16)
def _short_runs(chunk: str) -> list[str]:
    return LETTERS.findall(folded(chunk))


def _runs_of_letters(chunk: str) -> list[str]:
    return _short_runs(chunk) if len(chunk) <= _LONGEST_CACHED else _short_runs.__wrapped__(chunk)


def find_names(texts: Iterable[str]) -> set[str]:
    """The words, folded, that these texts capitalize in mid-sentence four times in five. "I" is none."""
    seen: Counter[str] = Counter()
    capitalized: Counter[str] = Counter()
    for text in texts:
        for word, count in Counter(_IN_MID_SENTENCE.findall(text)).items():
            seen[folded(word)] += count
            capitalized[folded(word)] += count * (not word.islower())
    return {w for w, count in seen.items() if len(w) > 1 and capitalized[w] >= _CAPITALIZED_SHARE * count}


def invented_numbers(text: str, source: str) -> list[str]:
    held = numbers_held(source)
    return [number for number in numbers_in(text) if number not in held]


def invented_names(text: str, source: str, names: set[str] | frozenset[str]) -> list[str]:
    """Those of `names` that the text has and the source lacks in any case."""
    held = words_held(source)
    return [word for word in CASED_WORD.findall(text) if folded(word) in names and folded(word) not in held]
