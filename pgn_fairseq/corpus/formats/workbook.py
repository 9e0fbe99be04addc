"""Excel workbooks, through openpyxl."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any

from pgn_fairseq.corpus.fields import Selection
from pgn_fairseq.corpus.formats.grid import Row, first_rows, named_header, read_grid
from pgn_fairseq.corpus.records import Record, as_text
from pgn_fairseq.corpus.streams import Input
from pgn_fairseq.errors import PgnError
from pgn_fairseq.spec.limits import MAX_WORKBOOK_BYTES

# How a workbook stores control characters, such as the carriage return of a line break.
_ESCAPED = re.compile("_x(00[01][0-9A-Fa-f])_")


def read(file: Input, selection: Selection) -> Iterator[Record]:
    with file.open() as stream, _faults_of(file):
        sheets = [sheet for sheet in _open(file, stream).worksheets if sheet.sheet_state == "visible"]
        heads = [(sheet, list(first_rows(_rows(file, sheet)))) for sheet in sheets]
        fitting = [sheet for sheet, head in heads if named_header(head, selection) is not None] or [
            sheet for sheet, head in heads if any(row.filled >= len(selection.fields) for row in head)
        ]
        if len(fitting) > 1:
            raise PgnError(
                f"{file} has several possible sheets: {', '.join(sheet.title for sheet in fitting)}. "
                f"Name columns that only one has with {selection.flags}, or save that sheet as its own file."
            )
        for sheet in fitting or [sheet for sheet, head in heads if head][:1]:
            yield from read_grid(
                f'{file}, sheet "{sheet.title}"', partial(_rows, file, sheet), selection, ragged=True
            )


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


def _open(file: Input, stream: IO[bytes]) -> Any:
    try:
        import openpyxl
    except ImportError:
        raise PgnError(f"{file}: reading xlsx needs openpyxl. Run `pip install openpyxl`.") from None
    if sum(part.file_size for part in zipfile.ZipFile(stream).infolist()) > MAX_WORKBOOK_BYTES:
        raise PgnError(
            f"{file} unpacks to more than the limit of {MAX_WORKBOOK_BYTES:,} bytes. Save it as CSV."
        )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They concern styles and what saving would lose.
        return openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)


def _rows(file: Input, sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # Some programs state too few rows, and openpyxl would stop there.
    for number, cells in enumerate(sheet.iter_rows(), 1):
        place = f'{file}, sheet "{sheet.title}", row {number}'
        if any(cell.value is not None for cell in cells):
            yield Row(place, [_text(cell, place) for cell in cells])


def _text(cell: Any, place: str) -> str:
    value = cell.value
    if isinstance(value, str):
        return _ESCAPED.sub(lambda code: chr(int(code[1], 16)), value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        digits = f"{value:.15g}"  # All that a spreadsheet shows of a number.
        return digits.zfill(len(cell.number_format)) if set(cell.number_format) == {"0"} else digits
    return as_text(value, place)
