"""Where new columns go in a sheet, and the ranges that must grow with them.

A filter or a table that ended before the new columns would sort the rows away from their outputs.
"""

import re
from typing import NamedTuple
from xml.dom.minidom import Document, Element, parseString
from zipfile import ZipFile

from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.utils.cell import column_index_from_string, get_column_letter, range_boundaries

from pgn_fairseq.data.tables.formats.workbook import WORKBOOK_PART
from pgn_fairseq.data.tables.writers.extended_table import Extended
from pgn_fairseq.data.tables.writers.sheet_xml import MOST_COLUMNS, MOST_ROWS, OTHER_FORMAT, to_xml
from pgn_fairseq.errors import PgnError

_TEXT_WIDTH, _OTHER_WIDTH = 50, 15  # In characters.


class Placement(NamedTuple):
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


def make_room(extended: Extended, sheet: Document, archive: ZipFile) -> tuple[Placement, dict[str, bytes]]:
    """Edit `sheet`, whose rows may be left out. Return the placement and the other parts that changed."""
    table, sheet_part = extended.table, str(extended.table.sheet_part)
    rows = range(len(table.titles) + 1, max(len(table.titles) + 1, extended.last_number) + 1)
    placement = Placement(_free_columns(extended, sheet, rows), rows.start if table.header else None, set())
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


def _extend_table(excel_table: Element, extended: Extended, placement: Placement) -> None:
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
