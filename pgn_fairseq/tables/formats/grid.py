"""Rows of cells, from a CSV file or a sheet: where the header is, and which rows are data."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import count, dropwhile, islice, takewhile
from statistics import mode
from typing import NamedTuple

from pgn_fairseq.errors import PgnError
from pgn_fairseq.spec.limits import MAX_HEADER_ROW
from pgn_fairseq.tables.cells import Unreadable
from pgn_fairseq.tables.fields import TARGET, USUAL_NAMES, Selection, canonical, stem
from pgn_fairseq.tables.streams import Input
from pgn_fairseq.tables.table import Choice, Row, Table

_NUMBER = re.compile(r"\s*-?\d[\d.,:/ -]*")  # Or a date.
_ERROR = re.compile(r"#(N/A|(DIV/0|NULL|NUM|REF|VALUE|SPILL|CALC)!|NAME\?)")


class Line(NamedTuple):
    place: str
    number: int
    cells: list[str]
    stored: Sequence[object]

    @property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())

    @property
    def extent(self) -> int:
        """The number of cells up to the last that is filled."""
        return max((number for number, cell in enumerate(self.cells, 1) if cell.strip()), default=0)

    def value(self, index: int) -> object:
        if index >= len(self.cells):
            return None
        if _ERROR.fullmatch(self.cells[index]):
            return Unreadable(f"the spreadsheet error {self.cells[index]}")
        return self.stored[index] if isinstance(self.stored[index], Unreadable) else self.cells[index]


def first_lines(lines: Iterable[Line]) -> Iterator[Line]:
    return islice((line for line in lines if line.filled), MAX_HEADER_ROW)


def named_header(head: Sequence[Line], selection: Selection) -> int | None:
    """The index of the row that names the fields. A title may name one too, but has fewer cells."""
    naming = [index for index, line in enumerate(head) if selection.is_named_in(line.cells)]
    if not naming or selection.no_header:
        return None
    best = max(naming, key=lambda index: head[index].filled)
    # A lone word above wider rows is a title.
    return best if head[best].filled >= min(2, _usual_fill(head)) or len(head[best].cells) == 1 else None


def read_grid(
    file: Input, name: str, format: str, lines: Callable[[], Iterator[Line]], selection: Selection
) -> Table:
    head = list(first_lines(lines()))
    if not head:
        return Table(file, format, Choice([[] for _ in selection.fields]), lambda: iter(()))
    is_sheet = format == "workbook"
    first, has_header, choice = _layout(name, head, selection)
    model = head[first]
    header = [canonical(cell) for cell in model.cells[: model.extent]] if has_header else None
    start = model.number + 1
    if not has_header:  # All is data, but for a title that lacks the others' separators.
        narrow = takewhile(lambda line: len(line.cells) < len(model.cells) and not is_sheet, head)
        start = max((line.number for line in narrow), default=0) + 1
    above = [line.stored for line in takewhile(lambda line: line.number < start, lines())]
    names = _distinct(model.cells if has_header else [""] * len(model.cells))
    # Some programs end each row with a separator.
    longest = max(len(model.cells), mode(len(line.cells) for line in reversed(head)))
    shortest = max(index for indices in choice.columns for index in indices[:1]) + 1

    def rows() -> Iterator[Row]:
        empty: list[Row] = []  # Those after the last text are no rows of the table.
        for line in dropwhile(lambda line: line.number < start, lines()):
            fits = shortest <= len(line.cells) <= longest and line.extent <= len(model.cells)
            if not is_sheet and line.filled and not fits:
                raise PgnError(
                    f"{line.place} has {len(line.cells)} cell(s) where the "
                    f"{'header' if header else 'first row'} has {len(model.cells)}. "
                    "Put double quotes around a cell with the separator or a line break."
                )
            values: list[Mapping[str, object]] = [
                {str(i): line.value(i) for i in own} for own in choice.columns
            ]
            keys = names if len(line.cells) <= len(names) else _distinct(names + [""] * len(line.cells))
            row = selection.row(line.place, line.number, values, dict(zip(keys, line.stored, strict=False)))
            # `""` is how an empty text is written in a table of one column.
            if not line.filled and (is_sheet or not len(line.cells) == len(model.cells) == 1):
                empty.append(row._replace(is_filler=True))
                continue
            yield from empty
            empty.clear()
            # Files that were joined end to end repeat their header.
            is_short = max(map(len, line.cells)) < 200
            yield row._replace(
                is_filler=is_short and list(map(canonical, line.cells[: line.extent])) == header
            )
        yield from empty if selection.whole_rows and not is_sheet else ()

    stored_header = above.pop() if has_header else ()
    return Table(file, format, choice, rows, above, stored_header, names)


def _distinct(names: Sequence[str]) -> list[str]:
    """A column that has no name, or that of an earlier one, goes by its number."""
    found: dict[str, None] = {}
    for number, name in enumerate(names, 1):
        others = (f"{name.strip()}_{n}".removeprefix("_") for n in count(number))
        is_own = name.strip() and name not in found
        found[name if is_own else next(key for key in others if key not in found and key not in names)] = None
    return list(found)


def _usual_fill(head: Sequence[Line]) -> int:
    return mode(line.filled for line in reversed(head))


def _numeric(lines: Sequence[Line]) -> set[int]:
    """The columns that hold numbers and nothing else."""
    cells = [(index, cell) for line in lines for index, cell in enumerate(line.cells) if cell.strip()]
    return {index for index, _ in cells} - {index for index, cell in cells if not _NUMBER.fullmatch(cell)}


def _layout(name: str, head: list[Line], selection: Selection) -> tuple[int, bool, Choice]:
    """The index of the first row of full width, whether that is a header, and the fields' columns."""
    named = named_header(head, selection)
    wide = next(index for index, line in enumerate(head) if line.filled >= min(2, _usual_fill(head)))
    first = wide if named is None else named
    if selection.no_header and selection.given_names:
        raise PgnError(f"--no-header leaves the columns no names. Give {selection.flags} as numbers from 1.")
    if named is not None or (not selection.no_header and _is_header(head[first:], selection)):
        return first, True, selection.choose(name, head[first].cells, "column", _numeric(head[first + 1 :]))
    width = max(line.extent for line in head[first:])
    used = {index for line in head[first:] for index, cell in enumerate(line.cells) if cell.strip()}
    choice = selection.find(["unnamed" * (index in used) for index in range(width)], _numeric(head[first:]))
    if choice is None:
        advice = ", or give two text files: the sources, then the targets" * (len(selection.fields) > 1)
        if [field.role for field in selection.fields] == [TARGET]:
            advice = ", once for each column of references"
        raise PgnError(
            f"{name} has {width} column(s) and no header. Give {selection.flags} as numbers from 1{advice}."
        )
    numbers = [[str(index + 1) for index in indices] for indices in choice.columns]
    selection.announce(name, "column", numbers, "; there is no header")
    return first, False, choice


def _could_be_names(line: Line) -> bool:
    """Short cells that do not end as sentences do. Counting bytes allows fewer characters of Chinese."""
    return all(
        len(cell.encode(errors="replace")) <= 32
        and len(cell.split()) <= 3
        and not cell.endswith(tuple(".!?。！？"))
        for cell in map(str.strip, line.cells)
    )


def _is_header(head: Sequence[Line], selection: Selection) -> bool:
    first, *below = head
    names = [canonical(cell) for cell in first.cells if cell.strip()]
    is_usual = _could_be_names(first) and any(stem(name) in USUAL_NAMES for name in names)
    if selection.given_names or is_usual or {*USUAL_NAMES, "id"} & set(names):
        return True
    if len(names) > 1 and names == [str(number) for number in range(len(names))]:  # As pandas names them.
        return True
    if len(below) > 1 and _numeric(below) - _numeric(head):  # A word above numbers.
        return True
    if not _could_be_names(first) or (below and _numeric(head)):
        return False
    if not selection.given and below and sum(map(_could_be_names, below)) <= len(below) / 10:
        return True
    raise PgnError(
        f"{first.place} could be a header or data: {', '.join(cell.strip() for cell in first.cells[:30])}. "
        f"Give {selection.flags} as names if it is a header, or add --no-header if it is data."
    )
