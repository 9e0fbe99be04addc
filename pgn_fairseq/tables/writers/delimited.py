"""CSV and TSV, in UTF-8."""

import codecs
import csv
import re
from pathlib import Path
from types import SimpleNamespace

from pgn_fairseq.tables.streams import format_suffix
from pgn_fairseq.tables.writers.extended import Extended, in_one_cell, open_text, spell

# What a spreadsheet would run. A plain list item or negative number calls nothing.
_FORMULA = re.compile(r"\s*(=|[-+@].*[(|!])", re.DOTALL)


def write(path: Path, name: str, extended: Extended) -> None:
    table, file = extended.table, extended.table.file
    separator = "," if format_suffix(name) == ".csv" else "\t"
    encoding, line_end = "utf-8", "\n"
    if table.separator:  # As the program that saved it will expect.
        if separator == "," and (table.separator != "\t" or file.suffix == ".csv"):
            separator = table.separator
        with file.open() as stored:
            if stored.read(3) == codecs.BOM_UTF8 or codecs.lookup(file.encoding).name != "utf-8":
                encoding = "utf-8-sig"
        line_end = "\r\n" if next(file.lines(), "").endswith("\r\n") else "\n"
    with open_text(path, name, encoding) as stream:
        # The csv module quotes a cell with CR or LF only if its own line end has both.
        ending = SimpleNamespace(write=lambda line: stream.write(line.removesuffix("\r\n") + line_end))
        writer = csv.writer(ending, delimiter=separator)
        writer.writerows([spell(cell) for cell in cells] for cells in extended.head())
        for row, values in extended.rows():
            new = ["'" + v if isinstance(v, str) and _FORMULA.match(v) else in_one_cell(v) for v in values]
            writer.writerow([spell(cell) for cell in [*extended.cells(row), *new]])
