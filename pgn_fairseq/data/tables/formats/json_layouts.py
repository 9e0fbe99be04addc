"""JSON files that are one object with the rows inside: `{"data": [...]}`, and pandas' `to_json`."""

from itertools import chain
from typing import Any

from pgn_fairseq.data.tables.column_names import distinct
from pgn_fairseq.data.tables.formats.records import flatten, is_chat
from pgn_fairseq.data.tables.selection import Selection
from pgn_fairseq.data.tables.streams import Input
from pgn_fairseq.data.tables.table import JsonLayout
from pgn_fairseq.errors import PgnError

LINES_SUFFIXES = (".jsonl", ".ndjson")

Object = dict[str, Any]


def find_layout(file: Input, document: Object, selection: Selection) -> JsonLayout | None:
    """Work out how the object holds its rows. Return None if the object is itself one record."""
    if not document:
        return None
    if isinstance(document.get("columns"), list) and _is_list_of(list, document.get("data")):
        return _split(file, document)
    # In JSON Lines a single object is more likely a record, whose fields may be objects or lists too.
    is_lines = file.suffix in LINES_SUFFIXES
    values = list(document.values())
    if _is_list_of(dict, values):
        return _object_of_objects(document, selection, is_lines)
    if name := _name_of_records(document, selection):
        return _wrapped(document, name)
    if not is_lines and _is_list_of(list, values) and len(set(map(len, values))) == 1:
        return _list_for_each_column(document)
    return None


def _is_list_of(kind: type, value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, kind) for item in value)


def _names_fields(record: Object, selection: Selection) -> bool:
    return selection.is_named_in([name for name, _ in flatten(record, selection)])


def _object_of_objects(document: Object, selection: Selection, is_lines: bool) -> JsonLayout | None:
    inner_keys = list(dict.fromkeys(chain(*document.values())))
    if inner_keys and all(map(str.isdigit, inner_keys)):  # These are pandas' row numbers.
        return _object_for_each_column(document, inner_keys)
    if selection.is_named_in(list(document)) and not is_lines:
        return _object_for_each_column(document, inner_keys)
    if _names_fields(document, selection):
        return None
    if _names_fields(next(iter(document.values())), selection) or "".join(document).isdigit():
        return _object_for_each_row(document)
    if len(document) == 1 or is_lines:
        return None
    if len(document) >= len(inner_keys):  # A table usually has more rows than columns.
        return _object_for_each_row(document)
    return _object_for_each_column(document, inner_keys)


def _name_of_records(document: Object, selection: Selection) -> str | None:
    """The field that holds the list of all records."""
    names = [name for name, value in document.items() if value and _is_list_of(dict, value)]
    if "data" in names:
        names = ["data"]
    if len(names) != 1 or is_chat(document[names[0]]):
        return None
    if not _names_fields(document, selection):
        return names[0]
    # A wrapper may itself have a field `source`, which says where the records came from.
    holds_examples = not selection.reads_whole(names[0]) and _names_fields(document[names[0]][0], selection)
    return names[0] if holds_examples else None


def _wrapped(document: Object, name: str) -> JsonLayout:
    outer = {key: value for key, value in document.items() if key != name}
    # In pandas' `orient="table"`, a schema lists the columns, and only those are read back.
    schema = document.get("schema")
    has_schema = isinstance(schema, dict) and isinstance(schema.get("fields"), list)
    if has_schema:
        del outer["schema"]

    def rebuild(keys: list[Any], records: list[Object], new_names: list[str]) -> Object:
        rebuilt = document | {name: records}
        if has_schema:
            new_fields = [{"name": new_name, "type": "any"} for new_name in new_names]
            rebuilt["schema"] = document["schema"] | {"fields": document["schema"]["fields"] + new_fields}
        return rebuilt

    return JsonLayout(document[name], None, outer, rebuild)


def _split(file: Input, document: Object) -> JsonLayout:
    """pandas' `orient="split"`."""
    names = distinct(list(map(str, document["columns"])))
    rows = document["data"]
    index = document.get("index")
    for number, row in enumerate(rows, 1):
        if len(row) != len(names):
            raise PgnError(
                f"{file}, record {number} has {len(row)} value(s) for {len(names)} columns. "
                "Mend or remove the record."
            )
    row_keys = index if isinstance(index, list) and len(index) == len(rows) else None
    parts = ("columns", "data") if row_keys is None else ("columns", "data", "index")
    outer = {key: value for key, value in document.items() if key not in parts}

    def rebuild(keys: list[Any], records: list[Object], new_names: list[str]) -> Object:
        data = [list(record.values()) for record in records]
        rebuilt = document | {"columns": document["columns"] + new_names, "data": data}
        return rebuilt if row_keys is None else rebuilt | {"index": keys}

    return JsonLayout([dict(zip(names, row, strict=True)) for row in rows], row_keys, outer, rebuild)


def _object_for_each_row(document: Object) -> JsonLayout:
    """pandas' `orient="index"`."""

    def rebuild(keys: list[Any], records: list[Object], new_names: list[str]) -> Object:
        return dict(zip(keys, records, strict=True))

    return JsonLayout(list(document.values()), list(document), {}, rebuild)


def _object_for_each_column(document: Object, row_keys: list[str]) -> JsonLayout:
    """pandas' `orient="columns"`."""

    def rebuild(keys: list[Any], records: list[Object], new_names: list[str]) -> Object:
        rows = list(zip(keys, records, strict=True))
        return {name: {key: record[name] for key, record in rows} for name in [*document, *new_names]}

    records = [{name: column.get(key) for name, column in document.items()} for key in row_keys]
    return JsonLayout(records, row_keys, {}, rebuild)


def _list_for_each_column(document: Object) -> JsonLayout:
    def rebuild(keys: list[Any], records: list[Object], new_names: list[str]) -> Object:
        return {name: [record[name] for record in records] for name in [*document, *new_names]}

    records = [dict(zip(document, row, strict=True)) for row in zip(*document.values(), strict=True)]
    return JsonLayout(records, None, {}, rebuild)
