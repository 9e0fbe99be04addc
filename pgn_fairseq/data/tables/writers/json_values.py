"""JSON Lines, a JSON list with a record on each line, or the layout that a JSON input had."""

from collections.abc import Iterator
from pathlib import Path

from pgn_fairseq.data.tables.cells import as_json
from pgn_fairseq.data.tables.streams import format_suffix
from pgn_fairseq.data.tables.table import JsonLayout
from pgn_fairseq.data.tables.writers.extended_table import Extended, open_text


def write(path: Path, name: str, extended: Extended) -> None:
    with open_text(path, name) as stream:
        if format_suffix(name) != ".json":
            stream.writelines(f"{record}\n" for record in _records(extended))
        elif extended.table.json_layout:
            stream.write(as_json(_in_layout(extended, extended.table.json_layout)) + "\n")
        else:
            stream.write("[\n")
            for number, record in enumerate(_records(extended), 1):
                stream.write(f"{record},\n" if number < extended.length else f"{record}\n")
            stream.write("]\n")


def _records(extended: Extended) -> Iterator[str]:
    for row, values in extended.rows():
        new = dict(zip(extended.names, values, strict=True))
        yield as_json({**dict.fromkeys(extended.table.columns), **row.cells, **new})


def _in_layout(extended: Extended, layout: JsonLayout) -> dict[str, object]:
    keys, records = [], []
    for row, values in extended.rows():
        if layout.keys is not None:
            keys.append(layout.keys[row.number - 1])
        records.append(layout.records[row.number - 1] | dict(zip(extended.names, values, strict=True)))
    return layout.rebuild(keys, records, extended.names)
