"""What every reader returns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pgn_fairseq.data.tables.streams import Input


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
