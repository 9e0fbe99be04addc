"""Parquet. A Parquet input's columns keep their types; other inputs' types are inferred from the values."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TypeVar

from pgn_fairseq.data.tables.cells import spell
from pgn_fairseq.data.tables.formats.parquet import open_parquet
from pgn_fairseq.data.tables.writers.extended_table import Extended
from pgn_fairseq.errors import PgnError

try:
    import pyarrow as pa
    import pyarrow.parquet
except ImportError:
    raise PgnError("writing Parquet needs pyarrow. Run `pip install pyarrow`.") from None

Item = TypeVar("Item")
Kinds = defaultdict[tuple[str, ...], set[str]]  # A column's value types, by their path inside a cell.

_GROUP_ROWS = 2048
_LARGEST_EXACT_FLOAT = 2**53
_NUMBERS_THAT_MIX = ({"int", "float"}, {"int", "long int"})
_TYPES = {str: pa.string(), float: pa.float64(), list: pa.list_(pa.string())}


def write(path: Path, name: str, extended: Extended) -> None:
    if extended.table.format == "parquet":
        with open_parquet(extended.table.file) as stored:
            schema = stored.schema_arrow
        groups = _stored_groups(extended)
    else:
        schema = _schema(extended)
        groups = _converted_groups(extended, schema)
    for column, kind in zip(extended.names, extended.types, strict=True):
        schema = schema.append(pa.field(column, _TYPES[kind]))
    values = (values for _, values in extended.rows())
    try:
        with path.open("wb") as stream, pyarrow.parquet.ParquetWriter(stream, schema) as writer:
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
    with open_parquet(extended.table.file) as stored:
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
