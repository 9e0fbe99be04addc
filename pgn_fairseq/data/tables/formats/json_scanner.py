"""Feeds a file of any size to the json module, one value at a time."""

import json
import re
from collections import Counter
from typing import Any

from pgn_fairseq.data.tables.cells import TypedNumber, too_long
from pgn_fairseq.data.tables.streams import Input
from pgn_fairseq.errors import PgnError
from pgn_fairseq.limits import MAX_NESTING_DEPTH, MAX_RECORD_CHARACTERS

_BLOCK = 2**16
_SPACE = re.compile(r"[\s\ufeff]*")  # Files that were joined keep their byte-order marks.
_PYTHON_LITERAL = re.compile(r"\(?'|(None|True|False|nan)\b")
_TOO_DEEP = f"the record is nested past the limit of {MAX_NESTING_DEPTH} levels. Flatten it."


class _RepeatedKey(Exception):
    """An object has a key twice, so one of its values would be lost."""


class Scanner:
    def __init__(self, file: Input, refuse_repeated_keys: bool = False) -> None:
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
        return invalid_json(place, fault)


def invalid_json(place: str, fault: str) -> PgnError:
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
