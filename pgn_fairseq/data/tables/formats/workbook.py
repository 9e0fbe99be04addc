"""Excel workbooks, through openpyxl."""

import datetime
import io
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from zipfile import ZIP_DEFLATED, ZipFile

import openpyxl
from openpyxl.utils.cell import get_column_letter

from pgn_fairseq.data.tables.formats.grid import Line, first_lines, named_header, read_grid
from pgn_fairseq.data.tables.formats.workbook_splicing import copy_with_new_columns
from pgn_fairseq.data.tables.formats.workbook_xml import (
    DECLARATION,
    MOST_COLUMNS,
    MOST_ROWS,
    OTHER_FORMAT,
    TIME_FORMATS,
    WORKBOOK_PART,
    cell_xml,
    damaged,
    write_part,
)
from pgn_fairseq.data.tables.selection import Selection
from pgn_fairseq.data.tables.streams import Input, format_suffix
from pgn_fairseq.data.tables.table import Table, Unreadable, spell
from pgn_fairseq.data.tables.writing import Extended, in_one_cell
from pgn_fairseq.errors import PgnError
from pgn_fairseq.limits import MAX_WORKBOOK_BYTES

_NAMESPACE = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
_SHEET_PART = "xl/worksheets/sheet1.xml"
# A workbook escapes control characters, such as a carriage return, and the underscore of a literal `_x`.
_ESCAPED = re.compile("_x(00[01][0-9A-Fa-f]|005[Ff]|FFF[EF])_")
_NO_VALUE = "a formula without a value (open the workbook in a spreadsheet, and save it)"
_ZERO = (0, datetime.time(), datetime.timedelta())  # openpyxl types a 0 by its cell's number format.


def read(file: Input, selection: Selection) -> Table:
    with _faults_of(file):
        content = _archive(file).getvalue()
        book = _open(content, data_only=True)
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        uncomputed = _UncomputedFormulas(content)
    heads = [(sheet, list(first_lines(_lines(file, sheet, uncomputed)))) for sheet in sheets]
    fitting = [sheet for sheet, head in heads if named_header(head, selection) is not None]
    if not fitting:
        fields = len(selection.fields)
        fitting = [sheet for sheet, head in heads if any(line.filled >= fields for line in head)]
    if not sheets:
        raise PgnError(f"{file} has no visible sheet. Unhide the one to read.")
    if len(fitting) > 1:
        raise PgnError(
            f"{file} has several possible sheets: {', '.join(sheet.title for sheet in fitting)}. "
            f"Name columns that only one has with {selection.flags}, or save that sheet as its own file."
        )
    not_empty = [sheet for sheet, head in heads if head]
    sheet = (fitting or not_empty or sheets)[0]
    lines: Callable[[], Iterator[Line]] = partial(_lines, file, sheet, uncomputed)
    if selection.whole_rows:  # Writing the table out takes several readings, and parsing a sheet is slow.
        lines = partial(iter, list(lines()))
    table = read_grid(file, f'{file}, sheet "{sheet.title}"', "workbook", lines, selection)
    return replace(table, sheet_part=sheet._worksheet_path)


@contextmanager
def _faults_of(file: Input) -> Iterator[None]:
    try:
        yield
    except PgnError:
        raise
    except Exception as error:  # openpyxl lets through whatever its zip and XML readers raise.
        raise damaged(file, error) from None


def _archive(file: Input) -> io.BytesIO:
    with file.open() as stream:
        content = io.BytesIO()
        while content.tell() <= MAX_WORKBOOK_BYTES and content.write(stream.read(2**20)):
            pass
    if (
        content.tell() > MAX_WORKBOOK_BYTES
        or sum(part.file_size for part in ZipFile(content).infolist()) > MAX_WORKBOOK_BYTES
    ):
        raise PgnError(
            f"{file} unpacks to more than the limit of {MAX_WORKBOOK_BYTES:,} bytes. Save it as CSV."
        )
    return content


def _open(content: bytes, data_only: bool) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # openpyxl warns only of styles and of what saving would lose.
        return openpyxl.load_workbook(
            io.BytesIO(content), read_only=True, data_only=data_only, keep_links=False
        )


class _UncomputedFormulas:
    """Finds the formulas that a script wrote, and that no spreadsheet has computed since."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        self._archive = ZipFile(io.BytesIO(content))
        self._formulas: dict[str, dict[str, str]] = {}
        # openpyxl reports this setting as on wherever it is absent, so it is read from the XML.
        self._is_computed_on_load = any(
            settings.get("fullCalcOnLoad") in ("1", "true")
            for part in filter(WORKBOOK_PART.fullmatch, self._archive.namelist())
            for settings in ElementTree.fromstring(self._archive.read(part)).iterfind("{*}calcPr")
        )

    def find(self, sheet: Any, cell: Any) -> str | None:
        """Return the cell's formula if its stored value is missing or only a stand-in."""
        has_no_value = cell.value is None and cell.data_type == "n"
        # XlsxWriter stores 0 for each formula, and asks the spreadsheet to compute them all.
        has_stand_in = self._is_computed_on_load and cell.data_type != "b" and cell.value in (None, *_ZERO)
        if not (has_no_value or has_stand_in) or not hasattr(cell, "coordinate"):
            return None
        if sheet.title not in self._formulas:
            self._formulas[sheet.title] = self._read_formulas(sheet) if self._has_formulas(sheet) else {}
        return self._formulas[sheet.title].get(cell.coordinate)

    def _has_formulas(self, sheet: Any) -> bool:
        """Search the raw XML for a formula's tag, which spares most sheets a second parse."""
        with self._archive.open(sheet._worksheet_path) as part:
            window = b""
            while block := part.read(2**20):
                window = window[-2:] + block
                if b"/f>" in window or b":f>" in window:
                    return True
        return False

    def _read_formulas(self, sheet: Any) -> dict[str, str]:
        """openpyxl gives either formulas or their values, so this takes a second reading."""
        with_formulas = _open(self._content, data_only=False)[sheet.title]
        with_formulas.reset_dimensions()
        cells = (cell for row in with_formulas.iter_rows() for cell in row if cell.data_type == "f")
        # An array formula is an object with a text.
        return {
            cell.coordinate: cell.value if isinstance(cell.value, str) else getattr(cell.value, "text", "=")
            for cell in cells
        }


def _lines(file: Input, sheet: Any, uncomputed: _UncomputedFormulas) -> Iterator[Line]:
    def value(cell: Any) -> object:
        if isinstance(cell.value, str):
            return _unescaped(cell.value)
        if formula := uncomputed.find(sheet, cell):
            return Unreadable(_NO_VALUE, formula)
        if cell.data_type == "str":  # The formula gave an empty text, but it still occupies its cell.
            return ""
        return cell.value

    with _faults_of(file):
        sheet.reset_dimensions()  # Some programs state too few rows, and openpyxl would stop there.
        name = f'{file}, sheet "{sheet.title}"'
        for number, cells in enumerate(sheet.iter_rows(), 1):
            place, values = f"{name}, row {number}", list(map(value, cells))
            while values and values[-1] is None:
                values.pop()
            texts = [_text(stored, cell) for stored, cell in zip(values, cells, strict=False)]
            yield Line(place, number, texts, values)


def _unescaped(text: str) -> str:
    return _ESCAPED.sub(lambda code: chr(int(code[1], 16)), text) if "_x" in text else text


def _text(value: object, cell: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, Unreadable):
        return "="  # Any text will do, so that the cell counts as filled.
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        digits = f"{value:.15g}"  # A spreadsheet shows at most 15 digits.
        return digits.zfill(len(cell.number_format)) if set(cell.number_format) == {"0"} else digits
    return spell(value)


def write(path: Path, name: str, extended: Extended) -> None:
    table = extended.table
    suffix = ".xlsm" if table.sheet_part and table.file.suffix == ".xlsm" else ".xlsx"
    if format_suffix(name) != suffix:
        raise PgnError(f"{name}: a workbook with macros is .xlsm, and any other .xlsx. Name it {suffix}.")
    height = len(extended.head()) + extended.length
    width = len(extended.columns) + len(extended.names)
    if height > MOST_ROWS or width > MOST_COLUMNS:
        raise PgnError(
            f"{name}: a sheet holds at most {MOST_ROWS:,} rows and {MOST_COLUMNS:,} columns. {OTHER_FORMAT}"
        )
    with path.open("wb") as stream, ZipFile(stream, "w", ZIP_DEFLATED) as archive:
        if table.sheet_part:
            copy_with_new_columns(extended, _archive(table.file), archive)
        else:
            _write_new(extended, archive)


def _write_new(extended: Extended, archive: ZipFile) -> None:
    for row in extended.table.rows():  # A cell that is too long should fail before decoding starts.
        _row_xml(extended.cells(row), 1, row.place)
    with ZipFile(_empty_workbook()) as empty:
        for name in empty.namelist():
            if name != _SHEET_PART:
                archive.writestr(name, empty.read(name))
    # openpyxl would send the sheet through a temporary file, and does not cleanly report a full disk there.
    write_part(archive, _SHEET_PART, map(str.encode, _sheet_xml(extended)))


def _empty_workbook() -> io.BytesIO:
    """Return a workbook without values, whose styles 1, 2 and 3 are the `TIME_FORMATS`."""
    book = openpyxl.Workbook()
    for column, code in enumerate(TIME_FORMATS.values(), 1):
        book.active.cell(1, column).number_format = code
    content = io.BytesIO()
    book.save(content)
    return content


def _sheet_xml(extended: Extended) -> Iterator[str]:
    head = extended.head()
    last_column = get_column_letter(max([len(extended.columns) + len(extended.names), *map(len, head)]))
    extent = f"A1:{last_column}{max(1, len(head) + extended.length)}"
    yield f'{DECLARATION}<worksheet xmlns="{_NAMESPACE}"><dimension ref="{extent}"/><sheetData>'
    for number, cells in enumerate(head, 1):
        yield _row_xml(cells, number, str(extended.table.file))
    for number, (row, values) in enumerate(extended.rows(), len(head) + 1):
        yield _row_xml([*extended.cells(row), *map(in_one_cell, values)], number, row.place)
    yield "</sheetData></worksheet>"


def _row_xml(values: Sequence[object], number: int, place: str) -> str:
    filled = ((column, value) for column, value in enumerate(values, 1) if value not in (None, ""))
    cells = "".join(cell_xml(value, column, number, place) for column, value in filled)
    return f'<row r="{number}">{cells}</row>'
