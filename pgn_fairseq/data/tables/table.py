"""What every reader returns: a table, its rows and their cells, and how a cell's value becomes text."""

import datetime
import json
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pgn_fairseq.data.tables.streams import Input, too_long
from pgn_fairseq.errors import PgnError
from pgn_fairseq.limits import MAX_RECORD_CHARACTERS

_SURROGATE = re.compile("[\ud800-\udfff]")
_ENCODER = json.JSONEncoder(ensure_ascii=False)


class Row(NamedTuple):
    place: str  # The file and the line or row, as messages name them.
    number: int  # The row's position in its file or sheet, from 1.
    texts: list[list[str]]  # One list for each field. A target has any number of texts, other fields one.
    cells: Mapping[str, object]  # The stored values by column; complete only with `Selection.whole_rows`.
    fault: str | None = None  # Why a chosen cell has no text.
    is_filler: bool = False  # An empty row or a repeated header keeps its place, but is not an example.

    @property
    def text(self) -> str:
        return self.texts[0][0]


class Choice(NamedTuple):
    columns: list[list[int]]  # For each field, the indices of its columns.
    names: list[list[str]]  # Those columns' names. An unnamed column goes by its number from 1.
    is_guess: bool = False  # Whether a column was chosen by position, for lack of a known name.
    unused: Sequence[str] = ()  # The names of the other columns, except for ids and the like.

    @classmethod
    def empty(cls, fields: int) -> "Choice":
        """Return the choice for a file that has no columns."""
        return cls([[] for _ in range(fields)], [[] for _ in range(fields)])


class JsonLayout(NamedTuple):
    """A JSON file that is one object with the rows inside."""

    records: list[dict[str, Any]]
    keys: list[Any] | None  # Each row's key, if the layout has keys.
    outer: dict[str, Any]  # The fields that stand beside the rows.
    # Builds such an object again, from the keys and records of some rows and the new columns' names.
    rebuild: Callable[[list[Any], list[dict[str, Any]], list[str]], dict[str, Any]]


@dataclass(frozen=True)
class Table:
    file: Input
    format: str  # The name of a module in `formats`.
    choice: Choice
    rows: Callable[[], Iterator[Row]]  # Each call starts at the first row.
    columns: Sequence[str] = ()  # The keys of `Row.cells`, if the format states them. They never repeat.
    json_layout: JsonLayout | None = None
    # The remaining fields are set only for a grid, that is, a delimited file or a sheet.
    titles: Sequence[Sequence[object]] = ()  # The rows above the header.
    header: Sequence[object] | None = None  # The header's stored cells; empty if the grid has no header.
    separator: str | None = None
    sheet_part: str | None = None  # The sheet's name in the workbook's archive.


@dataclass(frozen=True)
class Unreadable:
    """Stands for a cell that is not empty but has no usable value, such as a spreadsheet error."""

    cause: str
    content: str | None = None  # What to write in its place when the table is written out.


class TypedNumber(float):
    """A number from JSON that keeps its spelling, so that `1.50` does not become `1.5`."""

    def __init__(self, typed: str) -> None:
        self._typed = typed

    def __str__(self) -> str:
        return self._typed


class Variants(list[str]):
    """Several wordings of one text. A plain list is ambiguous, since its items may be sentences."""


def as_text(value: object, place: str, objects_as_json: bool = False) -> str:
    """Return a value as the same text whichever program saved it. The items of a list become lines."""
    if isinstance(value, list):
        text = "\n".join(filter(None, (as_text(item, place, objects_as_json) for item in value)))
    elif isinstance(value, dict) and objects_as_json:
        text = json.dumps(value, ensure_ascii=False, default=lambda item: _scalar_text(item, place))
    else:
        text = _scalar_text(value, place).replace("\r\n", "\n").replace("\r", "\n").strip()
    if len(text) > MAX_RECORD_CHARACTERS:
        raise too_long(place)
    if not text.isascii() and (surrogate := _SURROGATE.search(text)):
        raise PgnError(
            f"{place}: \\u{ord(surrogate[0]):x} is half of a character, probably a cut emoji. Remove it."
        )
    return text


def _scalar_text(value: object, place: str) -> str:
    """Like `spell`, but for a text that a model gets, so what is no text is refused."""
    if isinstance(value, str):
        return value
    if isinstance(value, dict | tuple):
        raise PgnError(
            f"{place}: the field holds records, not text. Choose a field with a text or a list of texts."
        )
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            raise PgnError(f"{place}: the field's bytes are not UTF-8. Save it as text.") from None
    return "" if isinstance(value, Unreadable) else spell(writable(value))


def writable(value: object) -> object:
    """Replace NaN, which is pandas' missing value, by None, and an uncomputed formula by its text."""
    if isinstance(value, Unreadable):
        return value.content
    if isinstance(value, float) and math.isnan(value):
        return None
    if isinstance(value, dict):
        return {key: writable(item) for key, item in value.items()}
    return list(map(writable, value)) if isinstance(value, list | tuple) else value


def spell(value: object) -> str:
    """Return a value as text, for a format that lacks its type."""
    if isinstance(value, dict | list | bool):
        return as_json(value)
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return "" if value is None else str(value)


def as_json(value: object) -> str:
    """Unlike `json.dumps`, this keeps the digits of a number, and never writes NaN or Infinity."""
    if isinstance(value, dict):
        items = (f"{_ENCODER.encode(key)}: {as_json(item)}" for key, item in value.items())
        return "{" + ", ".join(items) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(as_json, value)) + "]"
    if isinstance(value, TypedNumber):
        return str(value)
    value = writable(value)
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return _ENCODER.encode(value)
    return _ENCODER.encode(spell(value))
