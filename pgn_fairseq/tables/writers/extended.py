"""What the writers share: the rows of a table beside their new values."""

import datetime
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import TextIO

from pgn_fairseq.tables.cells import Unreadable
from pgn_fairseq.tables.fields import canonical
from pgn_fairseq.tables.streams import COMPRESSIONS
from pgn_fairseq.tables.table import Row, Table


class Extended:
    """Reads the table once to learn its columns, so a fault in it shows before a value is asked for."""

    def __init__(self, table: Table, added: Mapping[str, type], values: Iterable[Sequence[object]]) -> None:
        self.table, self.types, self._values = table, list(added.values()), values
        columns = dict.fromkeys(table.columns or ["source"] * (table.format == "text"))
        self.length = self.first_number = 0
        for row in table.rows():
            columns |= dict.fromkeys(row.cells)
            self.length, self.first_number = self.length + 1, self.first_number or row.number
        self.columns = list(columns)
        taken = set(map(canonical, columns))
        # All get the same number, so that it is plain which belong together.
        endings = (f"_{number}" if number > 1 else "" for number in count(1))
        ending = next(ending for ending in endings if not any(name + ending in taken for name in added))
        self.names = [name + ending for name in added]

    def rows(self) -> Iterator[tuple[Row, Sequence[object]]]:
        for row, values in zip(self.table.rows(), self._values, strict=True):
            yield row, [None] * len(values) if row.is_filler and not row.text else values

    def head(self) -> list[list[object]]:
        """The titles and the header, for a grid. One that had no header gets none."""
        stored = self.table.header
        header = [*(stored or ()), *(self.columns if stored is None else [None] * len(self.columns))]
        last = [[*header[: len(self.columns)], *self.names]] if stored is None or stored else []
        return [*map(list, self.table.titles), *last]

    def cells(self, row: Row) -> list[object]:
        return [plain(row.cells.get(column)) for column in self.columns]


def plain(value: object) -> object:
    """With None for each kind of missing value, and without the readers' own types."""
    if isinstance(value, Unreadable):
        return None
    if isinstance(value, float):
        return None if math.isnan(value) else float(value)
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return list(map(plain, value)) if isinstance(value, list) else value


def spell(value: object) -> str:
    """A value for a format that lacks its type."""
    if isinstance(value, dict | list | bool):
        return json.dumps(value, ensure_ascii=False, default=spell)
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return "" if value is None else str(value)


def in_one_cell(value: object) -> object:
    """A new value. Its lists are of single words."""
    return " ".join(value) or None if isinstance(value, list) else value


@contextmanager
def open_text(path: Path, name: str, encoding: str = "utf-8") -> Iterator[TextIO]:
    """Compressed as `name` says."""
    from xopen import xopen

    suffix = Path(name).suffix.lower()
    compression = suffix[1:] if suffix in COMPRESSIONS else None
    # Half a character, which only JSON can hold, is written as JSON would.
    with xopen(
        path, "wt", threads=0, encoding=encoding, errors="backslashreplace", newline="", format=compression
    ) as stream:
        yield stream
