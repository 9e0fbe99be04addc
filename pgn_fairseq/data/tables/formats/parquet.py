"""Parquet, through pyarrow."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any

from pgn_fairseq.data.tables.column_names import distinct
from pgn_fairseq.data.tables.formats.records import CHAT_FIELDS, Record, WholeObject, read_records
from pgn_fairseq.data.tables.selection import Selection
from pgn_fairseq.data.tables.streams import Input
from pgn_fairseq.data.tables.table import Table
from pgn_fairseq.errors import PgnError

_BATCH_ROWS = 64


@contextmanager
def open_parquet(file: Input) -> Iterator[Any]:
    try:
        import pyarrow.parquet
    except ImportError:
        raise PgnError(f"{file}: reading Parquet needs pyarrow. Run `pip install pyarrow`.") from None
    with file.open() as stream:
        try:
            # Without a buffer, a whole column of a row group is read at once.
            yield pyarrow.parquet.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
        except (pyarrow.ArrowException, OSError, ValueError, KeyError, OverflowError) as error:
            raise PgnError(f"{file} is not a whole Parquet file ({error}). Copy or write it again.") from None


def read(file: Input, selection: Selection) -> Table:
    with open_parquet(file) as stored:
        schema = stored.schema_arrow
    # Pair each name that can be chosen with the top-level column that holds it.
    choices = [(name, column.name) for column in schema for name in _field_names(column, selection)]

    def records() -> Iterator[Record]:
        chosen = {choices[index][1] for indices in table.choice.columns for index in indices}
        return _records(file, chosen, selection.whole_rows)

    table = read_records(file, "parquet", records, selection, [name for name, _ in choices])
    return replace(table, columns=distinct(schema.names))


def _field_names(field: Any, selection: Selection, prefix: str = "") -> Iterator[str]:
    """Yield the names that `flatten` will give to the values of this Arrow field."""
    from pyarrow import types

    name = prefix + field.name
    if types.is_struct(field.type):
        if selection.reads_whole(name):
            yield name
        if selection.reads_inside(name):
            for inner in field.type:
                yield from _field_names(inner, selection, f"{name}.")
    elif field.name in CHAT_FIELDS and field.type.num_fields and types.is_struct(field.type.field(0).type):
        yield from ("user", "assistant")
    else:
        yield name


def _records(file: Input, wanted: Collection[str], whole_rows: bool) -> Iterator[Record]:
    number = 0
    with open_parquet(file) as stored:
        columns = None if whole_rows else list(wanted)
        for batch in stored.iter_batches(_BATCH_ROWS, columns=columns, use_threads=False):
            arrays = dict(zip(distinct(batch.schema.names), batch.columns, strict=True))
            values_of = cache(partial(_python_values, file, arrays))
            arrow_types = {name: batch.schema.field(i).type for i, name in enumerate(batch.schema.names)}
            for index in range(len(batch)):
                number += 1
                cells = _LazyCells(arrays.keys(), values_of, index)
                fields = {name: _without_padding(cells.get(name), arrow_types[name]) for name in wanted}
                yield Record(f"{file}, row {number}", fields, cells)


class _LazyCells(Mapping[str, Any]):
    """A column is converted only when asked for, since Arrow has values that Python cannot hold."""

    def __init__(self, names: Collection[str], values_of: Callable[[str], list[Any]], index: int) -> None:
        self._names, self._values_of, self._index = names, values_of, index

    def __getitem__(self, name: str) -> Any:
        return self._values_of(name)[self._index]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def _python_values(file: Input, arrays: Mapping[str, Any], name: str) -> list[Any]:
    import pyarrow

    array = arrays[name]
    try:
        return list(map(_time, array)) if pyarrow.types.is_temporal(array.type) else array.to_pylist()
    except (pyarrow.ArrowException, ValueError, OverflowError) as error:
        raise PgnError(
            f'{file}: the values of "{name}" cannot be converted ({error}). '
            "Save that column as text or, if it is only to be given back, choose a .parquet output."
        ) from None


def _time(scalar: Any) -> Any:
    """Convert a time, to text if Python's types cannot hold it: they end at microseconds and year 9999."""
    from pyarrow import types

    has_nanoseconds = scalar.is_valid and getattr(scalar.type, "unit", None) == "ns" and scalar.value % 1000
    if not has_nanoseconds:
        with suppress(OverflowError):
            return scalar.as_py()
    if types.is_duration(scalar.type):
        return f"{scalar.value} {scalar.type.unit}"
    return scalar.cast("string").as_py()


def _without_padding(value: Any, arrow_type: Any) -> Any:
    """Return the value as JSON would hold it, without the nulls that pad a struct to its column's keys."""
    if not isinstance(value, dict | list):
        return value
    from pyarrow import types

    if types.is_struct(arrow_type):
        present = (field for field in arrow_type if value[field.name] is not None)
        return {field.name: _without_padding(value[field.name], field.type) for field in present}
    if types.is_map(arrow_type):
        return WholeObject({str(key): _without_padding(item, arrow_type.item_type) for key, item in value})
    if isinstance(value, list) and arrow_type.num_fields == 1:
        return [_without_padding(item, arrow_type.field(0).type) for item in value]
    return value
