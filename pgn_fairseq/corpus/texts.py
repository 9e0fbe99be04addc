"""Single texts from a user's file, for generating and scoring."""

from collections.abc import Iterator
from pathlib import Path

from pgn_fairseq.corpus.discovery import tables_in
from pgn_fairseq.corpus.fields import SOURCE, TARGET, Field, Selection
from pgn_fairseq.corpus.formats import READERS, read_records, refuse_unread_format
from pgn_fairseq.corpus.records import as_text
from pgn_fairseq.corpus.streams import STDIN, Input, without_end
from pgn_fairseq.text.lines import from_line


def read_texts(
    path: str | Path, field: str | None = None, encoding: str = "utf-8", *, flag: str = "--source-field"
) -> Iterator[str]:
    """Each line of a text file, or a field of each record of a table: by default its obvious source.

    The path "-" is standard input. `flag` is how the calling command spells `field`, for messages.
    """
    for texts in _read(str(path), Field(SOURCE, field, flag), encoding):
        yield texts[0]


def read_references(
    path: str | Path, field: str | None = None, encoding: str = "utf-8", *, flag: str = "--reference-field"
) -> Iterator[list[str]]:
    """As `read_texts`, but a list in the field is several references, and the default is the target."""
    return _read(str(path), Field(TARGET, field, flag, is_references=True), encoding)


def _read(path: str, field: Field, encoding: str) -> Iterator[list[str]]:
    is_folder = path != STDIN and Path(path).is_dir()
    for name in tables_in(Path(path)) if is_folder else [path]:
        file = Input(name, encoding)
        if field.name is None and file.suffix not in READERS:
            refuse_unread_format(file)
            yield from ([from_line(without_end(line))] for line in file.lines())
            continue
        for place, (value,) in read_records(file, Selection((field,))):
            items = value if field.is_references and isinstance(value, list) else [value]
            yield [text for item in items if (text := as_text(item, place))] or [""]
