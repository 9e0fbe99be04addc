"""JSON and JSON Lines. The json module reads what fits the limit of a record, and ijson a longer list."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from pgn_fairseq.errors import PgnError
from pgn_fairseq.spec.limits import MAX_NESTING_DEPTH, MAX_RECORD_CHARACTERS
from pgn_fairseq.tables.cells import too_long
from pgn_fairseq.tables.fields import Selection
from pgn_fairseq.tables.formats.records import Record, flatten, is_chat, read_records
from pgn_fairseq.tables.streams import Input
from pgn_fairseq.tables.table import Table

_BLOCK = 2**16
_LINES_SUFFIXES = (".jsonl", ".ndjson")
_GAP = re.compile(r"[\s,\ufeff]*")  # Between values. Files that were joined keep their byte-order marks.
_NAN_VALUE = re.compile(r'(?<=[^\\\s:,\[{]":) ?NaN')  # Only a name's closing quote can stand so.
_TOO_DEEP = f"the record is nested past the limit of {MAX_NESTING_DEPTH} levels. Flatten it."


class _Number(float):
    """As a text, it stays as it was typed."""

    def __init__(self, typed: str) -> None:
        self._typed = typed

    def __str__(self) -> str:
        return self._typed


_DECODER = json.JSONDecoder(parse_float=_Number, strict=False)


def read(file: Input, selection: Selection) -> Table:
    def records() -> Iterator[Record]:
        header = None
        for number, (place, value) in enumerate(_values(file, selection)):
            if is_chat(value):
                yield place, {"messages": value}
            elif isinstance(value, dict):
                yield place, value
            elif not isinstance(value, list):
                yield place, {"1": value}
            elif number == 0 and not selection.no_header and selection.is_named_in(list(map(str, value))):
                header = list(map(str, value))
            else:
                yield place, dict(zip(chain(header or (), _numbers(header, value)), value, strict=False))

    return read_records(file, "json_values", records, selection)


def _numbers(header: list[str] | None, row: list[Any]) -> Iterator[str]:
    return map(str, range(len(header or ()) + 1, len(row) + 1))


def _values(file: Input, selection: Selection) -> Iterator[tuple[str, Any]]:
    """Each row of the table that the file holds, with its place."""
    values: Iterator[tuple[str, Any]]
    if _has_a_record_a_line(file):
        values = chain.from_iterable(_parse(file, line, n) for n, line in enumerate(file.lines(), 1))
    elif len(text := file.start(MAX_RECORD_CHARACTERS + 1)) > MAX_RECORD_CHARACTERS:
        yield from _long_list(file)
        return
    else:
        values = iter(whole := list(_parse(file, text, 1)))
        if len(whole) == 1 and (inner := _inner_rows(file, whole[0][1], selection)) is not None:
            values = ((f"{file}, record {number}", value) for number, value in enumerate(inner, 1))
    for place, value in values:
        # Lists of records that were written one after another.
        is_records = isinstance(value, list) and all(isinstance(item, dict) for item in value)
        yield from (
            (place, item) for item in (value if is_records and value and not is_chat(value) else [value])
        )


def _has_a_record_a_line(file: Input) -> bool:
    first, *others = [*islice(filter(str.strip, file.pieces(MAX_RECORD_CHARACTERS)), 2)] or [""]
    if file.suffix in _LINES_SUFFIXES and re.match(r'\s*(\[\s*){1,2}"', first):  # A row, not a list of rows.
        return True
    return bool(others and re.fullmatch(r"\s*(\{.*\}|\[.*\])[\s,]*", first))


def _parse(file: Input, text: str, line: int) -> Iterator[tuple[str, Any]]:
    """The values in a text that starts on `line`."""
    start = end = 0
    while (gap := _GAP.match(text, end)) and gap.end() < len(text):
        line += text.count("\n", start, gap.end())
        start, place = gap.end(), f"{file}, line {line}"
        try:
            value, end = _DECODER.raw_decode(text, start)
        except RecursionError:
            raise PgnError(f"{place}: {_TOO_DEEP}") from None
        except json.JSONDecodeError as error:
            line += text.rstrip().count("\n", start, error.pos)
            raise _broken(f"{file}, line {line}", error) from None
        except ValueError:
            raise PgnError(f"{place}: a number has thousands of digits. Put it in double quotes.") from None
        level = [value]
        for _ in range(MAX_NESTING_DEPTH + 1):
            nested = [item for item in level if isinstance(item, dict | list)]
            if not nested:
                break
            level = list(chain(*(item.values() if isinstance(item, dict) else item for item in nested)))
        else:
            raise PgnError(f"{place}: {_TOO_DEEP}")
        yield place, value


def _broken(place: str, error: json.JSONDecodeError) -> PgnError:
    if re.match(r"\(?'|(None|True|False|nan)\b", error.doc[error.pos : error.pos + 6]):
        return PgnError(
            f"{place}: this is a Python literal (single quotes, None or True), not JSON. "
            "Write each record with json.dumps, in place of str or print."
        )
    fault = error.msg.removesuffix(" at").removesuffix(" starting").lower()
    if not error.doc[error.pos :].strip():
        fault = "it ends before its list or record does"
    elif error.doc[error.pos] in "]}" and error.doc[: error.pos].rstrip().endswith(","):
        fault = "a comma follows the last item"
    return PgnError(f"{place}: this is not valid JSON ({fault}). Mend or remove the record.")


def _inner_rows(file: Input, whole: Any, selection: Selection) -> Iterable[Any] | None:
    """The rows of a file that is one value: a list, `{"data": [...]}`, or a layout of pandas' `to_json`."""
    if not isinstance(whole, dict) or not whole:
        return whole if isinstance(whole, list) and not is_chat(whole) else None
    parts, names, data = list(whole.values()), whole.get("columns"), whole.get("data")
    if isinstance(names, list) and isinstance(data, list) and all(isinstance(row, list) for row in data):
        return [dict(zip(map(str, names), row, strict=False)) for row in data]
    fields = dict(flatten(whole))
    if all(isinstance(part, dict) for part in parts):
        labels = list(dict.fromkeys(chain(*parts)))
        by_label = ({name: column.get(label) for name, column in whole.items()} for label in labels)
        if all(map(str.isdigit, labels)) or selection.is_named_in(list(whole)):  # An object for each column.
            return by_label
        if len(parts) > 1 and not selection.is_named_in(list(fields)):
            is_rows = len(parts) >= len(labels) or selection.is_named_in(labels) or "".join(whole).isdigit()
            return parts if is_rows else by_label
    lists = {name: value for name, value in fields.items() if isinstance(value, list) and value}
    of_records = {name: value for name, value in lists.items() if isinstance(value[0], dict)}
    if (len(of_records) == 1 or "data" in of_records) and not selection.is_named_in(list(fields)):
        return of_records.get("data") or of_records.popitem()[1]
    is_columns = len(lists) == len(fields) and len(set(map(len, lists.values()))) == 1
    if is_columns and file.suffix not in _LINES_SUFFIXES:
        return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
    return None


def _without_nan(pieces: Iterator[str]) -> Iterator[str]:
    """Python writes a missing value as NaN, which ijson rejects."""
    held = ""  # It could be the start of a match.
    for piece in pieces:
        text = _NAN_VALUE.sub("null", held + piece) if "NaN" in held + piece else held + piece
        held = text[-8:]
        yield text[:-8]
    yield held


def _long_list(file: Input) -> Iterator[tuple[str, Any]]:
    import ijson

    remedy = "Split it; if it holds all pairs, save them as a list or as JSON Lines."
    if not file.start(_BLOCK).lstrip().startswith("["):
        raise too_long(f"{file}: the first record", remedy)
    events = ijson.sendable_list()
    parser, item = ijson.basic_parse_coro(events), ijson.ObjectBuilder()
    number, depth, length = 1, 0, 0
    try:
        for piece in filter(None, _without_nan(file.pieces(_BLOCK))):
            if (length := length + len(piece)) > MAX_RECORD_CHARACTERS + _BLOCK:
                raise too_long(f"{file}, record {number}", remedy)
            parser.send(piece.encode())
            for event, value in events:
                outer, depth = depth, depth + event.startswith("start_") - event.startswith("end_")
                if depth > MAX_NESTING_DEPTH:
                    raise PgnError(f"{file}, record {number}: {_TOO_DEEP}")
                if outer and depth:
                    is_fraction = event == "number" and not isinstance(value, int)
                    item.event(event, _Number(str(value)) if is_fraction else value)
                if outer and depth == 1:
                    yield f"{file}, record {number}", item.value
                    number, length, item = number + 1, 0, ijson.ObjectBuilder()
            events.clear()
        parser.close()
    except (ijson.JSONError, ValueError) as error:
        fault = str(error).partition("\n")[0]
        raise PgnError(
            f"{file}, record {number} or soon after: this is not valid JSON ({fault}). "
            "Mend or remove the record."
        ) from None
