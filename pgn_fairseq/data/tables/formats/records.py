"""Records with named fields, as JSON, Parquet, TMX and `tf.Example` hold them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from pgn_fairseq.data.tables.column_names import TARGET, canonical, stem
from pgn_fairseq.data.tables.selection import Field, Selection
from pgn_fairseq.data.tables.streams import Input
from pgn_fairseq.data.tables.table import Choice, Row, Table
from pgn_fairseq.errors import PgnError
from pgn_fairseq.limits import MAX_HEADER_ROW

CHAT_FIELDS = ("messages", "conversation", "conversations")
_SPEAKERS = {"user": "user", "human": "user", **dict.fromkeys(("assistant", "gpt", "model"), "assistant")}


class Record(NamedTuple):
    place: str
    fields: Mapping[str, Any]  # What the texts are read from.
    cells: Mapping[str, Any] | None = None  # What is written out again, if that differs from `fields`.


class WholeObject(dict[str, Any]):
    """An object whose keys are data, and not the names of inner fields."""


def flatten(fields: Mapping[str, Any], selection: Selection, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the fields that can be chosen. An inner object's fields get names like `translation.de`."""
    for name, value in fields.items():
        if isinstance(value, dict) and not isinstance(value, WholeObject):
            if selection.reads_whole(prefix + name):
                yield prefix + name, value
            if selection.reads_inside(prefix + name):
                yield from flatten(value, selection, f"{prefix}{name}.")
        elif name in CHAT_FIELDS and is_chat(value):
            yield from _chat(value)
        else:
            yield prefix + name, value


def is_chat(value: object) -> bool:
    if not isinstance(value, list) or not all(isinstance(turn, dict) for turn in value):
        return False
    # An e-mail has a `from` too, so the key alone does not make a turn.
    return any(_speaker(turn) in (*_SPEAKERS, "system", "developer") for turn in value)


def _speaker(turn: dict[str, Any]) -> str:
    return str(turn.get("role", turn.get("from"))).lower()


def _chat(messages: list[dict[str, Any]]) -> Iterator[tuple[str, Any]]:
    """Yield the closing answer as `assistant`, and all earlier turns except the system's as `user`."""
    turns = []
    for message in messages:
        content = message.get("content", message.get("value"))
        if isinstance(content, list):
            content = [part.get("text") if isinstance(part, dict) else part for part in content]
        if speaker := _SPEAKERS.get(_speaker(message)):
            turns.append((speaker, content))
    answer = turns.pop()[1] if turns and turns[-1][0] == "assistant" else None
    yield "user", [content for _, content in turns]
    yield "assistant", [answer]


def _first_values(records: Iterable[Record], selection: Selection) -> dict[str, object]:
    """Return the first value of each field that the first records have, under its first spelling."""
    values: dict[str, object] = {}
    for record in islice(records, MAX_HEADER_ROW):
        earlier = set(map(canonical, values))  # Two spellings within one record are two fields.
        for name, value in flatten(record.fields, selection):
            if canonical(name) not in earlier:
                values.setdefault(name, value)
    return values


def read_records(
    file: Input,
    format: str,
    records: Callable[[], Iterator[Record]],
    selection: Selection,
    columns: Sequence[str] | None = None,
) -> Table:
    """If the format states its `columns`, a record may lack a chosen field. Otherwise that is an error."""
    must_have_fields = columns is None
    numeric: set[int] = set()
    if columns is None:
        # The columns come from several records, so that if the first lacks a field, the error names it.
        head = _first_values(records(), selection)
        if not head and next(records(), None) is None:
            return Table(file, format, Choice.empty(len(selection.fields)), lambda: iter(()))
        columns = list(head)
        numeric = {index for index, value in enumerate(head.values()) if isinstance(value, int | float)}
    choice = selection.choose(str(file), columns, "field", numeric)
    chosen = [[columns[index] for index in indices] for indices in choice.columns]

    def keys_in(place: str, keys: list[str], field: Field, names: list[str]) -> list[str]:
        """How one record spells the names that were chosen for a field."""
        spelling = {canonical(key): key for key in keys}
        record_keys = [name if name in keys else spelling.get(canonical(name), name) for name in names]
        lacking = [key for key in record_keys if key not in keys]
        if field.role == TARGET:
            if not choice.is_guess and len(names) > len(field.names):
                # A later record may have more numbered alternatives than the first ones.
                stems = set(map(stem, names)) - {"", "output"}
                record_keys += [key for key in keys if stem(key) in stems and key not in record_keys]
            if any(key in keys for key in record_keys):  # One alternative is enough.
                return record_keys
        if lacking and must_have_fields:
            raise PgnError(
                f'{place}: the record has no field "{lacking[0]}". '
                "Add it (null is an empty text) or remove the record."
            )
        return record_keys

    def rows() -> Iterator[Row]:
        last_keys, keys_of_fields = None, []
        for number, record in enumerate(records(), 1):
            values = dict(flatten(record.fields, selection))
            if list(values) != last_keys:
                last_keys = list(values)
                keys_of_fields = [
                    keys_in(record.place, last_keys, field, names)
                    for field, names in zip(selection.fields, chosen, strict=True)
                ]
            chosen_cells = [[(key, values.get(key)) for key in keys] for keys in keys_of_fields]
            cells = record.fields if record.cells is None else record.cells
            yield selection.row(record.place, number, chosen_cells, cells)

    return Table(file, format, choice, rows)
