"""CSV and TSV. They are written in UTF-8."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from pgn_fairseq.data.tables.column_names import OUTPUT
from pgn_fairseq.data.tables.formats.grid import Line, first_lines, named_header, read_grid
from pgn_fairseq.data.tables.selection import Selection
from pgn_fairseq.data.tables.streams import Input, format_suffix, too_long
from pgn_fairseq.data.tables.table import Row, Table, spell
from pgn_fairseq.data.tables.writing import Extended, in_one_cell, open_text
from pgn_fairseq.errors import PgnError
from pgn_fairseq.limits import MAX_RECORD_CHARACTERS

# The separators that are rarest in prose come first, and win when two split the rows equally evenly.
_SEPARATORS = "\t;|,"
_QUOTED = re.compile(r'(?<![^\t])"[^"]*(?:""[^"]*)*"(?![^\t\r\n])')
_INNER_CR = re.compile(r"\r(?!\r*\n?\Z)")
# The csv module ends a row at any CR, so an inner CR is swapped for a character that no decoded text holds.
_HIDDEN_CR = "\ud800"
# A spreadsheet runs a cell that starts with one of these signs, unless it is a negative number.
_FORMULA = re.compile(r"\s*(?!-\d+([.,]\d+)?([eE][-+]?\d+)?\s*\Z)[-+=@]\s*\S")


class _Malformed(PgnError):
    """A row that the csv module rejects."""


def read(file: Input, selection: Selection) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_RECORD_CHARACTERS))
    separator = _separator(file, selection)
    if separator == "\t":
        dialect: dict[str, Any] = {"quoting": csv.QUOTE_MINIMAL if _tsv_is_quoted(file) else csv.QUOTE_NONE}
    else:
        dialect = {"skipinitialspace": True}

    def lines() -> Iterator[Line]:
        for line, texts in _lines(file, delimiter=separator, strict=True, **dialect):
            if selection.whole_rows:  # The spaces after a separator must be written out again too.
                spaced = _unhidden(next(csv.reader(texts, delimiter=separator)))
                if [cell.lstrip(" ") for cell in spaced] == [cell.lstrip(" ") for cell in line.cells]:
                    line = line._replace(stored=spaced)
            yield line

    table = replace(read_grid(file, str(file), "delimited", lines, selection), separator=separator)
    if selection.fields[0].role == OUTPUT:
        return replace(table, rows=lambda: map(_without_guard, table.rows()))
    return table


def _guarded(text: str) -> str:
    """Put an apostrophe before the text if a spreadsheet would run it as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def _without_guard(row: Row) -> Row:
    """Remove the apostrophe that `_guarded` adds, so that an output is scored as the model wrote it."""
    if row.text.startswith("'") and _FORMULA.match(row.text[1:]):
        return row._replace(texts=[[row.text[1:]]])
    return row


def _lines(file: Input, **dialect: Any) -> Iterator[tuple[Line, list[str]]]:
    """Yield each row together with the lines of text that it was parsed from."""
    sample = file.start(2**16)
    ends_with_cr = len(re.findall(r"\r(?!\r*\n)", sample)) > sample.count("\n")
    start = 1
    row_texts: list[str] = []

    def texts() -> Iterator[str]:
        length = 0
        for text in file.lines(newline="" if ends_with_cr else "\n"):
            if not row_texts:  # A new row starts.
                length = 0
            length += len(text)
            if length > MAX_RECORD_CHARACTERS + 2:
                remedy = "Close the quote that is left open, or split the row."
                raise _Malformed(*too_long(f"{file}, line {start}: the row", remedy).args)
            row_texts.append(_INNER_CR.sub(_HIDDEN_CR, text) if "\r" in text else text)
            yield row_texts[-1]

    try:
        for cells in map(_unhidden, csv.reader(texts(), **dialect)):
            yield Line(f"{file}, line {start}", start, cells, cells), row_texts
            start += len(row_texts)
            row_texts = []
    except csv.Error as error:
        raise _Malformed(
            f"{file}, line {start}: the row is not valid CSV ({error}). A cell that starts with a "
            'double quote must end with one, and each " inside it is written "".'
        ) from None


def _unhidden(cells: list[str]) -> list[str]:
    return [cell.replace(_HIDDEN_CR, "\r") for cell in cells]


def _separator(file: Input, selection: Selection) -> str:
    expected = "," if file.suffix == ".csv" else "\t"
    evenness = {}
    one_column = False
    for separator in dict.fromkeys(expected + _SEPARATORS):
        head: list[Line] = []
        with suppress(_Malformed):  # The wrong separator misplaces quotes.
            lines = _lines(file, delimiter=separator, skipinitialspace=True)
            head.extend(first_lines(line for line, _ in lines))
        header = named_header(head, selection)
        if header is not None and len(head[header].cells) > 1:
            return separator
        one_column |= header is not None
        widths = Counter(len(line.cells) for line in head if len(line.cells) > 1)
        evenness[separator] = max(widths.values(), default=0) / max(1, len(head))
    # Lines of prose can have equally many commas by chance, so a file not named as a table needs tabs.
    if file.suffix not in (".csv", ".tsv", ".tab") and not selection.given:
        return expected
    best = max(_SEPARATORS, key=evenness.__getitem__)
    return best if evenness[best] > 0.5 and not one_column else expected


def _tsv_is_quoted(file: Input) -> bool:
    """Spreadsheets quote cells as in CSV, but scripts just join with tabs. The first clear row decides."""
    width = 0
    try:
        for line, texts in _lines(file, delimiter="\t", strict=True):
            text = "".join(texts)
            if '"' in text and '"' in _QUOTED.sub("", text):
                return False
            # If each line has the tabs of a whole row, the quotes are prose that spans several rows,
            # unless they enclose every cell.
            tabs = {part.count("\t") for part in texts if part.strip()}
            are_rows = len(texts) > 1 and len(tabs) == 1 and tabs <= {len(line.cells) - 1, width - 1} - {0}
            if are_rows and len(_QUOTED.findall(text)) != width:
                return False
            if any('"' in cell for cell in line.cells):
                return True
            width = len(line.cells)
    except _Malformed:
        return False
    return True


def write(path: Path, name: str, extended: Extended) -> None:
    table = extended.table
    file = table.file
    separator = "," if format_suffix(name) == ".csv" else "\t"
    encoding = "utf-8"
    line_end = "\n"
    if table.separator:  # Keep the input's dialect, which the program that saved it will expect.
        if separator == "," and (table.separator != "\t" or file.suffix == ".csv"):
            separator = table.separator
        with file.open() as stored:
            if stored.read(3) == codecs.BOM_UTF8 or codecs.lookup(file.encoding).name != "utf-8":
                encoding = "utf-8-sig"
        line_end = "\r\n" if next(file.lines(), "").endswith("\r\n") else "\n"
    # A CSV input's cells are not guarded against running as formulas, since copying them adds no risk.
    old_cell = spell if table.format == "delimited" else _as_inert_text
    with open_text(path, name, encoding) as stream:
        # The csv module quotes a cell with CR or LF only if its line end is CRLF, so that is swapped here.
        with_line_end = SimpleNamespace(write=lambda line: stream.write(line.removesuffix("\r\n") + line_end))
        writer = csv.writer(with_line_end, delimiter=separator)
        writer.writerows(map(old_cell, cells) for cells in extended.head())
        for row, values in extended.rows():
            new_cells = (_as_inert_text(in_one_cell(value)) for value in values)
            writer.writerow([*map(old_cell, extended.cells(row)), *new_cells])


def _as_inert_text(value: object) -> str:
    return _guarded(spell(value))
