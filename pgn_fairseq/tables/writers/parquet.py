"""Parquet. From Parquet, the columns are copied with their types; from elsewhere, the values decide those."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TypeVar

from pgn_fairseq.errors import PgnError
from pgn_fairseq.tables.formats.parquet import open_parquet
from pgn_fairseq.tables.writers.extended import Extended, spell

try:
    import pyarrow as pa
    import pyarrow.parquet
except ImportError:
    raise PgnError("writing Parquet needs pyarrow. Run `pip install pyarrow`.") from None

Item = TypeVar("Item")

_GROUP_ROWS = 2048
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
                new = map(list, zip(*islice(values, len(columns[0])), strict=True))
                writer.write_table(pa.Table.from_arrays([*columns, *new], schema=schema))
    except (pa.ArrowException, UnicodeError) as error:
        raise PgnError(
            f"{name}: Parquet cannot hold these cells ({error}). Choose a .jsonl output."
        ) from None


def _groups(items: Iterable[Item]) -> Iterator[list[Item]]:
    remaining = iter(items)
    while group := list(islice(remaining, _GROUP_ROWS)):
        yield group


def _stored_groups(extended: Extended) -> Iterator[list[pa.Array]]:
    before, wanted = extended.first_number - 1, extended.length  # A shard has only some of the rows.
    with open_parquet(extended.table.file) as stored:
        for batch in stored.iter_batches(_GROUP_ROWS, use_threads=False):
            part = batch.slice(max(0, min(before, len(batch))), wanted)
            before, wanted = before - len(batch), wanted - len(part)
            if len(part):
                yield part.columns


def _schema(extended: Extended) -> pa.Schema:
    """A column of mixed types becomes text."""
    types = dict.fromkeys(extended.columns, pa.null())
    for rows in _groups(map(extended.cells, extended.table.rows())):
        for (column, known), cells in zip(types.items(), zip(*rows, strict=True), strict=True):
            try:
                both = [pa.schema([("cells", kind)]) for kind in (known, pa.array(cells).type)]
                types[column] = pa.unify_schemas(both, promote_options="permissive").types[0]
            except (pa.ArrowException, OverflowError, UnicodeError):
                types[column] = pa.string()
    return pa.schema(types)


def _converted_groups(extended: Extended, schema: pa.Schema) -> Iterator[list[pa.Array]]:
    for rows in _groups(map(extended.cells, extended.table.rows())):
        yield [
            pa.array([c if c is None or kind != pa.string() else spell(c) for c in cells], kind)
            for cells, kind in zip(zip(*rows, strict=True), schema.types, strict=True)
        ]
