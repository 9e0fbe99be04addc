"""Writing a table out with columns added."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import TextIO

from pgn_fairseq.data.tables.column_names import canonical
from pgn_fairseq.data.tables.formats import ARCHIVES, FORMATS, OTHER_FORMATS, format_module
from pgn_fairseq.data.tables.streams import COMPRESSIONS, format_suffix
from pgn_fairseq.data.tables.table import Row, Table, writable
from pgn_fairseq.errors import PgnError


class Extended:
    """A table's rows with the values of its new columns.

    It reads the table once to learn the columns, so a fault shows before any new value is computed.
    """

    def __init__(self, table: Table, added: Mapping[str, type], values: Iterable[Sequence[object]]) -> None:
        self.table = table
        self.types = list(added.values())
        self._values = values
        columns = dict.fromkeys(table.columns)
        self.length = self.last_number = 0
        for row in table.rows():
            columns |= dict.fromkeys(row.cells)
            self.length += 1
            self.last_number = row.number
        self.columns = list(columns)
        taken = set(map(canonical, columns))
        # If a new name is taken, all new columns get the same number, to show that they belong together.
        endings = (f"_{number}" if number > 1 else "" for number in count(1))
        ending = next(ending for ending in endings if not any(name + ending in taken for name in added))
        self.names = [name + ending for name in added]

    def rows(self) -> Iterator[tuple[Row, Sequence[object]]]:
        for row, values in zip(self.table.rows(), self._values, strict=True):
            is_empty = row.is_filler and not row.text
            yield row, [None] * len(values) if is_empty else values

    def head(self) -> list[list[object]]:
        """Return the titles and the header of a grid output. A grid input without a header gets none."""
        head = [list(map(writable, title)) for title in self.table.titles]
        stored = self.table.header
        if stored is None:
            head.append([*self.columns, *self.names])
        elif stored:
            unnamed = [None] * (len(self.columns) - len(stored))
            head.append([*map(writable, stored), *unnamed, *self.names])
        return head

    def cells(self, row: Row) -> list[object]:
        return [writable(row.cells.get(column)) for column in self.columns]


def in_one_cell(value: object) -> object:
    """Fit a new column's value into one cell. Its lists hold single words, so spaces can join them."""
    if isinstance(value, list):
        return " ".join(value) or None
    return value


@contextmanager
def open_text(path: Path, name: str, encoding: str = "utf-8") -> Iterator[TextIO]:
    """Open `path` for writing, compressed as the suffix of `name` says."""
    from xopen import xopen

    suffix = Path(name).suffix.lower()
    compression = suffix[1:] if suffix in COMPRESSIONS else None
    # A lone surrogate, which only a JSON input can hold, is written as a JSON escape.
    with xopen(
        path, "wt", threads=0, encoding=encoding, errors="backslashreplace", newline="", format=compression
    ) as stream:
        yield stream


_WRITERS = ("delimited", "json_values", "parquet", "workbook")


def table_format(name: str) -> str | None:
    """Return the writer that a file's name asks for, or None for plain text."""
    suffix = format_suffix(name)
    writer = FORMATS.get(suffix) if FORMATS.get(suffix) in _WRITERS else None
    is_packed_twice = writer in ("parquet", "workbook") and name.lower().endswith(COMPRESSIONS)
    if suffix in (*ARCHIVES, *OTHER_FORMATS, ".tmx") or is_packed_twice:
        raise PgnError(
            f"{name}: such files are not written. Choose .txt, .csv, .tsv, .jsonl, .parquet or .xlsx."
        )
    return writer


def write_table(
    path: Path, name: str, table: Table, added: Mapping[str, type], values: Iterable[Sequence[object]]
) -> Extended:
    """Write the rows of `table` to `path`, in the format of `name`, each with the next of `values`."""
    extended = Extended(table, added, values)
    format_module(FORMATS[format_suffix(name)], name).write(path, name, extended)
    return extended
