"""Parquet, through pyarrow."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pgn_fairseq.errors import PgnError
from pgn_fairseq.tables.fields import Selection
from pgn_fairseq.tables.formats.records import CHAT_FIELDS, Record, read_records
from pgn_fairseq.tables.streams import Input
from pgn_fairseq.tables.table import Table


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


def _leaves(field: Any, prefix: str = "") -> list[str]:
    """The names that `flatten` will give."""
    from pyarrow import types

    if types.is_struct(field.type):
        return [name for inner in field.type for name in _leaves(inner, f"{prefix}{field.name}.")]
    is_chat = (
        field.name in CHAT_FIELDS and field.type.num_fields and types.is_struct(field.type.field(0).type)
    )
    return ["user", "assistant"] if is_chat else [prefix + field.name]


def read(file: Input, selection: Selection) -> Table:
    with open_parquet(file) as stored:
        leaves = [(field.name, name) for field in stored.schema_arrow for name in _leaves(field)]

    def records() -> Iterator[Record]:
        chosen = list({leaves[index][0] for indices in table.choice.columns for index in indices})
        with open_parquet(file) as stored:
            batches = stored.iter_batches(
                64, columns=None if selection.whole_rows else chosen, use_threads=False
            )
            for number, record in enumerate((record for batch in batches for record in batch.to_pylist()), 1):
                yield f"{file}, row {number}", record

    table = read_records(file, "parquet", records, selection, [name for _, name in leaves])
    return table
