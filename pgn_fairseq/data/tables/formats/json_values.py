"""JSON and JSON Lines."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

from pgn_fairseq.data.tables.column_names import distinct
from pgn_fairseq.data.tables.formats.json_layouts import LINES_SUFFIXES, find_layout
from pgn_fairseq.data.tables.formats.records import Record, is_chat, read_records
from pgn_fairseq.data.tables.selection import Selection
from pgn_fairseq.data.tables.streams import Input, format_suffix, too_long
from pgn_fairseq.data.tables.table import JsonLayout, Table, TypedNumber, as_json
from pgn_fairseq.data.tables.writing import Extended, open_text
from pgn_fairseq.errors import PgnError
from pgn_fairseq.limits import MAX_NESTING_DEPTH, MAX_RECORD_CHARACTERS

_BLOCK = 2**16
_SPACE = re.compile(r"[\s\ufeff]*")  # Files that were joined keep their byte-order marks.
_PYTHON_LITERAL = re.compile(r"\(?'|(None|True|False|nan)\b")
_TOO_DEEP = f"the record is nested past the limit of {MAX_NESTING_DEPTH} levels. Flatten it."


def read(file: Input, selection: Selection) -> Table:
    layout = _layout(file, selection)
    records = partial(_records_in, file, layout) if layout else partial(_records, file, selection)
    return replace(read_records(file, "json_values", records, selection), json_layout=layout)


def _layout(file: Input, selection: Selection) -> JsonLayout | None:
    scanner = _Scanner(file, refuse_repeated_keys=selection.whole_rows)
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
    scanner = _Scanner(file, refuse_repeated_keys=selection.whole_rows)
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


def _items(file: Input, scanner: "_Scanner") -> Iterator[tuple[str, Any]]:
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
            raise _invalid_json(place, "it ends before its list or record does")
        if not scanner.skip(","):
            raise _invalid_json(place, "no comma follows it")
        if scanner.peek() == "]":
            raise _invalid_json(place, "a comma follows the last item")


class _RepeatedKey(Exception):
    """An object has a key twice, so one of its values would be lost."""


class _Scanner:
    """Feeds a file of any size to the json module, one value at a time."""

    def __init__(self, file: Input, refuse_repeated_keys: bool) -> None:
        hook = _with_distinct_keys if refuse_repeated_keys else None
        self._decoder = json.JSONDecoder(parse_float=TypedNumber, strict=False, object_pairs_hook=hook)
        self._pieces = file.pieces(_BLOCK)
        self._text = ""
        self._position = 0
        self.line = 1

    def peek(self) -> str:
        """Skip white space and give the next character, or "" at the end of the file."""
        while space := _SPACE.match(self._text, self._position):
            self._advance(space.end())
            if self._position < len(self._text) or not self._read_more(_BLOCK):
                break
        return self._text[self._position : self._position + 1]

    def skip(self, mark: str) -> bool:
        """Step over this character if it is the next."""
        if self.peek() != mark:
            return False
        self._position += 1
        return True

    def value(self, place: str) -> Any:
        self.peek()
        try:
            value, end = self._decode()
        except json.JSONDecodeError as error:
            reached = len(self._text) if error.msg.startswith("Unterminated string") else error.pos
            if reached - self._position > MAX_RECORD_CHARACTERS:
                raise _too_long(place) from None
            raise self._invalid(place, error) from None
        except RecursionError:
            raise PgnError(f"{place}: {_TOO_DEEP}") from None
        except _RepeatedKey as error:
            raise PgnError(f'{place}: an object has the key "{error}" twice. Rename one.') from None
        except ValueError:
            raise PgnError(f"{place}: a number has thousands of digits. Put it in double quotes.") from None
        if end - self._position > MAX_RECORD_CHARACTERS:
            raise _too_long(place)
        if _is_too_deep(value):
            raise PgnError(f"{place}: {_TOO_DEEP}")
        self._advance(end)
        return value

    def _decode(self) -> tuple[Any, int]:
        """Return the next value and where it ends."""
        if len(self._text) - self._position < _BLOCK:  # A number that is cut short would still be valid.
            self._read_more(2 * _BLOCK)
        try:
            return self._decoder.raw_decode(self._text, self._position)
        except json.JSONDecodeError:
            # The text may just stop within the value, so it is tried again with room for the longest record.
            self._read_more(MAX_RECORD_CHARACTERS + _BLOCK)
            return self._decoder.raw_decode(self._text, self._position)

    def _read_more(self, wanted: int) -> bool:
        """Add about that many characters to the unparsed text. Return False if the file has ended."""
        pieces = []
        while wanted > 0 and (piece := next(self._pieces, "")):
            pieces.append(piece)
            wanted -= len(piece)
        if pieces:
            self._text = "".join([self._text[self._position :], *pieces])
            self._position = 0
        return bool(pieces)

    def _advance(self, position: int) -> None:
        self.line += self._text.count("\n", self._position, position)
        self._position = position

    def _invalid(self, place: str, error: json.JSONDecodeError) -> PgnError:
        before = self._text[self._position : error.pos].rstrip()
        after = self._text[error.pos :].strip()
        if _PYTHON_LITERAL.match(after):
            return PgnError(
                f"{place}: this is a Python literal (single quotes, None or True), not JSON. "
                "Write each record with json.dumps, in place of str or print."
            )
        fault = error.msg.removesuffix(" at").removesuffix(" starting").lower()
        if not after:
            fault = "it ends before its list or record does"
        elif after[0] in "]}" and before.endswith(","):
            fault = "a comma follows the last item"
        if after and (lines_down := self._text.count("\n", self._position, error.pos)):
            fault += f", on line {self.line + lines_down}"
        return _invalid_json(place, fault)


def _invalid_json(place: str, fault: str) -> PgnError:
    return PgnError(f"{place}: this is not valid JSON ({fault}). Mend or remove the record.")


def _too_long(place: str) -> PgnError:
    remedy = "Split it; if it holds all pairs, save them as a list or as JSON Lines."
    return too_long(f"{place}: the record", remedy)


def _with_distinct_keys(items: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(items)
    if len(fields) < len(items):
        raise _RepeatedKey(Counter(key for key, _ in items).most_common(1)[0][0])
    return fields


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_NESTING_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return False
        level = []
        for container in containers:
            level += container.values() if isinstance(container, dict) else container
    return True


def write(path: Path, name: str, extended: Extended) -> None:
    """Write JSON Lines, a list with a record on each line, or the layout that a JSON input had."""
    with open_text(path, name) as stream:
        if format_suffix(name) != ".json":
            stream.writelines(f"{record}\n" for record in _written_records(extended))
        elif extended.table.json_layout:
            stream.write(as_json(_in_layout(extended, extended.table.json_layout)) + "\n")
        else:
            stream.write("[\n")
            for number, record in enumerate(_written_records(extended), 1):
                stream.write(f"{record},\n" if number < extended.length else f"{record}\n")
            stream.write("]\n")


def _written_records(extended: Extended) -> Iterator[str]:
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
