"""JSON and JSON Lines."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, count, islice
from typing import Any

from pgn_fairseq.data.tables.column_names import distinct
from pgn_fairseq.data.tables.formats.json_layouts import LINES_SUFFIXES, find_layout
from pgn_fairseq.data.tables.formats.json_scanner import Scanner, invalid_json
from pgn_fairseq.data.tables.formats.records import Record, is_chat, read_records
from pgn_fairseq.data.tables.selection import Selection
from pgn_fairseq.data.tables.streams import Input
from pgn_fairseq.data.tables.table import JsonLayout, Table
from pgn_fairseq.limits import MAX_RECORD_CHARACTERS


def read(file: Input, selection: Selection) -> Table:
    layout = _layout(file, selection)
    records = partial(_records_in, file, layout) if layout else partial(_records, file, selection)
    return replace(read_records(file, "json_values", records, selection), json_layout=layout)


def _scanner(file: Input, selection: Selection) -> Scanner:
    return Scanner(file, refuse_repeated_keys=selection.whole_rows)


def _layout(file: Input, selection: Selection) -> JsonLayout | None:
    scanner = _scanner(file, selection)
    if scanner.peek() != "{":
        return None
    document = scanner.value(f"{file}, line {scanner.line}")
    is_whole_file = not scanner.peek()
    return find_layout(file, document, selection) if is_whole_file else None


def _records_in(file: Input, layout: JsonLayout) -> Iterator[Record]:
    """The row's key and the outer fields become cells of each row, so any output format can keep them."""
    field_names = list(dict.fromkeys(chain(*layout.records)))
    *outer_names, key_name = distinct([*field_names, *layout.outer, "index"])[len(field_names) :]
    outer = dict(zip(outer_names, layout.outer.values(), strict=True))
    for index, fields in enumerate(layout.records):
        key = {} if layout.keys is None else {key_name: layout.keys[index]}
        yield Record(f"{file}, record {index + 1}", fields, key | fields | outer)


def _records(file: Input, selection: Selection) -> Iterator[Record]:
    """Yield each row as a record. A list's items are named by the header, or else by their numbers."""
    header: list[str] = []
    for index, (place, value) in enumerate(_rows(file, selection)):
        if isinstance(value, dict):
            yield Record(place, value)
        elif is_chat(value):
            yield Record(place, {"messages": value})
        elif not isinstance(value, list):
            yield Record(place, {"1": value})
        elif index == 0 and not selection.no_header and selection.is_named_in(list(map(str, value))):
            header = list(map(str, value))
        else:
            names = distinct(header + [""] * (len(value) - len(header)))
            yield Record(place, dict(zip(names, value, strict=False)))


def _rows(file: Input, selection: Selection) -> Iterator[tuple[str, Any]]:
    """Each value that is a row of the table, with its place."""
    scanner = _scanner(file, selection)
    is_list_of_rows = scanner.peek() == "[" and not _has_a_list_on_each_line(file)
    while scanner.peek():
        if is_list_of_rows and scanner.skip("["):
            yield from _items(file, scanner)
        else:
            place = f"{file}, line {scanner.line}"
            value = scanner.value(place)
            if _is_list_of_records(value):
                yield from ((place, record) for record in value)
            else:
                yield place, value
        scanner.skip(",")


def _is_list_of_records(value: object) -> bool:
    if not isinstance(value, list) or not value or is_chat(value):
        return False
    return all(isinstance(item, dict) for item in value)


def _has_a_list_on_each_line(file: Input) -> bool:
    """Whether the list that opens the file is the first line of JSON Lines, and not the whole table."""
    lines = list(islice(filter(str.strip, file.pieces(MAX_RECORD_CHARACTERS)), 2))
    # A single line is one row if the file's name says so, unless it is a list of records.
    starts_as_a_row = re.match(r'\s*\[\s*(\[?\s*"|\{\s*"(role|from)")', lines[0])
    if len(lines) == 1 and not (file.suffix in LINES_SUFFIXES and starts_as_a_row):
        return False
    try:
        json.JSONDecoder(strict=False).raw_decode(lines[0].strip())
    except (ValueError, RecursionError):
        return False
    return True


def _items(file: Input, scanner: Scanner) -> Iterator[tuple[str, Any]]:
    """Yield one by one the items of the list whose `[` was just read, as the list may not fit in memory."""
    if scanner.skip("]"):
        return
    for number in count(1):
        scanner.peek()
        place = f"{file}, record {number} (line {scanner.line})"
        yield place, scanner.value(place)
        if scanner.skip("]"):
            return
        if not scanner.peek():
            raise invalid_json(place, "it ends before its list or record does")
        if not scanner.skip(","):
            raise invalid_json(place, "no comma follows it")
        if scanner.peek() == "]":
            raise invalid_json(place, "a comma follows the last item")
