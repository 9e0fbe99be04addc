"""What every reader returns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pgn_fairseq.tables.streams import Input


class Row(NamedTuple):
    place: str  # For messages: the file, and the line or row.
    number: int  # In its file or sheet, from 1.
    texts: list[list[str]]  # For each field. A target has any number, the others have one.
    cells: dict[str, object]  # As stored, by column. Complete only if the selection asks for whole rows.
    fault: str | None = None  # Why a chosen cell has no text.
    is_filler: bool = False  # Empty, or the header again: it keeps its place, but is no example.

    @property
    def text(self) -> str:
        return self.texts[0][0]


class Choice(NamedTuple):
    columns: list[list[int]]  # For each field.
    is_guess: bool = False  # By position, for lack of a known name.


@dataclass(frozen=True)
class Table:
    file: Input
    format: str  # A module of `formats`.
    choice: Choice
    rows: Callable[[], Iterator[Row]]  # Each call reads the file anew.
    # Only cells in a grid have the following.
    titles: Sequence[Sequence[object]] = ()  # The rows above the header.
    header: Sequence[object] | None = None  # As stored; empty if the grid has none.
    columns: Sequence[str] = ()  # The keys of `Row.cells`, which unlike the header's names never repeat.
    separator: str | None = None
    sheet_part: str | None = None  # The sheet's name in the workbook's archive.
