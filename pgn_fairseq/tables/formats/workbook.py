"""Excel workbooks, through openpyxl."""

import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import Any

from pgn_fairseq.errors import PgnError
from pgn_fairseq.spec.limits import MAX_WORKBOOK_BYTES
from pgn_fairseq.tables.cells import Unreadable, as_text
from pgn_fairseq.tables.fields import Selection
from pgn_fairseq.tables.formats.grid import Line, first_lines, named_header, read_grid
from pgn_fairseq.tables.streams import Input
from pgn_fairseq.tables.table import Table

# How a workbook stores control characters, such as the carriage return of a line break.
_ESCAPED = re.compile("_x(00[01][0-9A-Fa-f]|FFF[EF])_")
_NO_VALUE = Unreadable("a formula without a value (open the workbook in a spreadsheet, and save it)")


def read(file: Input, selection: Selection) -> Table:
    @cache
    def formulas(title: str) -> set[str]:
        """openpyxl gives either formulas or their values, so this takes a second reading."""
        sheet = _open(file, data_only=False)[title]
        sheet.reset_dimensions()
        return {cell.coordinate for cells in sheet.iter_rows() for cell in cells if cell.data_type == "f"}

    with _faults_of(file):
        sheets = [sheet for sheet in _open(file, data_only=True).worksheets if sheet.sheet_state == "visible"]
    heads = [(sheet, list(first_lines(_lines(file, sheet, formulas)))) for sheet in sheets]
    fitting = [sheet for sheet, head in heads if named_header(head, selection) is not None] or [
        sheet for sheet, head in heads if any(line.filled >= len(selection.fields) for line in head)
    ]
    if not sheets:
        raise PgnError(f"{file} has no visible sheet. Unhide the one to read.")
    if len(fitting) > 1:
        raise PgnError(
            f"{file} has several possible sheets: {', '.join(sheet.title for sheet in fitting)}. "
            f"Name columns that only one has with {selection.flags}, or save that sheet as its own file."
        )
    sheet = (fitting or [sheet for sheet, head in heads if head] or sheets)[0]
    lines = partial(_lines, file, sheet, formulas)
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


def _open(file: Input, data_only: bool) -> Any:
    try:
        import openpyxl
    except ImportError:
        raise PgnError(f"{file}: reading xlsx needs openpyxl. Run `pip install openpyxl`.") from None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They concern styles and what saving would lose.
        return openpyxl.load_workbook(
            open_archive(file), read_only=True, data_only=data_only, keep_links=False
        )


def _lines(file: Input, sheet: Any, formulas: Callable[[str], set[str]]) -> Iterator[Line]:
    def value(cell: Any) -> object:
        if isinstance(cell.value, str):
            return _ESCAPED.sub(lambda code: chr(int(code[1], 16)), cell.value)
        may_be_formula = cell.value is None and cell.data_type == "n" and hasattr(cell, "coordinate")
        return _NO_VALUE if may_be_formula and cell.coordinate in formulas(sheet.title) else cell.value

    with _faults_of(file):
        sheet.reset_dimensions()  # Some programs state too few rows, and openpyxl would stop there.
        for number, cells in enumerate(sheet.iter_rows(), 1):
            place, values = f'{file}, sheet "{sheet.title}", row {number}', list(map(value, cells))
            while values and values[-1] is None:
                values.pop()
            yield Line(
                place, number, [_text(*both, place) for both in zip(values, cells, strict=False)], values
            )


def _text(value: object, cell: Any, place: str) -> str:
    if isinstance(value, Unreadable):
        return "="  # It fills its cell.
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        digits = f"{value:.15g}"  # All that a spreadsheet shows of a number.
        return digits.zfill(len(cell.number_format)) if set(cell.number_format) == {"0"} else digits
    return value if isinstance(value, str) else as_text(value, place)
