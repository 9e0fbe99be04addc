"""A CNN/DailyMail story: the article's paragraphs, then `@highlight` above each sentence of the summary."""

import re
from collections.abc import Iterator

from pgn_fairseq.data.tables.cells import too_long
from pgn_fairseq.data.tables.formats.records import Record, read_records
from pgn_fairseq.data.tables.selection import Selection
from pgn_fairseq.data.tables.streams import Input
from pgn_fairseq.data.tables.table import Table
from pgn_fairseq.limits import MAX_RECORD_CHARACTERS


def read(file: Input, selection: Selection) -> Table:
    def records() -> Iterator[Record]:
        if len(text := file.start(MAX_RECORD_CHARACTERS + 1)) > MAX_RECORD_CHARACTERS:
            raise too_long(str(file))
        lines = [*filter(None, map(str.strip, re.split("[\r\n]", text))), "@highlight"]
        end = lines.index("@highlight")
        highlights = [line for line in lines[end:] if line != "@highlight"]
        yield Record(str(file), {"article": "\n".join(lines[:end]), "highlights": "\n".join(highlights)})

    return read_records(file, "story", records, selection, ["article", "highlights"])
