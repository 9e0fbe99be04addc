"""Writing a table out with columns added."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from pgn_fairseq.data.tables.formats import ARCHIVES, FORMATS, OTHER_FORMATS, format_module
from pgn_fairseq.data.tables.streams import COMPRESSIONS, format_suffix
from pgn_fairseq.data.tables.table import Table
from pgn_fairseq.data.tables.writers.extended_table import Extended
from pgn_fairseq.errors import PgnError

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
