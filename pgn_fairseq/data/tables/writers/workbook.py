"""Excel workbooks."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from pgn_fairseq.data.tables.streams import format_suffix
from pgn_fairseq.data.tables.writers.extended_table import Extended, in_one_cell
from pgn_fairseq.errors import PgnError

try:
    import openpyxl
    from openpyxl.utils.cell import get_column_letter

    from pgn_fairseq.data.tables.writers.sheet_xml import (
        DECLARATION,
        MOST_COLUMNS,
        MOST_ROWS,
        OTHER_FORMAT,
        TIME_FORMATS,
        cell_xml,
        write_part,
    )
    from pgn_fairseq.data.tables.writers.splicing import copy_with_new_columns
except ImportError:
    raise PgnError("writing xlsx needs openpyxl. Run `pip install openpyxl`.") from None

_NAMESPACE = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
_SHEET_PART = "xl/worksheets/sheet1.xml"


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
            copy_with_new_columns(extended, archive)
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
