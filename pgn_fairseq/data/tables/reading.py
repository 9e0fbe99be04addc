"""From a path to a table, and to its texts."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from pgn_fairseq.data.tables.column_names import SOURCE, TARGET
from pgn_fairseq.data.tables.formats import FORMATS, format_module, refuse_unread_format, text
from pgn_fairseq.data.tables.selection import Field, Selection
from pgn_fairseq.data.tables.streams import Input
from pgn_fairseq.data.tables.table import Row, Table
from pgn_fairseq.errors import PgnError

_JSON_START = re.compile(r"""\s*(\[\s*)?[{\[]\s*["']""")


def entries(folder: Path) -> list[Path]:
    """List a folder in a fixed order, without hidden files and Excel's lock files."""
    return sorted(entry for entry in folder.iterdir() if not entry.name.startswith((".", "~$")))


def tables_in(folder: Path) -> list[str]:
    """List the files directly inside a folder whose suffix is that of a table format."""
    children = entries(folder)
    tables = [str(entry) for entry in children if entry.is_file() and Input(str(entry)).suffix in FORMATS]
    if not tables:
        names = ", ".join(entry.name for entry in children[:10]) or "nothing"
        raise PgnError(f"{folder} holds no tables, stories or chunks, but {names}. Name the files to read.")
    return tables


def open_table(file: Input, selection: Selection) -> Table:
    """Open a table or a folder of tables.

    A file of no known format is read as one text a line if one field is wanted and none is named.
    """
    if file.is_folder:
        parts = [open_table(Input(name, file.encoding), selection) for name in tables_in(Path(file.path))]
        return Table(file, "folder", parts[0].choice, lambda: (row for part in parts for row in part.rows()))
    refuse_unread_format(file)
    if file.suffix not in FORMATS and len(selection.fields) == 1 and not selection.given:
        return text.read(file, selection)
    file = file.rereadable()
    reader = FORMATS.get(file.suffix) or _format_by_content(file)
    return format_module(reader, str(file)).read(file, selection)


def _format_by_content(file: Input) -> str:
    """Guess the format from the first bytes, for standard input and files with an unknown suffix."""
    with file.open() as stream:
        start = stream.read(1000)
    for mark, name in (b"PAR1\x15", "parquet"), (b"PK\3\4", "workbook"):
        if start.startswith(mark):
            return name
    if b"<tmx" in start.replace(b"\0", b""):
        return "tmx"
    return "json_values" if _JSON_START.match(file.start(1000)) else "delimited"


def text_of(row: Row, selection: Selection) -> str:
    if row.fault:
        selection.log(f"{row.place} has {row.fault}, which is read as an empty text")
    return row.text


def read_texts(
    path: str | Path, field: str | Sequence[str] | None = None, encoding: str = "utf-8"
) -> Iterator[str]:
    """Yield each line of a text file, or a field of each row of a table: by default its obvious source.

    Several fields are joined into one source. The path "-" is standard input.
    """
    selection = Selection((Field.of(SOURCE, field, "--source-field"),))
    for row in open_table(Input(str(path), encoding), selection).rows():
        yield row.text


def read_references(
    path: str | Path, field: str | None = None, encoding: str = "utf-8"
) -> Iterator[list[str]]:
    """Like `read_texts`, but yield all alternatives of each row, by default from its obvious target."""
    selection = Selection((Field.of(TARGET, field, "--reference-field"),))
    for row in open_table(Input(str(path), encoding), selection).rows():
        yield row.texts[0] or [""]
