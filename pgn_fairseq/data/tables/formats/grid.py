"""Rows of cells, from a CSV file or a sheet: where the header is, and which rows are data."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import dropwhile, islice, takewhile
from statistics import mode
from typing import NamedTuple

from pgn_fairseq.data.tables.column_names import TARGET, USUAL_NAMES, canonical, distinct
from pgn_fairseq.data.tables.selection import Selection
from pgn_fairseq.data.tables.streams import Input
from pgn_fairseq.data.tables.table import Choice, Row, Table, Unreadable
from pgn_fairseq.errors import PgnError
from pgn_fairseq.limits import MAX_HEADER_ROW

_NUMBER = re.compile(r"\s*-?\d[\d.,:/ -]*")  # This matches dates and times too.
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
        extent = len(self.cells)
        while extent and not self.cells[extent - 1].strip():
            extent -= 1
        return extent

    def value(self, index: int) -> object:
        if index >= len(self.cells):
            return None
        if _ERROR.fullmatch(self.cells[index]):
            return Unreadable(f"the spreadsheet error {self.cells[index]}")
        return self.stored[index] if isinstance(self.stored[index], Unreadable) else self.cells[index]


def first_lines(lines: Iterable[Line]) -> Iterator[Line]:
    return islice((line for line in lines if line.filled), MAX_HEADER_ROW)


def named_header(head: Sequence[Line], selection: Selection) -> int | None:
    """Return the index of the row that names the fields. A title may name one too, but has fewer cells."""
    naming = [index for index, line in enumerate(head) if selection.is_named_in(line.cells)]
    if not naming or selection.no_header:
        return None
    best = max(naming, key=lambda index: head[index].filled)
    return None if _is_title(head[best], head) and len(head[best].cells) > 1 else best


def read_grid(
    file: Input, name: str, format: str, lines: Callable[[], Iterator[Line]], selection: Selection
) -> Table:
    head = list(first_lines(lines()))
    if not head:
        return Table(file, format, Choice.empty(len(selection.fields)), lambda: iter(()))
    is_sheet = format == "workbook"  # A sheet has no separators, so its rows may be of any length.
    first, has_header, choice = _layout(name, head, selection)
    top = head[first]  # The header, or else the first row of full width.
    header = [canonical(cell) for cell in top.cells[: top.extent]] if has_header else []
    if has_header:
        start = top.number + 1
    elif is_sheet:
        start = 1
    else:  # All lines are data, except for leading titles, which have fewer separators.
        titles = takewhile(lambda line: len(line.cells) < len(top.cells), head)
        start = max((line.number for line in titles), default=0) + 1
    above = [line.stored for line in takewhile(lambda line: line.number < start, lines())]
    names = distinct(top.cells if has_header else [""] * len(top.cells))
    # Some programs end each row with a separator.
    most_cells = max(len(top.cells), mode(len(line.cells) for line in reversed(head)))
    # A row may lack the later alternatives of a target, but no part of a source.
    fewest_cells = 1 + max(
        indices[0] if field.role == TARGET else max(indices)
        for field, indices in zip(selection.fields, choice.columns, strict=True)
    )

    def row_of(line: Line) -> Row:
        fits = fewest_cells <= len(line.cells) <= most_cells and line.extent <= len(top.cells)
        if not is_sheet and not fits and line.extent:
            raise PgnError(
                f"{line.place} has {len(line.cells)} cell(s) where the "
                f"{'header' if has_header else 'first row'} has {len(top.cells)}. "
                "Put double quotes around a cell with the separator or a line break."
            )
        chosen = [[("", line.value(index)) for index in indices] for indices in choice.columns]
        unnamed = len(line.cells) - len(names)
        keys = distinct(names + [""] * unnamed) if unnamed > 0 else names
        return selection.row(line.place, line.number, chosen, dict(zip(keys, line.stored, strict=False)))

    def rows() -> Iterator[Row]:
        empty: list[Row] = []  # Empty rows are held back, since trailing ones are not part of the table.
        for line in dropwhile(lambda line: line.number < start, lines()):
            row = row_of(line)
            # `""` is how an empty text is written in a CSV file of one column.
            is_empty_text = not is_sheet and len(line.cells) == len(top.cells) == 1
            if not line.extent and not is_empty_text:
                empty.append(row._replace(is_filler=True))
                continue
            yield from empty
            empty.clear()
            yield row._replace(is_filler=True) if has_header and _repeats(header, line) else row
        if selection.whole_rows and not is_sheet:
            yield from empty

    stored_header = above.pop() if has_header else ()
    return Table(file, format, choice, rows, columns=names, titles=above, header=stored_header)


def _repeats(header: list[str], line: Line) -> bool:
    """Whether the line repeats the header, as happens in files that were joined end to end."""
    if line.extent != len(header):
        return False
    # The length is tested first, since normalizing a whole article takes long.
    return all(
        len(cell) < 200 and canonical(cell) == key for cell, key in zip(line.cells, header, strict=False)
    )


def _is_title(line: Line, head: Sequence[Line]) -> bool:
    """A lone word above wider rows is a title, unless it stands beside the unnamed index of pandas."""
    usual_fill = mode(other.filled for other in reversed(head))
    is_beside_index = line.extent == usual_fill == 2 and 0 in _numeric(head)
    return line.filled == 1 and usual_fill > 1 and not is_beside_index


def _numeric(lines: Sequence[Line]) -> set[int]:
    """The columns that hold numbers and nothing else."""
    cells = [(index, cell) for line in lines for index, cell in enumerate(line.cells) if cell.strip()]
    return {index for index, _ in cells} - {index for index, cell in cells if not _NUMBER.fullmatch(cell)}


def _layout(name: str, head: list[Line], selection: Selection) -> tuple[int, bool, Choice]:
    """Return the index of the first full-width row, whether it is a header, and the fields' columns."""
    named = named_header(head, selection)
    wide = next(index for index, line in enumerate(head) if not _is_title(line, head))
    first = wide if named is None else named
    if selection.no_header and selection.given_names:
        raise PgnError(f"--no-header leaves the columns no names. Give {selection.flags} as numbers from 1.")
    if named is not None or (not selection.no_header and _is_header(head[first:], selection)):
        return first, True, selection.choose(name, head[first].cells, "column", _numeric(head[first + 1 :]))
    width = max(line.extent for line in head[first:])
    used = {index for line in head[first:] for index, cell in enumerate(line.cells) if cell.strip()}
    numbers = [str(index + 1) if index in used else "" for index in range(width)]
    choice = selection.find(numbers, _numeric(head[first:]))
    if choice is None:
        advice = ""
        if len(selection.fields) > 1:
            advice = ", or give two text files: the sources, then the targets"
        elif selection.fields[0].role == TARGET:
            advice = ", once for each column of references"
        elif len(selection.source_fields) > 1:
            advice = f", once for each part of the model's source: {', '.join(selection.source_fields)}"
        raise PgnError(
            f"{name} has {width} column(s) and no header. Give {selection.flags} as numbers from 1{advice}."
        )
    selection.settle(name, choice, "column", has_header=False)
    return first, False, choice


def _could_be_names(line: Line) -> bool:
    """Whether all cells are short and do not end as sentences do.

    Length is counted in bytes, which allows fewer characters in a dense script such as Chinese.
    """
    return all(
        len(cell.encode(errors="replace")) <= 32
        and len(cell.split()) <= 3
        and not cell.endswith(tuple(".!?。！？"))
        for cell in map(str.strip, line.cells)
    )


def _is_header(head: Sequence[Line], selection: Selection) -> bool:
    first, *below = head
    names = [canonical(cell) for cell in first.cells if cell.strip()]
    if selection.given_names or {*USUAL_NAMES, "id"} & set(names):
        return True
    if len(names) > 1 and names == [str(number) for number in range(len(names))]:  # pandas' default header.
        return True
    if len(below) > 1 and _numeric(below) - _numeric(head):  # A word stands above a column of numbers.
        return True
    if not _could_be_names(first) or (below and _numeric([first]) & _numeric(head)):
        return False
    if not selection.given and below and sum(map(_could_be_names, below)) <= len(below) / 10:
        return True
    raise PgnError(
        f"{first.place} could be a header or data: {', '.join(cell.strip() for cell in first.cells[:30])}. "
        f"Give {selection.flags} as names if it is a header, or add --no-header if it is data."
    )
