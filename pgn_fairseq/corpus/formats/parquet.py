"""Parquet, through pyarrow."""

from collections.abc import Iterator
from typing import Any

from pgn_fairseq.corpus.fields import Selection
from pgn_fairseq.corpus.records import Record
from pgn_fairseq.corpus.streams import Input
from pgn_fairseq.errors import PgnError


def read(file: Input, selection: Selection) -> Iterator[Record]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise PgnError(f"{file}: reading Parquet needs pyarrow. Run `pip install pyarrow`.") from None

    def flat(table: Any) -> Any:
        while any(pyarrow.types.is_struct(field.type) for field in table.schema):
            table = table.flatten()
        return table

    with file.open() as stream:
        try:
            # Without a buffer, a whole column of a row group is read at once.
            table = pyarrow.parquet.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
            columns = flat(table.schema_arrow.empty_table()).column_names
            names = [columns[index] for index in selection.choose(str(file), columns)]
            number = 0
            for batch in table.iter_batches(
                batch_size=64, columns=list(dict.fromkeys(names)), use_threads=False
            ):
                rows = flat(pyarrow.Table.from_batches([batch]))
                for values in zip(*(rows[name].to_pylist() for name in names), strict=True):
                    number += 1
                    yield Record(f"{file}, row {number}", list(values))
        except (pyarrow.ArrowException, OSError, ValueError, KeyError) as error:
            raise PgnError(f"{file} is not a whole Parquet file ({error}). Copy or write it again.") from None
