"""Words, sentences and brackets, found by their characters alone, in scripts with and without spaces."""

import re
from collections.abc import Sequence

import regex

from pgn_fairseq.text.lines import from_line
from pgn_fairseq.text.normalization import caseless

# Scripts that are written without spaces. Each of their characters counts as a word.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# The word tokenizer has a longer list. Stored tokenizers split text by both lists (they find literals by the
# one above), so making the two equal would change how stored models read.
_SCRIPTS = ("Han", "Hiragana", "Katakana", "Bopomofo", "Yi", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan")
WORD_TOKENIZER_UNSPACED = "".join(rf"\p{{Script={script}}}" for script in _SCRIPTS) + "ーｰ〆"

SPACED_LETTER = rf"(?:(?![{UNSPACED}])[\p{{L}}\p{{M}}\d])"
LETTERS = regex.compile(rf"[{UNSPACED}]|[^\P{{L}}{UNSPACED}](?:[^\P{{L}}{UNSPACED}]|\p{{M}})*")

_WORD = regex.compile(rf"[{UNSPACED}]|{SPACED_LETTER}+")


def words_of(text: str) -> list[str]:
    return _WORD.findall(caseless(text))


_ABBREVIATION = r"(?:(?<![\w'’])\p{L}|\b(?i:mr|mrs|ms|dr|prof|st|mt|jr|sr|gen|gov|sen|rep|lt|sgt|vs))"
_SENTENCE_END = regex.compile(
    rf"""
    (?: (?<!{_ABBREVIATION})\. | [!?؟۔।॥] ) ["'”’»)\]]*+ (?=\s) \K
    | [。！？]++ [”’」』）]*+ \K
    | \n
    """,
    regex.VERBOSE,
)


def split_sentences(text: str) -> list[str]:
    """Split at line breaks and at closing punctuation, but not after an initial or a title."""
    return [sentence.strip() for sentence in _SENTENCE_END.split(from_line(text)) if sentence.strip()]


BRACKETS = ("()", "[]", "{}", '""', "''", "“”", "„“", "«»", "»«", "（）", "「」", "《》")
_APOSTROPHE = re.compile(r"(?<=[^\W\d_])'(?=[^\W\d_])")


def marks_in(text: str, pairs: Sequence[str]) -> list[str]:
    """The brackets and quotes of `pairs` that the text has. An apostrophe inside a word does not count."""
    return re.findall(f"[{re.escape(''.join(pairs))}]", _APOSTROPHE.sub("", text)) if pairs else []


def is_balanced(text: str, pairs: Sequence[str]) -> bool:
    """Each of `pairs` is an opening and a closing mark. They must also close in the right order."""
    closers = {pair[0]: pair[1] for pair in pairs}
    expected: list[str] = []
    for mark in marks_in(text, pairs):
        if expected and mark == expected[-1]:
            expected.pop()
        elif mark in closers:
            expected.append(closers[mark])
        else:
            return False
    return not expected
