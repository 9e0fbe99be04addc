"""One text a line. ` <n> ` is a line break within it, and ` <or> ` parts a target's alternatives."""

import re
from collections.abc import Iterable, Iterator

from pgn_fairseq.data.tables.column_names import TARGET
from pgn_fairseq.data.tables.selection import Selection
from pgn_fairseq.data.tables.streams import Input, without_end
from pgn_fairseq.data.tables.table import Choice, Row, Table
from pgn_fairseq.errors import PgnError
from pgn_fairseq.text.lines import from_line, to_line

_OR = re.compile(r"(?<!\S)<or>(?!\S)")
# A literal `<or>` is written with one more backslash than it has.
_LITERAL_OR = re.compile(r"(?<!\S)\\*<or>(?!\S)")

# A line that matches reveals another format, which came through a pipe or under a misleading name.
_SIGNS_OF_FORMATS = {
    "subtitles with time codes": re.compile(
        r"(WEBVTT|\[Script Info\])$|[\d:]+:\d\d[.,]\d+ *(-->|,) *[\d:]+:\d\d[.,]\d"
    ),
    "markup (SGML or HTML)": re.compile(
        r"<(srcset|refset|tstset|mteval|!doctype)\b|<(doc|seg) \w*id=|<html[^>]*>$", re.IGNORECASE
    ),
    "a gettext catalogue": re.compile(r'msgid ".*"$'),
}
_LINES_WITH_SIGNS = 30


def references_to_line(references: Iterable[str]) -> str:
    return " <or> ".join(_LITERAL_OR.sub(r"\\\g<0>", to_line(text)) for text in references)


def references_from_line(line: str) -> list[str]:
    texts = (_LITERAL_OR.sub(lambda literal: literal[0][1:], part) for part in _OR.split(line))
    return list(filter(None, (from_line(text).strip() for text in texts)))


def read(file: Input, selection: Selection) -> Table:
    def rows() -> Iterator[Row]:
        for number, line in enumerate(file.lines(), 1):
            if number == 1:
                _check_first_line(file, line)
            if number <= _LINES_WITH_SIGNS:
                _refuse_other_format(file, line)
            text = from_line(without_end(line))
            texts = references_from_line(line) if selection.fields[0].role == TARGET else [text]
            yield Row(f"{file}, line {number}", number, [texts], {"source": text})

    return Table(file, "text", Choice.empty(1), rows, columns=["source"])


def _refuse_other_format(file: Input, line: str) -> None:
    for content, sign in _SIGNS_OF_FORMATS.items():
        if sign.match(line.strip()):
            raise PgnError(
                f"{file} holds {content}, which would be read as sentences. "
                "Extract the texts, and save them one a line or as a table."
            )


def _check_first_line(file: Input, line: str) -> None:
    """Refuse the faults that leave a file valid text, and so would otherwise go unnoticed."""
    if not line.endswith("\n") and "\r" in line.strip():
        raise PgnError(f"{file} ends its lines with CR alone. Save it with LF or CRLF line ends.")
    if line.count("\0") > max(1, len(line) / 3):
        raise PgnError(f"{file}, line 1 is full of NUL bytes. Save it as UTF-8, or try --encoding utf-16-le.")
    if re.match(r"<\?xml [^>]*>\s*(<|$)|<tmx", line):
        raise PgnError(f"{file} is XML, not one text a line. If it is a translation memory, name it .tmx.")
