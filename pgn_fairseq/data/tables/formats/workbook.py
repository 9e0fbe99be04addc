"""Excel workbooks, through openpyxl."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any
from xml.etree import ElementTree

from pgn_fairseq.data.tables.cells import Unreadable, spell
from pgn_fairseq.data.tables.formats.grid import Line, first_lines, named_header, read_grid
from pgn_fairseq.data.tables.selection import Selection
from pgn_fairseq.data.tables.streams import Input
from pgn_fairseq.data.tables.table import Table
from pgn_fairseq.errors import PgnError
from pgn_fairseq.limits import MAX_WORKBOOK_BYTES

WORKBOOK_PART = re.compile(r"(.*/)?workbook\d*\.xml")
# A workbook escapes control characters, such as a carriage return, and the underscore of a literal `_x`.
_ESCAPED = re.compile("_x(00[01][0-9A-Fa-f]|005[Ff]|FFF[EF])_")
_NO_VALUE = "a formula without a value (open the workbook in a spreadsheet, and save it)"
_ZERO = (0, datetime.time(), datetime.timedelta())  # openpyxl types a 0 by its cell's number format.


def read(file: Input, selection: Selection) -> Table:
    with _faults_of(file):
        content = open_archive(file).getvalue()
        book = _open(file, content, data_only=True)
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        uncomputed = _UncomputedFormulas(file, content)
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
        raise PgnError(
            f"{file} is not a whole xlsx workbook ({error}). Save it again as xlsx or CSV."
        ) from None


def open_archive(file: Input) -> io.BytesIO:
    with file.open() as stream:
        content = io.BytesIO()
        while content.tell() <= MAX_WORKBOOK_BYTES and content.write(stream.read(2**20)):
            pass
    if (
        content.tell() > MAX_WORKBOOK_BYTES
        or sum(part.file_size for part in zipfile.ZipFile(content).infolist()) > MAX_WORKBOOK_BYTES
    ):
        raise PgnError(
            f"{file} unpacks to more than the limit of {MAX_WORKBOOK_BYTES:,} bytes. Save it as CSV."
        )
    return content


def _open(file: Input, content: bytes, data_only: bool) -> Any:
    try:
        import openpyxl
    except ImportError:
        raise PgnError(f"{file}: reading xlsx needs openpyxl. Run `pip install openpyxl`.") from None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # openpyxl warns only of styles and of what saving would lose.
        return openpyxl.load_workbook(
            io.BytesIO(content), read_only=True, data_only=data_only, keep_links=False
        )


class _UncomputedFormulas:
    """Finds the formulas that a script wrote, and that no spreadsheet has computed since."""

    def __init__(self, file: Input, content: bytes) -> None:
        self._file, self._content = file, content
        self._archive = zipfile.ZipFile(io.BytesIO(content))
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
        with_formulas = _open(self._file, self._content, data_only=False)[sheet.title]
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
