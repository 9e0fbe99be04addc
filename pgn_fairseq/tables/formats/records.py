"""Records with named fields, as JSON, Parquet, TMX and `tf.Example` hold them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from pgn_fairseq.errors import PgnError
from pgn_fairseq.spec.limits import MAX_HEADER_ROW
from pgn_fairseq.tables.fields import TARGET, Selection, canonical, stem
from pgn_fairseq.tables.streams import Input
from pgn_fairseq.tables.table import Choice, Row, Table

Record = tuple[str, dict[str, Any]]  # With its place.

CHAT_FIELDS = ("messages", "conversation", "conversations")
_SPEAKERS = {"user": "user", "human": "user", **dict.fromkeys(("assistant", "gpt", "model"), "assistant")}


def flatten(record: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The fields of a record. Those of an inner one get names such as `translation.de`."""
    for name, value in record.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{name}.")
        elif name in CHAT_FIELDS and is_chat(value):
            yield from _chat(value)
        else:
            yield prefix + name, value


def is_chat(value: object) -> bool:
    turns = value if isinstance(value, list) else []
    return bool(turns) and all(isinstance(turn, dict) and turn.keys() & {"role", "from"} for turn in turns)


def _chat(messages: list[dict[str, Any]]) -> Iterator[tuple[str, Any]]:
    """`assistant` is the closing answer, and `user` all turns before it, without the system's."""
    turns = []
    for message in messages:
        content = message.get("content", message.get("value"))
        if isinstance(content, list):
            content = [part.get("text") if isinstance(part, dict) else part for part in content]
        if speaker := _SPEAKERS.get(str(message.get("role", message.get("from"))).lower()):
            turns.append((speaker, content))
    answer = turns.pop()[1] if turns and turns[-1][0] == "assistant" else None
    yield "user", [content for _, content in turns]
    yield "assistant", [answer]


def read_records(
    file: Input,
    format: str,
    records: Callable[[], Iterator[Record]],
    selection: Selection,
    columns: Sequence[str] | None = None,
) -> Table:
    """A format that states its `columns` may leave a field out of a record. Others must have it in each."""
    numeric: set[int] = set()
    if is_strict := columns is None:
        # Several records, so that a first one which lacks a field gets the blame.
        head = [dict(flatten(record)) for _, record in islice(records(), MAX_HEADER_ROW)]
        if not head:
            return Table(file, format, Choice([[] for _ in selection.fields]), lambda: iter(()))
        columns = list(head[0])
        for fields in head[1:]:
            known = set(map(canonical, columns))
            columns += [name for name in fields if canonical(name) not in known]
        numeric = {n for n, name in enumerate(columns) if isinstance(head[0].get(name), int | float)}
    assert columns is not None
    choice = selection.choose(str(file), columns, "field", numeric)
    chosen = [[columns[index] for index in indices] for indices in choice.columns]
    # A later record may have more numbered alternatives than the first ones.
    stems = [
        {stem(name) for name in names} - {"", "output"}
        if field.role == TARGET and not choice.is_guess and (not field.names or len(names) > len(field.names))
        else set()
        for field, names in zip(selection.fields, chosen, strict=True)
    ]

    def rows() -> Iterator[Row]:
        layout, keys = None, []
        for number, (place, record) in enumerate(records(), 1):
            fields = dict(flatten(record))
            if list(fields) != layout:
                layout = list(fields)
                keys = [_keys(layout, names, own) for names, own in zip(chosen, stems, strict=True)]
            if is_strict and not all(keys):
                raise PgnError(
                    f'{place}: the record has no field "{chosen[keys.index([])][0]}". '
                    "Add it (null is an empty text) or remove the record."
                )
            values: list[Mapping[str, object]] = [
                {key: fields[key] for key in own} or {"": None} for own in keys
            ]
            yield selection.row(place, number, values, record)

    return Table(file, format, choice, rows)


def _keys(keys: list[str], names: list[str], stems: set[str]) -> list[str]:
    """How one record spells the chosen names."""
    spelling = {canonical(key): key for key in keys}
    found = [name if name in keys else spelling.get(canonical(name)) for name in names]
    return [key for key in [*found, *(key for key in keys if stem(key) in stems)] if key is not None]
