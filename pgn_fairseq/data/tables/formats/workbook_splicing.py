"""Copies a workbook with new columns in one sheet. openpyxl would drop charts and the values of formulas.

Filters and tables grow with the sheet. One that ended before the new columns would sort the rows away from
their outputs.
"""

import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import IO, NamedTuple
from xml.dom.minidom import Document, Element, parseString
from xml.parsers import expat
from zipfile import BadZipFile, ZipFile

from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.utils.cell import column_index_from_string, get_column_letter, range_boundaries

from pgn_fairseq.data.tables.formats.workbook_xml import (
    MOST_COLUMNS,
    MOST_ROWS,
    OTHER_FORMAT,
    WORKBOOK_PART,
    cell_xml,
    damaged,
    to_xml,
    write_part,
)
from pgn_fairseq.data.tables.writing import Extended, in_one_cell
from pgn_fairseq.errors import PgnError

_BLOCK = 2**16
_SHEET_DATA = re.compile(rb"<([\w.-]+:|)sheetData\b[^>]*>")
_OTHER_ENCODING = re.compile(rb"<\?xml[^>]*encoding=.(?!utf-8)", re.IGNORECASE)
_SPANS = re.compile(rb"""\sspans=["'][^"']*["']""")
_TEXT_WIDTH, _OTHER_WIDTH = 50, 15  # In characters.


class _Placement(NamedTuple):
    columns: range  # The new columns' numbers, from 1.
    header_row: int | None
    totals_rows: set[int]  # A row of sums below a table is not an example, and gets no output.


class _Area(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def of(cls, element: Element) -> "_Area":
        """`A:C` has all rows, and `1:3` all columns."""
        left, top, right, bottom = range_boundaries(element.getAttribute("ref") or "A1")
        return cls(left or 1, top or 1, right or MOST_COLUMNS, bottom or MOST_ROWS)

    def touches(self, rows: range) -> bool:
        return self.top < rows.stop and self.bottom >= rows.start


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


def copy_with_new_columns(extended: Extended, content: IO[bytes], new: ZipFile) -> None:
    try:
        with ZipFile(content) as old:
            edited = _edited_parts(extended, old) if extended.columns else {}
            for name in old.namelist():
                with old.open(name) as part:
                    write_part(new, name, edited.get(name) or iter(partial(part.read, _BLOCK), b""))
    except (BadZipFile, expat.ExpatError, zlib.error) as error:
        raise damaged(extended.table.file, error) from None


def _edited_parts(extended: Extended, old: ZipFile) -> dict[str, Iterable[bytes]]:
    """Return the new content of the sheet and of the other parts that change, as pieces of bytes."""
    file = extended.table.file
    sheet_part = str(extended.table.sheet_part)
    xml = old.read(sheet_part)
    opening = _SHEET_DATA.search(xml)
    if opening is None or _OTHER_ENCODING.match(xml):
        raise damaged(file, "its sheet is not in UTF-8")
    prefix = opening[1].decode()
    closing = f"</{prefix}sheetData".encode()
    try:
        rows_start, rows_end = opening.end(), xml.rindex(closing)
        # Without its rows, the sheet is small enough to edit as a tree.
        frame = parseString(xml[:rows_start] + xml[rows_end:])
        placement, other_parts = _make_room(extended, frame, old)
    except (KeyError, ValueError) as error:  # A part is missing, or a range is malformed.
        raise damaged(file, error) from None
    before, _, after = to_xml(frame).partition(closing)
    rows = _rows_with_new_cells(xml, rows_start, rows_end, prefix, extended, placement)
    edited: dict[str, Iterable[bytes]] = {name: [content] for name, content in other_parts.items()}
    return edited | {sheet_part: chain([before], rows, [closing, after])}


def _rows_with_new_cells(
    xml: bytes, start: int, end: int, prefix: str, extended: Extended, placement: _Placement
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


def _new_values(extended: Extended, placement: _Placement) -> Iterator[tuple[int, str, Sequence[object]]]:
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


# Where the new columns go, and the ranges that must grow with them.


def _make_room(extended: Extended, sheet: Document, archive: ZipFile) -> tuple[_Placement, dict[str, bytes]]:
    """Edit `sheet`, whose rows may be left out. Return the placement and the other parts that changed."""
    table, sheet_part = extended.table, str(extended.table.sheet_part)
    rows = range(len(table.titles) + 1, max(len(table.titles) + 1, extended.last_number) + 1)
    placement = _Placement(_free_columns(extended, sheet, rows), rows.start if table.header else None, set())
    last_column = placement.columns[-1]
    if last_column > MOST_COLUMNS:
        raise PgnError(f"{table.file}: merged cells leave no room for new columns. {OTHER_FORMAT}")
    _show(sheet, placement.columns, [_TEXT_WIDTH if kind is str else _OTHER_WIDTH for kind in extended.types])
    for dimension in _elements(sheet, "dimension"):
        _widen(dimension, last_column)

    edited: dict[str, bytes] = {}
    filters = [
        element for element in _elements(sheet, "autoFilter", "sortState") if _Area.of(element).touches(rows)
    ]
    for element in filters:
        _widen(element, last_column)
    if filters:
        edited |= _with_wider_filter_name(archive, sheet_part, last_column)
    for part in _related_parts(archive, sheet_part, "table").values():
        document = parseString(archive.read(part))
        (excel_table,) = _elements(document, "table")
        if _Area.of(excel_table).touches(rows):
            _extend_table(excel_table, extended, placement)
            edited[part] = to_xml(document)
    return placement, edited


def _elements(parent: Document | Element, *names: str) -> list[Element]:
    return [element for name in names for element in parent.getElementsByTagNameNS("*", name)]


def _new_element(beside: Element, name: str, /, **attributes: object) -> Element:
    """Create an element in the namespace of `beside`."""
    assert beside.ownerDocument is not None
    tag = f"{beside.prefix}:{name}" if beside.prefix else name
    element = beside.ownerDocument.createElementNS(beside.namespaceURI, tag)
    for key, value in attributes.items():
        element.setAttribute(key, str(value))
    return element


def _related_parts(archive: ZipFile, part: str, kind: str) -> dict[str, str]:
    """Return the parts of that kind which belong to `part`, by their relationship ids."""
    if get_rels_path(part) not in archive.namelist():
        return {}
    relations = get_dependents(archive, get_rels_path(part))
    return {relation.id: relation.target for relation in relations if relation.Type.endswith(f"/{kind}")}


def _free_columns(extended: Extended, sheet: Document, rows: range) -> range:
    """Return the first run of columns after the table's cells that no merged range covers."""
    first, count = len(extended.columns) + 1, len(extended.names)
    for merged in sorted(map(_Area.of, _elements(sheet, "mergeCell"))):
        if merged.touches(rows) and merged.left < first + count and merged.right >= first:
            first = merged.right + 1
    return range(first, first + count)


def _show(sheet: Document, columns: range, widths: list[int]) -> None:
    """Give the new columns explicit widths, since unused columns are often hidden."""
    (data,) = _elements(sheet, "sheetData")
    assert data.parentNode is not None
    if not _elements(sheet, "cols"):
        data.parentNode.insertBefore(_new_element(data, "cols"), data)
    groups = [
        _new_element(data, "col", min=column, max=column, width=width, customWidth=1)
        for column, width in zip(columns, widths, strict=True)
    ]
    for old in _elements(sheet, "col"):
        if old.namespaceURI != data.namespaceURI:  # A drawing has elements of this name too.
            continue
        first = int(old.getAttribute("min"))
        last = int(old.getAttribute("max"))
        for start, end in (first, min(last, columns[0] - 1)), (max(first, columns[-1] + 1), last):
            if start <= end:
                kept = dict(old.attributes.items()) | {"min": start, "max": end}
                groups.append(_new_element(data, "col", **kept))
        assert old.parentNode is not None
        old.parentNode.removeChild(old)
    for group in sorted(groups, key=lambda group: int(group.getAttribute("min"))):
        _elements(sheet, "cols")[0].appendChild(group)


def _widen(element: Element, last_column: int) -> None:
    area = _Area.of(element)
    if area.right < last_column:
        corners = f"{get_column_letter(area.left)}{area.top}:{get_column_letter(last_column)}{area.bottom}"
        element.setAttribute("ref", corners)


def _with_wider_filter_name(archive: ZipFile, sheet_part: str, last_column: int) -> dict[str, bytes]:
    """Widen the hidden name under which the workbook repeats the range of the sheet's filter."""
    for part in filter(WORKBOOK_PART.fullmatch, archive.namelist()):
        book = parseString(archive.read(part))
        sheet_parts = _related_parts(archive, part, "worksheet")
        parts_in_order = [sheet_parts.get(_relation_id(sheet)) for sheet in _elements(book, "sheet")]
        if sheet_part not in parts_in_order:
            continue
        for name in _elements(book, "definedName"):
            is_of_sheet = name.getAttribute("localSheetId") == str(parts_in_order.index(sheet_part))
            if is_of_sheet and name.getAttribute("name") == "_xlnm._FilterDatabase":
                _widen_name(name, last_column)
        return {part: to_xml(book)}
    return {}


def _relation_id(element: Element) -> str:
    return next((value for (_, name), value in element.attributes.itemsNS() if name == "id"), "")


def _widen_name(name: Element, last_column: int) -> None:
    for text in name.childNodes:
        match = re.fullmatch(r"(.*:\$)([A-Z]{1,3})((\$\d+)?)", text.nodeValue or "")
        if match and column_index_from_string(match[2]) < last_column:
            text.nodeValue = f"{match[1]}{get_column_letter(last_column)}{match[3]}"


def _extend_table(excel_table: Element, extended: Extended, placement: _Placement) -> None:
    area = _Area.of(excel_table)
    has_header = excel_table.getAttribute("headerRowCount") != "0"
    obstacle = None
    if excel_table.getAttribute("tableType") not in ("", "worksheet"):
        obstacle = "a query fills it"
    elif area.right + 1 != placement.columns[0]:
        obstacle = "other cells stand beside it"
    elif has_header and area.top != placement.header_row:
        obstacle = "its header is not the one that was read"
    if obstacle:
        raise PgnError(
            f'{extended.table.file}: the table "{excel_table.getAttribute("displayName")}" cannot take new '
            f"columns, since {obstacle}. Convert it to a range, or choose a .csv, .jsonl or .parquet output."
        )
    for element in excel_table, *_elements(excel_table, "autoFilter", "sortState"):
        _widen(element, placement.columns[-1])
    (columns,) = _elements(excel_table, "tableColumns")
    ids = [int(column.getAttribute("id")) for column in _elements(columns, "tableColumn")]
    for new_id, name in enumerate(extended.names, max(ids) + 1):
        columns.appendChild(_new_element(columns, "tableColumn", id=new_id, name=name))
    columns.setAttribute("count", str(len(ids) + len(extended.names)))
    if excel_table.getAttribute("totalsRowCount") not in ("", "0"):
        placement.totals_rows.add(area.bottom)
