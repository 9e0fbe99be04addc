"""A text as one line of a file, though it may have line breaks, or come from several columns of a table."""

import re
from collections.abc import Iterable

from pgn_fairseq.text.symbols import JOINER, LINE_BREAK, WORD_START

_WRITTEN_BREAK = re.compile(rf"\s?(?<!\S){LINE_BREAK}(?!\S)\s?")
# Some programs end a line at each of these, which would shift every later line for them.
_OTHER_LINE_ENDS = re.compile("[\r\v\f\x1c-\x1e\x85\u2028\u2029]")


def to_line(text: str) -> str:
    return _OTHER_LINE_ENDS.sub(" ", text.replace("\r\n", "\n")).replace("\n", f" {LINE_BREAK} ")


def from_line(line: str) -> str:
    return _WRITTEN_BREAK.sub("\n", line) if LINE_BREAK in line else line


# The separator is a visible character, so that a joined source survives in a file of one text a line.
FIELD_SEPARATOR = "␟"


def join_fields(texts: Iterable[str]) -> str:
    """An empty field keeps its place, so that the model can tell which one is missing."""
    return f" {FIELD_SEPARATOR} ".join(text.strip() for text in texts).strip()


def split_fields(source: str) -> list[str]:
    return [text.strip() for text in source.split(FIELD_SEPARATOR)]


def is_separator(token: str) -> bool:
    return token.strip(JOINER + WORD_START) == FIELD_SEPARATOR
