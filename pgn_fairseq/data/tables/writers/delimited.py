"""CSV and TSV, in UTF-8."""

import codecs
import csv
from pathlib import Path
from types import SimpleNamespace

from pgn_fairseq.data.tables.cells import spell
from pgn_fairseq.data.tables.formats.delimited import guarded
from pgn_fairseq.data.tables.streams import format_suffix
from pgn_fairseq.data.tables.writers.extended_table import Extended, in_one_cell, open_text


def write(path: Path, name: str, extended: Extended) -> None:
    table = extended.table
    file = table.file
    separator = "," if format_suffix(name) == ".csv" else "\t"
    encoding = "utf-8"
    line_end = "\n"
    if table.separator:  # Keep the input's dialect, which the program that saved it will expect.
        if separator == "," and (table.separator != "\t" or file.suffix == ".csv"):
            separator = table.separator
        with file.open() as stored:
            if stored.read(3) == codecs.BOM_UTF8 or codecs.lookup(file.encoding).name != "utf-8":
                encoding = "utf-8-sig"
        line_end = "\r\n" if next(file.lines(), "").endswith("\r\n") else "\n"
    # A CSV input's cells are not guarded against running as formulas, since copying them adds no risk.
    old_cell = spell if table.format == "delimited" else _as_inert_text
    with open_text(path, name, encoding) as stream:
        # The csv module quotes a cell with CR or LF only if its line end is CRLF, so that is swapped here.
        with_line_end = SimpleNamespace(write=lambda line: stream.write(line.removesuffix("\r\n") + line_end))
        writer = csv.writer(with_line_end, delimiter=separator)
        writer.writerows(map(old_cell, cells) for cells in extended.head())
        for row, values in extended.rows():
            new_cells = (_as_inert_text(in_one_cell(value)) for value in values)
            writer.writerow([*map(old_cell, extended.cells(row)), *new_cells])


def _as_inert_text(value: object) -> str:
    return guarded(spell(value))
