"""CSV and TSV."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pgn_fairseq.corpus.fields import Selection
from pgn_fairseq.corpus.formats.grid import Row, first_rows, named_header, read_grid
from pgn_fairseq.corpus.records import Record, too_long
from pgn_fairseq.corpus.streams import Input
from pgn_fairseq.errors import PgnError
from pgn_fairseq.spec.limits import MAX_RECORD_CHARACTERS

# Rarest in prose first: where two of them split the rows evenly, the rarer is the separator.
_SEPARATORS = "\t;|,"
_QUOTED = re.compile(r'(?<![^\t])"[^"]*(?:""[^"]*)*"(?![^\t\r\n])')


class _Malformed(PgnError):
    """A row that the csv module rejects."""


def read(file: Input, selection: Selection) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_RECORD_CHARACTERS))
    separator = _separator(file, selection)
    if separator == "\t":
        dialect: dict[str, Any] = {"quoting": csv.QUOTE_MINIMAL if _tsv_is_quoted(file) else csv.QUOTE_NONE}
    else:
        dialect = {"skipinitialspace": True}

    def rows() -> Iterator[Row]:
        return (row for row, _ in _rows(file, delimiter=separator, strict=True, **dialect))

    return read_grid(str(file), rows, selection, ragged=False)


def _rows(file: Input, **dialect: Any) -> Iterator[tuple[Row, list[str]]]:
    """Each row, with the lines that it was made of."""
    start = 1
    taken: list[str] = []

    def lines() -> Iterator[str]:
        length = 0
        for line in file.lines(newline=""):
            length = len(line) + (length if taken else 0)
            if length > MAX_RECORD_CHARACTERS + 2:
                remedy = "Close the quote that is left open, or split the row."
                raise _Malformed(*too_long(f"{file}, line {start}: the row", remedy).args)
            taken.append(line)
            yield line

    try:
        for cells in csv.reader(lines(), **dialect):
            yield Row(f"{file}, line {start}", cells), taken
            start += len(taken)
            taken = []
    except csv.Error as error:
        raise _Malformed(
            f"{file}, line {start}: the row is not valid CSV ({error}). A cell that starts with a "
            'double quote must end with one, and each " inside it is written "".'
        ) from None


def _separator(file: Input, selection: Selection) -> str:
    expected = "," if file.suffix == ".csv" else "\t"
    evenness, one_column = {}, False
    for separator in dict.fromkeys(expected + _SEPARATORS):
        head: list[Row] = []
        with suppress(_Malformed):  # The wrong separator misplaces quotes.
            head.extend(first_rows(row for row, _ in _rows(file, delimiter=separator, skipinitialspace=True)))
        header = named_header(head, selection)
        if header is not None and len(head[header].cells) > 1:
            return separator
        one_column |= header is not None
        widths = Counter(len(row.cells) for row in head if len(row.cells) > 1)
        evenness[separator] = max(widths.values(), default=0) / max(1, len(head))
    # Lines of prose can have equally many commas by chance, so a file not named as a table needs tabs.
    if file.suffix not in (".csv", ".tsv", ".tab") and all(field.name is None for field in selection.fields):
        return expected
    best = max(_SEPARATORS, key=evenness.__getitem__)
    return best if evenness[best] > 0.5 and not one_column else expected


def _tsv_is_quoted(file: Input) -> bool:
    """Spreadsheets quote cells as in CSV; scripts just join texts with tabs. The first sign decides."""
    try:
        for row, lines in _rows(file, delimiter="\t", strict=True):
            text = "".join(lines)
            if '"' in text and '"' in _QUOTED.sub("", text):
                return False
            if any('"' in cell for cell in row.cells):
                return True
    except _Malformed:
        return False
    return True
