"""A workbook's XML, as ECMA-376 defines it. A text is always an inline string, never a formula."""

import datetime
import math
import re
from collections.abc import Iterable
from decimal import Decimal
from xml.dom.minidom import Document, Element, Text
from xml.sax.saxutils import escape, quoteattr
from zipfile import ZIP64_LIMIT, ZipFile

from openpyxl.utils.cell import get_column_letter
from openpyxl.utils.datetime import to_excel

from pgn_fairseq.data.tables.streams import Input
from pgn_fairseq.data.tables.table import spell
from pgn_fairseq.errors import PgnError

WORKBOOK_PART = re.compile(r"(.*/)?workbook\d*\.xml")
MOST_ROWS, MOST_COLUMNS = 1_048_576, 16_384
_MOST_CHARACTERS = 32_767
_MOST_DIGITS = 15
DECLARATION = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
OTHER_FORMAT = "Choose a .csv, .jsonl or .parquet output."
# A new workbook has these as its styles 1, 2 and 3.
TIME_FORMATS = {
    datetime.datetime: "yyyy-mm-dd h:mm:ss",
    datetime.date: "yyyy-mm-dd",
    datetime.time: "h:mm:ss",
}
# A character that XML cannot hold is escaped, as in `_x000D_`. Where a text already looks like such an
# escape, its underscore is escaped too.
_TO_ESCAPE = re.compile("[\0-\b\v-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def damaged(file: Input, cause: object) -> PgnError:
    return PgnError(f"{file} is not a whole xlsx workbook ({cause}). Save it again as xlsx or CSV.")


def cell_xml(value: object, column: int, row: int, place: str, prefix: str = "", style: str = "") -> str:
    """`prefix` is the sheet's namespace prefix, such as `x:`."""
    cell_type = ""
    if value is None:
        content = ""
    elif isinstance(value, bool):
        cell_type = "b"
        content = f"<{prefix}v>{int(value)}</{prefix}v>"
    elif _fits_a_number(value):
        content = f"<{prefix}v>{value}</{prefix}v>"
    elif _fits_a_time(value):
        style = next(str(number) for number, time in enumerate(TIME_FORMATS, 1) if isinstance(value, time))
        content = f"<{prefix}v>{to_excel(value)}</{prefix}v>"
    else:
        text = f'<{prefix}t xml:space="preserve">{_escaped(spell(value), place)}</{prefix}t>'
        cell_type = "inlineStr"
        content = f"<{prefix}is>{text}</{prefix}is>"
    attributes = f'r="{get_column_letter(column)}{row}"'
    if style:
        attributes += f' s="{style}"'
    if cell_type:
        attributes += f' t="{cell_type}"'
    return f"<{prefix}c {attributes}>{content}</{prefix}c>"


def _fits_a_number(value: object) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, int | Decimal) and len(str(value)) <= _MOST_DIGITS


def _fits_a_time(value: object) -> bool:
    """A sheet has no time zones, and counts its days from 1900."""
    if not isinstance(value, datetime.date | datetime.time) or getattr(value, "tzinfo", None):
        return False
    return isinstance(value, datetime.time) or value.year >= 1900


def _escaped(text: str, place: str) -> str:
    if len(text) > _MOST_CHARACTERS:
        raise PgnError(
            f"{place}: a sheet's cell holds at most {_MOST_CHARACTERS:,} characters. {OTHER_FORMAT}"
        )
    return escape(_TO_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", text))


def to_xml(document: Document) -> bytes:
    """Replaces minidom's `toxml`, which lets a line break in an attribute be read back as a space."""

    def written(node: object) -> str:
        if isinstance(node, Element):
            attributes = "".join(f" {name}={quoteattr(value)}" for name, value in node.attributes.items())
            return f"<{node.tagName}{attributes}>{''.join(map(written, node.childNodes))}</{node.tagName}>"
        return escape(node.data, {"\r": "&#13;"}) if isinstance(node, Text) else ""

    return (DECLARATION + written(document.documentElement)).encode()


def write_part(archive: ZipFile, name: str, pieces: Iterable[bytes]) -> None:
    size = 0
    with archive.open(name, "w") as part:
        for piece in pieces:
            size += len(piece)
            if size > ZIP64_LIMIT:
                raise PgnError(f"the sheet would unpack to more than 2 GB. {OTHER_FORMAT}")
            part.write(piece)
