"""What scores count, in any script: words, n-grams and references."""

import re
import unicodedata
from collections.abc import Container, Iterable
from itertools import islice

import regex

from pgn_fairseq.scoring.bootstrap import rate
from pgn_fairseq.text.lines import from_line
from pgn_fairseq.text.segmentation import UNSPACED

_ALPHANUMERIC = r"\p{L}\p{Nd}\p{Nl}"
_MARKS = r"\p{M}\u200c\u200d"  # Vowel signs, accents and joiners belong to the letter before them.
_WORD = regex.compile(
    rf"[[{_ALPHANUMERIC}]&&[{UNSPACED}]][{_MARKS}]*|(?:[[{_ALPHANUMERIC}]--[{UNSPACED}]][{_MARKS}]*)+",
    regex.VERSION1,
)
_ASCII_WORD = re.compile("[a-z0-9]+")  # In lower-case ASCII it finds the same words, several times as fast.


def split_words(text: str) -> list[str]:
    """Lower-cased runs of letters and digits. For ASCII text these are rouge-score's own tokens."""
    text = from_line(text).lower()
    if text.isascii():
        return _ASCII_WORD.findall(text)
    return _WORD.findall(unicodedata.normalize("NFC", text))


def first_words(text: str, count: int) -> str:
    """The text as typed, up to the end of that many words."""
    text = from_line(text)
    words = list(islice(_WORD.finditer(text), count + 1))
    return text[: words[-2].end()] if len(words) > count else text


def single_spaced(text: str) -> str:
    """No tokenizer writes two plain spaces in a row, so a model is not judged by those."""
    return regex.sub("  +", " ", text)


def given_references(references: list[str]) -> list[str]:
    """One example's references, less the blanks that pad files with fewer references than others."""
    texts = [from_line(reference) for reference in references]
    return [text for text in texts if text.strip()] or [""]


def ngrams(words: list[str], n: int) -> list[tuple[str, ...]]:
    return list(zip(*(words[start:] for start in range(n)), strict=False))


def repeated_ngram_counts(words: list[str], n: int) -> tuple[int, int]:
    """How many n-grams repeat an earlier one of this text, and how many n-grams it has."""
    in_text = ngrams(words, n)
    return len(in_text) - len(set(in_text)), len(in_text)


def novel_ngram_counts(
    words: list[str], source_ngrams: Container[tuple[str, ...]], n: int
) -> tuple[int, int]:
    """How many n-grams are not in the source, and how many n-grams the text has."""
    in_text = ngrams(words, n)
    return sum(ngram not in source_ngrams for ngram in in_text), len(in_text)


def repeated_ngram_rate(texts: Iterable[str], n: int = 3) -> float:
    """The percentage of n-grams that repeat an earlier one of the same text."""
    return rate([repeated_ngram_counts(split_words(text), n) for text in texts])
