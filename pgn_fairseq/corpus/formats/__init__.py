"""One reader for each format with fields: `read(input, selection)` yields records."""

import importlib
import re
from collections.abc import Iterator

from pgn_fairseq.corpus.fields import Selection
from pgn_fairseq.corpus.records import Record
from pgn_fairseq.corpus.streams import Input
from pgn_fairseq.errors import PgnError

# Suffix to module.
READERS = {
    **dict.fromkeys((".csv", ".tsv", ".tab"), "delimited"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json_values"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".xlsx", ".xlsm"), "workbook"),
    ".story": "story",
    ".bin": "tf_example",
}
_UNREAD = (
    ".xls",
    ".ods",
    ".numbers",
    ".doc",
    ".docx",
    ".pdf",
    ".zip",
    ".tar",
    ".tgz",
    ".bz2",
    ".xz",
    ".zst",
    ".7z",
)
_JSON_START = re.compile(r'\s*(\[\s*)?(\{\s*"|\[\s*")')


def refuse_unread_format(file: Input) -> None:
    if file.suffix in _UNREAD:
        raise PgnError(
            f"{file}: {file.suffix} files are not read. Unpack it, or save it as text, CSV or xlsx."
        )


def read_records(file: Input, selection: Selection) -> Iterator[Record]:
    refuse_unread_format(file)
    with file.rereadable() as copy:
        reader = READERS.get(copy.suffix) or _reader_by_content(copy)
        yield from importlib.import_module(f"{__name__}.{reader}").read(copy, selection)


def _reader_by_content(file: Input) -> str:
    """For standard input, and names that tell nothing."""
    with file.open() as stream:
        start = stream.read(1000)
    if start.startswith(b"PAR1\x15"):
        return "parquet"
    if start.startswith(b"PK\3\4"):
        return "workbook"
    text = "".join(piece for piece, _ in zip(file.pieces(1000), range(10), strict=False))
    return "json_values" if _JSON_START.match(text) else "delimited"
