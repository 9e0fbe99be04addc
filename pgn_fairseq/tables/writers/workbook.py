"""Excel workbooks. No text becomes a formula."""

import datetime
import math
import re
import shutil
import zipfile
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import IO, Any
from xml.sax import SAXException, parse
from xml.sax.saxutils import XMLGenerator, escape

from pgn_fairseq.errors import PgnError
from pgn_fairseq.tables.formats.workbook import open_archive
from pgn_fairseq.tables.streams import format_suffix
from pgn_fairseq.tables.writers.extended import Extended, in_one_cell, spell

try:
    import openpyxl
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.utils.cell import coordinate_to_tuple, get_column_letter
except ImportError:
    raise PgnError("writing xlsx needs openpyxl. Run `pip install openpyxl`.") from None

_MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS = 1_048_576, 16_384, 32_767
_NOT_IN_XML = re.compile("[\0-\b\v-\x1f\ud800-\udfff\ufffe\uffff]")
_OTHER_FORMAT = "Choose a .csv, .jsonl or .parquet output."


def write(path: Path, name: str, extended: Extended) -> None:
    table = extended.table
    suffix = ".xlsm" if table.sheet_part and table.file.suffix == ".xlsm" else ".xlsx"
    if format_suffix(name) != suffix:
        raise PgnError(f"{name}: a workbook with macros is .xlsm, and any other .xlsx. Name it {suffix}.")
    if len(extended.head()) + extended.length > _MOST_ROWS or len(extended.columns) + 3 > _MOST_COLUMNS:
        raise PgnError(
            f"{name}: a sheet holds at most {_MOST_ROWS:,} rows and {_MOST_COLUMNS:,} columns. "
            f"{_OTHER_FORMAT}"
        )
    (_extend_workbook if table.sheet_part else _new_workbook)(path, extended)


def _storable(value: object, place: str) -> Any:
    """Text, where a cell would lose some of the value."""
    if value is None or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, int | Decimal) and len(str(value)) <= 15:
        return value
    if isinstance(value, datetime.date | datetime.time) and not getattr(value, "tzinfo", None):
        return value
    text = _NOT_IN_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", spell(value))
    if len(text) > _MOST_CHARACTERS:
        raise PgnError(
            f"{place}: a sheet's cell holds at most {_MOST_CHARACTERS:,} characters. {_OTHER_FORMAT}"
        )
    return text


def _new_workbook(path: Path, extended: Extended) -> None:
    for row in extended.table.rows():  # A refusal should come before the decoding.
        for value in extended.cells(row):
            _storable(value, row.place)
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()

    def append(values: Sequence[object], place: str) -> None:
        cells = [WriteOnlyCell(sheet, _storable(value, place)) for value in values]
        for cell in cells:
            cell.data_type = "s" if isinstance(cell.value, str) else cell.data_type
        sheet.append(cells)

    try:
        for cells in extended.head():
            append(cells, str(extended.table.file))
        for row, values in extended.rows():
            append([*extended.cells(row), *map(in_one_cell, values)], row.place)
    finally:
        sheet.close()
    with path.open("wb") as stream:
        book.save(stream)


def _extend_workbook(path: Path, extended: Extended) -> None:
    """Copies all but the new cells. Saving through openpyxl would drop charts and the values of formulas."""
    table = extended.table

    def new_cells() -> Iterator[tuple[int, list[object]]]:
        if table.header:
            yield len(table.titles) + 1, list(extended.names)
        for row, values in extended.rows():
            yield row.number, [_storable(in_one_cell(value), row.place) for value in values]

    with (
        zipfile.ZipFile(open_archive(table.file)) as old,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new,
    ):
        try:
            for part in old.namelist():
                with old.open(part) as source, new.open(part, "w") as copy:
                    if part == table.sheet_part:
                        parse(source, _SheetExtender(copy, extended, new_cells()))
                    else:
                        shutil.copyfileobj(source, copy)
        except (zipfile.BadZipFile, SAXException) as error:
            raise PgnError(f"{table.file} is not a whole xlsx workbook ({error}). Save it again.") from None


class _SheetExtender(XMLGenerator):
    """Writes a sheet's XML as it is read, with new cells after the table's last column."""

    def __init__(
        self, stream: IO[bytes], extended: Extended, new: Iterator[tuple[int, list[object]]]
    ) -> None:
        super().__init__(stream, "utf-8", short_empty_elements=True)
        self._new_columns = range(len(extended.columns) + 1, len(extended.columns) + len(extended.names) + 1)
        self._header_row = len(extended.table.titles) + 1 if extended.table.header else 0
        self._new, self._next = new, next(new, None)
        self._row = self._column = self._skipped_depth = 0
        self._prefix, self._style = "", "0"
        self._values: list[object] = []  # Those of this row, until they are written.
        self._has_values = False

    def startElement(self, name: str, attrs: Any) -> None:
        tag, attributes = name.rpartition(":")[2], dict(attrs)
        if tag == "dimension" and "ref" in attributes:
            row, column = coordinate_to_tuple(attributes["ref"].rpartition(":")[2])
            attributes["ref"] = f"A1:{get_column_letter(max(column, self._new_columns[-1]))}{row}"
        elif name == self._prefix + "row":
            self._start_row(int(attributes.get("r", self._row + 1)))
            attributes.pop("spans", None)
        elif name == self._prefix + "c":
            self._column = coordinate_to_tuple(attributes["r"])[1] if "r" in attributes else self._column + 1
            if self._column >= self._new_columns[0]:
                self._write_values()
            self._style = attributes.get("s", "0")
        elif tag == "worksheet":
            self._prefix = name.removesuffix(tag)
        # In a row of the table, a cell where a new one goes is empty, and holds only a format.
        if self._skipped_depth or (tag == "c" and self._has_values and self._column in self._new_columns):
            self._skipped_depth += 1
        else:
            super().startElement(name, attributes)  # type: ignore[arg-type]

    def endElement(self, name: str) -> None:
        if self._skipped_depth:
            self._skipped_depth -= 1
            return
        if name == self._prefix + "row":
            self._write_values()
            self._has_values = False
        super().endElement(name)

    def characters(self, content: str) -> None:
        if not self._skipped_depth:  # This writes its text as it is, and a bare CR would be read as LF.
            super().ignorableWhitespace(escape(content, {"\r": "&#13;"}))

    def _start_row(self, number: int) -> None:
        self._row, self._column = number, 0
        while self._next and self._next[0] <= number:  # An empty row may be missing from the XML.
            self._values, self._has_values = (self._next[1], True) if self._next[0] == number else ([], False)
            self._next = next(self._new, None)

    def _write_values(self) -> None:
        for column, value in zip(self._new_columns, self._values, strict=False):
            if value is None:
                continue
            cell = {"r": f"{get_column_letter(column)}{self._row}"}
            cell |= {"s": self._style} if self._row == self._header_row else {}
            path: dict[str, Any] = {"c": cell, "v": {}}
            if isinstance(value, str):
                path = {"c": {**cell, "t": "inlineStr"}, "is": {}, "t": {"xml:space": "preserve"}}
            for tag, attributes in path.items():
                super().startElement(self._prefix + tag, attributes)
            super().characters(str(value))
            for tag in reversed(path):
                super().endElement(self._prefix + tag)
        self._values = []
