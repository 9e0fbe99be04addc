"""Texts with line breaks in files that hold one text a line."""

import re

from pgn_fairseq.text.symbols import LINE_BREAK

_WRITTEN_BREAK = re.compile(rf"\s?(?<!\S){LINE_BREAK}(?!\S)\s?")
# Some programs end a line at each of these, which would shift every later line for them.
_OTHER_LINE_ENDS = re.compile("[\r\v\f\x1c-\x1e\x85\u2028\u2029]")


def to_line(text: str) -> str:
    return _OTHER_LINE_ENDS.sub(" ", text.replace("\r\n", "\n")).replace("\n", f" {LINE_BREAK} ")


def from_line(line: str) -> str:
    return _WRITTEN_BREAK.sub("\n", line) if LINE_BREAK in line else line
