"""Parquet, through pyarrow."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from pgn_fairseq.data.tables.column_names import distinct
from pgn_fairseq.data.tables.formats.records import CHAT_FIELDS, Record, WholeObject, read_records
from pgn_fairseq.data.tables.selection import Selection
from pgn_fairseq.data.tables.streams import Input
from pgn_fairseq.data.tables.table import Table, spell
from pgn_fairseq.data.tables.writing import Extended
from pgn_fairseq.errors import PgnError

Item = TypeVar("Item")
Kinds = defaultdict[tuple[str, ...], set[str]]  # A column's value types, by their path inside a cell.

_BATCH_ROWS = 64  # Rows that are read at a time.
_GROUP_ROWS = 2048  # Rows that are written at a time.
_LARGEST_EXACT_FLOAT = 2**53
_NUMBERS_THAT_MIX = ({"int", "float"}, {"int", "long int"})
_TYPES = {str: pa.string(), float: pa.float64(), list: pa.list_(pa.string())}


@contextmanager
def _open(file: Input) -> Iterator[Any]:
    with file.open() as stream:
        try:
            # Without a buffer, a whole column of a row group is read at once.
            yield pq.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
        except (pa.ArrowException, OSError, ValueError, KeyError, OverflowError) as error:
            raise PgnError(f"{file} is not a whole Parquet file ({error}). Copy or write it again.") from None


def read(file: Input, selection: Selection) -> Table:
    with _open(file) as stored:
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
    name = prefix + field.name
    if pa.types.is_struct(field.type):
        if selection.reads_whole(name):
            yield name
        if selection.reads_inside(name):
            for inner in field.type:
                yield from _field_names(inner, selection, f"{name}.")
    elif field.name in CHAT_FIELDS and field.type.num_fields and pa.types.is_struct(field.type.field(0).type):
        yield from ("user", "assistant")
    else:
        yield name


def _records(file: Input, wanted: Collection[str], whole_rows: bool) -> Iterator[Record]:
    number = 0
    with _open(file) as stored:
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
    array = arrays[name]
    try:
        return list(map(_time, array)) if pa.types.is_temporal(array.type) else array.to_pylist()
    except (pa.ArrowException, ValueError, OverflowError) as error:
        raise PgnError(
            f'{file}: the values of "{name}" cannot be converted ({error}). '
            "Save that column as text or, if it is only to be given back, choose a .parquet output."
        ) from None


def _time(scalar: Any) -> Any:
    """Convert a time, to text if Python's types cannot hold it: they end at microseconds and year 9999."""
    has_nanoseconds = scalar.is_valid and getattr(scalar.type, "unit", None) == "ns" and scalar.value % 1000
    if not has_nanoseconds:
        with suppress(OverflowError):
            return scalar.as_py()
    if pa.types.is_duration(scalar.type):
        return f"{scalar.value} {scalar.type.unit}"
    return scalar.cast("string").as_py()


def _without_padding(value: Any, arrow_type: Any) -> Any:
    """Return the value as JSON would hold it, without the nulls that pad a struct to its column's keys."""
    if not isinstance(value, dict | list):
        return value
    if pa.types.is_struct(arrow_type):
        present = (field for field in arrow_type if value[field.name] is not None)
        return {field.name: _without_padding(value[field.name], field.type) for field in present}
    if pa.types.is_map(arrow_type):
        return WholeObject({str(key): _without_padding(item, arrow_type.item_type) for key, item in value})
    if isinstance(value, list) and arrow_type.num_fields == 1:
        return [_without_padding(item, arrow_type.field(0).type) for item in value]
    return value


def write(path: Path, name: str, extended: Extended) -> None:
    """A Parquet input's columns keep their types; other inputs' types are inferred from the values."""
    if extended.table.format == "parquet":
        with _open(extended.table.file) as stored:
            schema = stored.schema_arrow
        groups = _stored_groups(extended)
    else:
        schema = _schema(extended)
        groups = _converted_groups(extended, schema)
    for column, kind in zip(extended.names, extended.types, strict=True):
        schema = schema.append(pa.field(column, _TYPES[kind]))
    values = (values for _, values in extended.rows())
    try:
        with path.open("wb") as stream, pq.ParquetWriter(stream, schema) as writer:
            for columns in groups:
                new_columns = map(list, zip(*islice(values, len(columns[0])), strict=True))
                writer.write_table(pa.Table.from_arrays([*columns, *new_columns], schema=schema))
    except (pa.ArrowException, UnicodeError) as error:
        raise PgnError(
            f"{name}: Parquet cannot hold these cells ({error}). Choose a .jsonl output."
        ) from None


def _groups(items: Iterable[Item]) -> Iterator[list[Item]]:
    remaining = iter(items)
    while group := list(islice(remaining, _GROUP_ROWS)):
        yield group


def _stored_groups(extended: Extended) -> Iterator[list[pa.Array]]:
    end = extended.last_number
    first = end - extended.length  # A shard has only some of the rows.
    batch_start = 0
    with _open(extended.table.file) as stored:
        for batch in stored.iter_batches(_GROUP_ROWS, use_threads=False):
            part = batch[max(0, first - batch_start) : max(0, end - batch_start)]
            batch_start += len(batch)
            if len(part):
                yield part.columns


def _schema(extended: Extended) -> pa.Schema:
    """Infer the column types. Mixed ones become text, or Arrow would read 2019 below a date as a time."""
    types = dict.fromkeys(extended.columns, pa.null())
    kinds: dict[str, Kinds] = {column: defaultdict(set) for column in extended.columns}
    for rows in _groups(map(extended.cells, extended.table.rows())):
        for column, cells in zip(extended.columns, zip(*rows, strict=True), strict=True):
            for cell in cells:
                _note_kinds(cell, (), kinds[column])
            types[column] = pa.string() if _is_mixed(kinds[column]) else _common_type(types[column], cells)
    return pa.schema(types)


def _note_kinds(value: object, path: tuple[str, ...], kinds: Kinds) -> None:
    if isinstance(value, dict):
        for key, item in value.items():
            _note_kinds(item, (*path, key), kinds)
    elif isinstance(value, list):
        for item in value:
            _note_kinds(item, (*path, "[]"), kinds)
    if isinstance(value, float):
        kinds[path].add("float")
    elif isinstance(value, int) and abs(value) > _LARGEST_EXACT_FLOAT:
        kinds[path].add("long int")
    elif value is not None:
        kinds[path].add(type(value).__name__)


def _is_mixed(kinds: Kinds) -> bool:
    """Whether the types cannot share a column. Numbers can, as long as none would be rounded."""
    return any(len(type_names) > 1 and type_names not in _NUMBERS_THAT_MIX for type_names in kinds.values())


def _common_type(known: pa.DataType, cells: Sequence[object]) -> pa.DataType:
    try:
        schemas = [pa.schema([("cells", kind)]) for kind in (known, pa.array(cells).type)]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except (pa.ArrowException, OverflowError, UnicodeError):
        return pa.string()


def _converted_groups(extended: Extended, schema: pa.Schema) -> Iterator[list[pa.Array]]:
    for rows in _groups(map(extended.cells, extended.table.rows())):
        yield [_array(cells, kind) for cells, kind in zip(zip(*rows, strict=True), schema.types, strict=True)]


def _array(cells: Sequence[object], kind: pa.DataType) -> pa.Array:
    if kind == pa.string():
        cells = [None if cell is None else spell(cell) for cell in cells]
    return pa.array(cells, kind)
