"""Rows of cells, from a CSV file or a sheet: where the header is, and which rows are data."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import dropwhile, islice
from statistics import mode
from typing import NamedTuple

from pgn_fairseq.corpus.fields import USUAL_NAMES, Selection, canonical
from pgn_fairseq.corpus.records import Record
from pgn_fairseq.errors import PgnError
from pgn_fairseq.spec.limits import MAX_HEADER_ROW


class Row(NamedTuple):
    place: str
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())

    @property
    def extent(self) -> int:
        """The number of cells up to the last that is filled."""
        return max((number for number, cell in enumerate(self.cells, 1) if cell.strip()), default=0)


class _Layout(NamedTuple):
    first: int  # Index of the header or, if there is none, of the first row of data.
    has_header: bool
    columns: list[int]


def first_rows(rows: Iterable[Row]) -> Iterator[Row]:
    return islice((row for row in rows if row.filled), MAX_HEADER_ROW)


def named_header(head: Sequence[Row], selection: Selection) -> int | None:
    """The index of the row that names the fields. A title may name one too, but has fewer cells."""
    if any(field.number is not None for field in selection.fields):
        return None
    naming = [index for index, row in enumerate(head) if selection.by_name(row.cells) is not None]
    if not naming:
        return None
    best = max(naming, key=lambda index: head[index].filled)
    # A lone word above wider rows is a title.
    return best if head[best].filled >= min(2, _usual_fill(head)) or len(head[best].cells) == 1 else None


def read_grid(
    file: str, rows: Callable[[], Iterator[Row]], selection: Selection, ragged: bool
) -> Iterator[Record]:
    """`ragged` allows rows of any length. In a text file those betray a stray separator or line break."""
    head = list(first_rows(rows()))
    if not head:
        return
    first, has_header, columns = _layout(file, head, selection)
    model = head[first]
    header = [canonical(cell) for cell in model.cells] if has_header else None
    usual_length = mode(
        len(row.cells) for row in reversed(head)
    )  # Some programs end each row with a separator.
    for row in islice(dropwhile(lambda row: row.place != model.place, rows()), has_header, None):
        # `""` is how an empty text is written in a table of one column.
        if not row.filled and not len(row.cells) == len(model.cells) == 1:
            continue
        # Files that were joined end to end repeat their header.
        if header and max(map(len, row.cells)) < 200 and [canonical(cell) for cell in row.cells] == header:
            continue
        fits = max(columns) < len(row.cells) <= max(len(model.cells), usual_length)
        if not ragged and (not fits or row.extent > len(model.cells)):
            raise PgnError(
                f"{row.place} has {len(row.cells)} cell(s) where the {'header' if header else 'first row'} "
                f"has {len(model.cells)}. Put double quotes around a cell with the separator or a line break."
            )
        yield Record(row.place, [row.cells[index] if index < len(row.cells) else "" for index in columns])


def _usual_fill(head: Sequence[Row]) -> int:
    return mode(row.filled for row in reversed(head))


def _layout(file: str, head: list[Row], selection: Selection) -> _Layout:
    if (named := named_header(head, selection)) is not None:
        return _Layout(named, True, selection.choose(file, head[named].cells))
    first = next(index for index, row in enumerate(head) if row.filled >= min(2, _usual_fill(head)))
    cells, below = head[first].cells, head[first + 1 :]
    numbers = [field.number for field in selection.fields if field.name is not None]
    if None in numbers:
        return _Layout(first, True, selection.choose(file, cells))
    if not numbers and _is_header(head[first], below, selection):
        return _Layout(first, True, selection.choose(file, cells))

    width = max(row.extent for row in head[first:])
    used = [
        any(row.cells[index : index + 1] not in ([], [""]) for row in head[first:]) for index in range(width)
    ]
    columns = selection.by_position(["unnamed" if is_used else "" for is_used in used])
    if columns is None or (not numbers and any(_numbers_rows(head[first:], index) for index in columns)):
        raise PgnError(
            f"{file} has {width} column(s) and no header. Give {selection.flags} as numbers from 1"
            + (
                ", or give two text files: the sources, then the targets."
                if len(selection.fields) > 1
                else "."
            )
        )
    if all(index < len(cells) and canonical(cells[index]) in USUAL_NAMES for index in columns):
        selection.announce(file, [f'column "{cells[index].strip()}"' for index in columns])
        return _Layout(first, True, columns)
    selection.announce(file, [f"column {index + 1}" for index in columns], "; there is no header")
    # Without a header, a row that is as wide as the others is data, even if its other cells are empty.
    return _Layout(
        next(index for index, row in enumerate(head) if len(row.cells) >= len(cells)), False, columns
    )


def _numbers_rows(rows: Sequence[Row], column: int) -> bool:
    return all("".join(row.cells[column : column + 1]).strip().isdigit() for row in rows)


def _could_be_names(row: Row) -> bool:
    """Short cells that do not end as sentences do. Counting bytes allows fewer characters of Chinese."""
    return all(
        len(cell.encode(errors="replace")) <= 32
        and len(cell.split()) <= 3
        and not cell.endswith(tuple(".!?。！？"))
        for cell in map(str.strip, row.cells)
    )


def _is_header(row: Row, below: Sequence[Row], selection: Selection) -> bool:
    if any(canonical(cell) in USUAL_NAMES | {"id"} for cell in row.cells):
        return True
    if not _could_be_names(row):
        return False
    if below and sum(map(_could_be_names, below)) <= len(below) / 10:
        return True
    raise PgnError(
        f"{row.place} could be a header or data: {', '.join(cell.strip() for cell in row.cells[:30])}. "
        f"Give {selection.flags} as names if it is a header, or as numbers from 1 if it is data."
    )
