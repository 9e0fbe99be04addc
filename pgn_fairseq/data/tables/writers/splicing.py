"""Copies a workbook with new columns in one sheet. openpyxl would drop charts and the values of formulas."""

import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from xml.dom import minidom
from xml.parsers import expat
from zipfile import BadZipFile, ZipFile

from openpyxl.utils.cell import column_index_from_string

from pgn_fairseq.data.tables.formats.workbook import open_archive
from pgn_fairseq.data.tables.streams import Input
from pgn_fairseq.data.tables.writers.extended_table import Extended, in_one_cell
from pgn_fairseq.data.tables.writers.ranges import Placement, make_room
from pgn_fairseq.data.tables.writers.sheet_xml import cell_xml, to_xml, write_part
from pgn_fairseq.errors import PgnError

_BLOCK = 2**16
_SHEET_DATA = re.compile(rb"<([\w.-]+:|)sheetData\b[^>]*>")
_OTHER_ENCODING = re.compile(rb"<\?xml[^>]*encoding=.(?!utf-8)", re.IGNORECASE)
_SPANS = re.compile(rb"""\sspans=["'][^"']*["']""")


@dataclass
class _RowXml:
    """Where a row and its cells stand in the bytes of the sheet."""

    number: int
    start: int
    cells: list[tuple[int, int]] = field(default_factory=list)  # Each cell's column and byte offset.
    cells_end: int = 0
    styles: dict[int, str] = field(default_factory=dict)  # By column.

    def offset_of(self, first_column: int) -> int:
        """Return where the first cell in or after that column starts, or else where the cells end."""
        return next((offset for column, offset in self.cells if column >= first_column), self.cells_end)


def copy_with_new_columns(extended: Extended, new: ZipFile) -> None:
    file = extended.table.file
    try:
        with ZipFile(open_archive(file)) as old:
            edited = _edited_parts(extended, old) if extended.columns else {}
            for name in old.namelist():
                with old.open(name) as part:
                    write_part(new, name, edited.get(name) or iter(partial(part.read, _BLOCK), b""))
    except (BadZipFile, expat.ExpatError, zlib.error) as error:
        raise _damaged(file, error) from None


def _damaged(file: Input, cause: object) -> PgnError:
    return PgnError(f"{file} is not a whole xlsx workbook ({cause}). Save it again.")


def _edited_parts(extended: Extended, old: ZipFile) -> dict[str, Iterable[bytes]]:
    """Return the new content of the sheet and of the other parts that change, as pieces of bytes."""
    file = extended.table.file
    sheet_part = str(extended.table.sheet_part)
    xml = old.read(sheet_part)
    opening = _SHEET_DATA.search(xml)
    if opening is None or _OTHER_ENCODING.match(xml):
        raise _damaged(file, "its sheet is not in UTF-8")
    prefix = opening[1].decode()
    closing = f"</{prefix}sheetData".encode()
    try:
        rows_start, rows_end = opening.end(), xml.rindex(closing)
        # Without its rows, the sheet is small enough to edit as a tree.
        frame = minidom.parseString(xml[:rows_start] + xml[rows_end:])
        placement, other_parts = make_room(extended, frame, old)
    except (KeyError, ValueError) as error:  # A part is missing, or a range is malformed.
        raise _damaged(file, error) from None
    before, _, after = to_xml(frame).partition(closing)
    rows = _rows_with_new_cells(xml, rows_start, rows_end, prefix, extended, placement)
    edited: dict[str, Iterable[bytes]] = {name: [content] for name, content in other_parts.items()}
    return edited | {sheet_part: chain([before], rows, [closing, after])}


def _rows_with_new_cells(
    xml: bytes, start: int, end: int, prefix: str, extended: Extended, placement: Placement
) -> Iterator[bytes]:
    """Yield the bytes from `start` to `end`, unchanged except for the new cells."""
    stored_rows = _stored_rows(xml, prefix)
    copied_up_to = start
    for number, place, values in _new_values(extended, placement):
        # Every row that gets new values is in the XML, in the same order, so one pass finds them all.
        row = next(row for row in stored_rows if row.number == number)
        style = ""
        if number == placement.header_row:  # The new header cells take the style of the last old one.
            style = row.styles.get(len(extended.table.header or ()), "")
        # An old cell in a new column is empty and holds only a format, so it is replaced.
        cut_start = row.offset_of(placement.columns[0])
        cut_end = row.offset_of(placement.columns[-1] + 1)
        first_cell = row.cells[0][1]
        new_cells = (
            cell_xml(value, column, number, place, prefix, style)
            for column, value in zip(placement.columns, values, strict=True)
        )
        # A row's `spans` is an optional hint at its columns, which would now be wrong.
        start_tag = _SPANS.sub(b"", xml[row.start : first_cell])
        yield (
            xml[copied_up_to : row.start]
            + start_tag
            + xml[first_cell:cut_start]
            + "".join(new_cells).encode()
        )
        copied_up_to = cut_end
    yield xml[copied_up_to:end]


def _new_values(extended: Extended, placement: Placement) -> Iterator[tuple[int, str, Sequence[object]]]:
    if placement.header_row:
        yield placement.header_row, str(extended.table.file), extended.names
    for row, values in extended.rows():
        is_empty = all(cell is None for cell in row.cells.values())
        if not is_empty and row.number not in placement.totals_rows:
            yield row.number, row.place, list(map(in_one_cell, values))


def _stored_rows(xml: bytes, prefix: str) -> Iterator[_RowXml]:
    """Yield each row's byte offsets. A row or cell that states no position follows the one before."""
    parser = expat.ParserCreate()
    row_tag, cell_tag = prefix + "row", prefix + "c"
    row = _RowXml(0, 0)
    finished: list[_RowXml] = []

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal row
        if tag == cell_tag:
            if "r" in attributes:
                column = column_index_from_string(attributes["r"].rstrip("0123456789"))
            else:
                column = row.cells[-1][0] + 1 if row.cells else 1
            row.cells.append((column, parser.CurrentByteIndex))
            if attributes.get("s", "").isdecimal():
                row.styles[column] = attributes["s"]
        elif tag == row_tag:
            row = _RowXml(int(float(attributes.get("r", row.number + 1))), parser.CurrentByteIndex)

    def end(tag: str) -> None:
        if tag == row_tag:
            row.cells_end = parser.CurrentByteIndex
            finished.append(row)

    parser.StartElementHandler, parser.EndElementHandler = start, end
    for offset in range(0, len(xml), _BLOCK):
        parser.Parse(xml[offset : offset + _BLOCK], offset + _BLOCK >= len(xml))
        yield from finished
        finished.clear()
