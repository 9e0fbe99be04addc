"""JSON arrays and JSON Lines, one record at a time."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from pgn_fairseq.corpus.fields import Selection, canonical
from pgn_fairseq.corpus.records import Record, flatten, too_long
from pgn_fairseq.corpus.streams import Input
from pgn_fairseq.errors import PgnError
from pgn_fairseq.spec.limits import MAX_HEADER_ROW, MAX_NESTING_DEPTH, MAX_RECORD_CHARACTERS

_BLOCK = 2**16
_LINES_SUFFIXES = (".jsonl", ".ndjson")
_NOT_SPACE = re.compile(r"\S")
# Numbers stay as they were typed. NaN is how pandas and Python write a missing value.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False)


class _Scanner:
    """A window on the file, from which the json module takes one value after another."""

    def __init__(self, file: Input) -> None:
        self._file = file
        self._pieces = file.pieces(_BLOCK)
        self._window, self._at, self._line = "", 0, 1

    @property
    def place(self) -> str:
        return f"{self._file}, line {self._line}"

    def peek(self) -> str:
        """The next character that is not a space, or nothing at the end of the file."""
        while not (found := _NOT_SPACE.search(self._window, self._at)):
            self._move_to(len(self._window))
            if not self._extend():
                return ""
        self._move_to(found.start())
        return found[0]

    def skip(self, character: str) -> bool:
        if found := self.peek() == character:
            self._at += 1
        return found

    def value(self) -> tuple[str, Any]:
        self.peek()
        place = self.place
        while True:
            try:
                value, end = _DECODER.raw_decode(self._window, self._at)
            except RecursionError:
                raise _too_deep(place) from None
            except json.JSONDecodeError as error:
                # Only a fault at the window's edge, or an open string, may be mended by reading on.
                cut = error.msg.startswith("Unterminated") or len(self._window) - error.pos < 20
                if cut and len(self._window) - self._at > MAX_RECORD_CHARACTERS + 20:
                    raise _too_long(place) from None
                fault = error.msg.removesuffix(" at").removesuffix(" starting").lower()
                line = self._line + self._window.count("\n", self._at, error.pos)
                if not (cut and self._extend()):
                    raise self.broken(fault + (f" on line {line}" if line != self._line else "")) from None
                continue
            if end - self._at > MAX_RECORD_CHARACTERS:
                raise _too_long(place)
            if len(self._window) - end > 2 or not self._extend():  # A number may go on past the edge.
                self._move_to(end)
                _check_depth(value, place)
                return place, value

    def broken(self, fault: str) -> PgnError:
        return PgnError(f"{self.place}: this is not valid JSON ({fault}). Mend or remove the record.")

    def _move_to(self, position: int) -> None:
        self._line += self._window.count("\n", self._at, position)
        self._at = position

    def _extend(self) -> bool:
        """Double the unread part, so that a long record is parsed only a few times."""
        wanted, pieces = max(_BLOCK, len(self._window) - self._at), []
        while wanted > 0 and (piece := next(self._pieces, "")):
            pieces.append(piece)
            wanted -= len(piece)
        if pieces:
            self._window, self._at = self._window[self._at :] + "".join(pieces), 0
        return bool(pieces)


def _too_long(place: str) -> PgnError:
    return too_long(
        f"{place}: the record", "Split it; if it holds all pairs, save them as an array or as JSON Lines."
    )


def _too_deep(place: str) -> PgnError:
    return PgnError(
        f"{place}: the record is nested past the limit of {MAX_NESTING_DEPTH} levels. Flatten it."
    )


def _check_depth(value: object, place: str) -> None:
    level = [value]
    for _ in range(MAX_NESTING_DEPTH + 1):
        nested = [
            item.values() if isinstance(item, dict) else item
            for item in level
            if isinstance(item, dict | list)
        ]
        if not nested:
            return
        level = list(chain.from_iterable(nested))
    raise _too_deep(place)


def _array_items(scanner: _Scanner) -> Iterator[tuple[str, Any]]:
    while not scanner.skip("]"):
        if not scanner.peek():
            raise PgnError(f"{scanner.place}: the file ends before its list does. Copy or write it again.")
        yield scanner.value()
        if not scanner.skip(",") and scanner.peek() not in ("]", ""):
            raise scanner.broken("a comma is missing before it")


def _lines_are_rows(file: Input) -> bool:
    """Whether the file goes `["source", "target"]` on each line, and is not one list of all records."""
    scanner = _Scanner(file)
    if not scanner.skip("[") or scanner.peek() in ("{", "["):
        return False
    for _ in _array_items(scanner):
        pass
    return bool(scanner.peek()) or file.suffix in _LINES_SUFFIXES


def _values(file: Input) -> Iterator[tuple[str, Any]]:
    rows = _lines_are_rows(file)
    scanner = _Scanner(file)
    while scanner.peek():
        if not rows and scanner.skip("["):
            yield from _array_items(scanner)
        else:
            yield scanner.value()
        scanner.skip(",")


def _fields(value: object) -> dict[str, Any]:
    if isinstance(value, dict):
        return dict(flatten(value))
    if isinstance(value, list):
        return {str(number): item for number, item in enumerate(value, 1)}
    return {"1": value}


def _inner_records(whole: dict[str, Any], selection: Selection) -> list[Any]:
    """The records of a file that is one object: `{"data": [{...}, ...]}`, or a list for each column."""
    lists = [value for value in whole.values() if isinstance(value, list) and value]
    of_records = [value for value in lists if isinstance(value[0], dict)]
    if len(of_records) == 1 and not selection.by_name(list(whole)):
        return of_records[0]
    if len(lists) == len(whole) and len(set(map(len, lists))) == 1:
        return [dict(zip(whole, row, strict=True)) for row in zip(*lists, strict=True)]
    return []


def read(file: Input, selection: Selection) -> Iterator[Record]:
    values = _values(file)
    head = list(islice(values, MAX_HEADER_ROW))
    if len(head) == 1 and file.suffix not in _LINES_SUFFIXES and _Scanner(file).peek() == "{":
        inner = _inner_records(_fields(head[0][1]), selection)
        head = [(f"{file}, record {number}", value) for number, value in enumerate(inner, 1)] or head
    if not head:
        return
    columns = list(_fields(head[0][1]))
    for _, value in head[1:MAX_HEADER_ROW]:  # So that a first record which lacks a field gets the blame.
        known = set(map(canonical, columns))
        columns += [name for name in _fields(value) if canonical(name) not in known]
    names = [columns[index] for index in selection.choose(str(file), columns, "field")]
    for place, value in chain(head, values):
        fields = _fields(value)
        yield Record(place, [_look_up(fields, name, place) for name in names])


def _look_up(fields: dict[str, Any], name: str, place: str) -> Any:
    if name in fields:
        return fields[name]
    for key, value in fields.items():
        if canonical(key) == canonical(name):
            return value
    raise PgnError(
        f'{place}: the record has no field "{name}". Add it (null is an empty text) or remove the record.'
    )
