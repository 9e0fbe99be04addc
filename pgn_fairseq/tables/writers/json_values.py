"""JSON Lines, or a JSON list with a record on each line."""

import json
from pathlib import Path

from pgn_fairseq.tables.streams import format_suffix
from pgn_fairseq.tables.writers.extended import Extended, open_text, plain, spell


def write(path: Path, name: str, extended: Extended) -> None:
    is_list = format_suffix(name) == ".json"
    with open_text(path, name) as stream:
        stream.write("[\n" * is_list)
        for number, (row, values) in enumerate(extended.rows(), 1):
            record = dict.fromkeys(extended.table.columns) | row.cells
            record |= zip(extended.names, values, strict=True)
            line = json.dumps(plain(record), ensure_ascii=False, default=spell)
            stream.write(line + "," * (is_list and number < extended.length) + "\n")
        stream.write("]\n" * is_list)
