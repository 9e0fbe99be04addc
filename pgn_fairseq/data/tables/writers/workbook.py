"""Excel workbooks."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from pgn_fairseq.data.tables.streams import format_suffix
from pgn_fairseq.data.tables.writers.extended_table import Extended, in_one_cell
from pgn_fairseq.errors import PgnError

try:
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

_SCHEMAS = "http://schemas.openxmlformats.org"
_MAIN = f'xmlns="{_SCHEMAS}/spreadsheetml/2006/main"'
_RELATIONS = f"{_SCHEMAS}/officeDocument/2006/relationships"
_CONTENT_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml"
_FIRST_CUSTOM_FORMAT = 164
_FORMATS = dict(enumerate(TIME_FORMATS.values(), _FIRST_CUSTOM_FORMAT))

# These are all parts of a new workbook except its sheet. openpyxl is not used to write it, since it sends
# the sheet through a temporary file and does not cleanly report faults there, such as a full disk.
_FIXED_PARTS = {
    "[Content_Types].xml": (
        f'<Types xmlns="{_SCHEMAS}/package/2006/content-types">'
        '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
        '<Default Extension="xml" ContentType="application/xml"/>'
        f'<Override PartName="/xl/workbook.xml" ContentType="{_CONTENT_TYPE}.sheet.main+xml"/>'
        f'<Override PartName="/xl/worksheets/sheet1.xml" ContentType="{_CONTENT_TYPE}.worksheet+xml"/>'
        f'<Override PartName="/xl/styles.xml" ContentType="{_CONTENT_TYPE}.styles+xml"/></Types>'
    ),
    "_rels/.rels": (
        f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">'
        f'<Relationship Id="rId1" Type="{_RELATIONS}/officeDocument" Target="xl/workbook.xml"/>'
        "</Relationships>"
    ),
    "xl/workbook.xml": (
        f'<workbook {_MAIN} xmlns:r="{_RELATIONS}">'
        '<sheets><sheet name="Sheet" sheetId="1" r:id="rId1"/></sheets></workbook>'
    ),
    "xl/_rels/workbook.xml.rels": (
        f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">'
        f'<Relationship Id="rId1" Type="{_RELATIONS}/worksheet" Target="worksheets/sheet1.xml"/>'
        f'<Relationship Id="rId2" Type="{_RELATIONS}/styles" Target="styles.xml"/></Relationships>'
    ),
    "xl/styles.xml": (
        f"<styleSheet {_MAIN}><numFmts>"
        + "".join(f'<numFmt numFmtId="{number}" formatCode="{code}"/>' for number, code in _FORMATS.items())
        + '</numFmts><fonts><font><sz val="11"/><name val="Calibri"/></font></fonts>'
        '<fills><fill><patternFill patternType="none"/></fill>'
        '<fill><patternFill patternType="gray125"/></fill></fills>'
        "<borders><border/></borders><cellStyleXfs><xf/></cellStyleXfs><cellXfs>"
        + "".join(f'<xf numFmtId="{number}" xfId="0" applyNumberFormat="1"/>' for number in (0, *_FORMATS))
        + '</cellXfs><cellStyles><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>'
    ),
}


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
    for name, xml in _FIXED_PARTS.items():
        archive.writestr(name, DECLARATION + xml)
    write_part(archive, "xl/worksheets/sheet1.xml", map(str.encode, _sheet_xml(extended)))


def _sheet_xml(extended: Extended) -> Iterator[str]:
    head = extended.head()
    last_column = get_column_letter(max([len(extended.columns) + len(extended.names), *map(len, head)]))
    extent = f"A1:{last_column}{max(1, len(head) + extended.length)}"
    yield f'{DECLARATION}<worksheet {_MAIN}><dimension ref="{extent}"/><sheetData>'
    for number, cells in enumerate(head, 1):
        yield _row_xml(cells, number, str(extended.table.file))
    for number, (row, values) in enumerate(extended.rows(), len(head) + 1):
        yield _row_xml([*extended.cells(row), *map(in_one_cell, values)], number, row.place)
    yield "</sheetData></worksheet>"


def _row_xml(values: Sequence[object], number: int, place: str) -> str:
    filled = ((column, value) for column, value in enumerate(values, 1) if value not in (None, ""))
    cells = "".join(cell_xml(value, column, number, place) for column, value in filled)
    return f'<row r="{number}">{cells}</row>'
