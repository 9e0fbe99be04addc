"""Outputs matched with their references and sources, for scoring."""

import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pgn_fairseq.data.tables.reading import open_table
from pgn_fairseq.data.tables.selection import Field, Selection
from pgn_fairseq.data.tables.streams import Input
from pgn_fairseq.data.tables.table import Row, Table
from pgn_fairseq.errors import PgnError


class Wanted(NamedTuple):
    file: Input
    field: Field


class Scored(NamedTuple):
    outputs: list[list[str]]  # One list for each system.
    references: list[list[str]]  # One list for each example.
    sources: list[str] | None


class _Read(NamedTuple):
    table: Table
    rows: list[Row]


class _Reader:
    """Remembers which columns of each file are taken, so that none is guessed for a second purpose."""

    def __init__(self, settings: Selection) -> None:
        self._settings = settings
        self._taken: dict[Path, set[str]] = {}

    def read(self, file: Input, field: Field, is_probe: bool = False) -> _Read:
        """A probe tells the user nothing, and leaves its columns free for other purposes."""
        taken = self._taken.setdefault(Path(file.path).resolve(), set())
        selection = replace(self._settings, fields=(field,), taken=set(taken), settled=[], told=set())
        table = open_table(file, replace(selection, log=lambda _: None) if is_probe else selection)
        if not is_probe:
            taken.update(table.choice.names[0])
        return _Read(table, list(table.rows()))

    def sources_beside(self, references: _Read, sources: _Read | None, field: Field) -> _Read | None:
        """Return the sources that stand in the references' table, or None if it has none."""
        file = references.table.file
        if references.table.format == "text":
            return None
        if sources and sources.table.file.path == file.path:
            return sources
        if field.names and not sources:
            return self.read(file, field)
        with suppress(PgnError):
            return self.read(file, field._replace(names=()), is_probe=True)
        return None


def read_scored(
    outputs: Sequence[Wanted],
    references: Sequence[Wanted],
    source: Input | None,
    source_field: Field,
    settings: Selection,
) -> Scored:
    """`settings` says how to read. Without `source`, `source_field` names a field of the references."""
    reader = _Reader(settings)
    systems = [reader.read(*wanted) for wanted in outputs]
    first_system = systems[0]
    if not first_system.rows:
        raise PgnError(f"{outputs[0].file} is empty, so there is nothing to score.")
    sources = reader.read(source, source_field) if source else None
    columns = [reader.read(wanted.file.rereadable(), wanted.field) for wanted in references]
    if source_field.names and not source and all(column.table.format == "text" for column in columns):
        raise PgnError("--source-field needs --source, or references in a table.")
    for system in systems:
        _refuse_table_as_text(system, "--output-field")
    for column in columns:
        _refuse_table_as_text(column, "--reference-field, once for each column of references")
    _drop_blank_last_lines([*systems, *columns, sources] if sources else [*systems, *columns])

    examples: list[list[Row]] = [[] for _ in first_system.rows]
    for column in columns:
        groups = _match(first_system, column, reader.sources_beside(column, sources, source_field), settings)
        for rows, group in zip(examples, groups, strict=True):
            rows += [column.rows[index] for index in group if not column.rows[index].is_filler]
        if sources and len(sources.rows) == len(column.rows):
            sources = sources._replace(rows=[sources.rows[group[0]] for group in groups])
    if not all(examples):
        settings.log(f"left out {examples.count([]):,} row(s) that are empty or repeat the header")

    def texts(read: _Read) -> list[str]:
        groups = _match(first_system, read, None, settings)
        return [
            _composed(read.rows[group[0]].text) for group, rows in zip(groups, examples, strict=True) if rows
        ]

    alternatives = [_alternatives(rows) for rows in examples if rows]
    return Scored(list(map(texts, systems)), alternatives, texts(sources) if sources else None)


def _composed(text: str) -> str:
    """Normalize to NFC, so that an accent scores the same however it is stored."""
    return unicodedata.normalize("NFC", text)


def _alternatives(rows: list[Row]) -> list[str]:
    texts = list(dict.fromkeys(_composed(text) for row in rows for text in row.texts[0]))
    if not texts and (faulty := next((row for row in rows if row.fault), None)):
        raise PgnError(f"{faulty.place} has {faulty.fault}, and so no reference. Mend the cell.")
    return texts or [""]


def _drop_blank_last_lines(files: list[_Read]) -> None:
    """Drop a text file's blank lines past the end of the shortest file, since they misalign nothing."""
    shortest = min(len(file.rows) for file in files)
    for table, rows in files:
        surplus = (text for row in rows[shortest:] for text in row.texts[0])
        if table.format == "text" and not any(map(str.strip, surplus)):
            del rows[shortest:]


def _match(outputs: _Read, column: _Read, sources: _Read | None, settings: Selection) -> list[list[int]]:
    """For each output, list its reference rows: its matching row, then all rows of the same source."""
    examples = [index for index, row in enumerate(column.rows) if not row.is_filler]
    if sources and len(sources.rows) != len(column.rows):
        sources = None
    by_source: dict[str | int, list[int]] = {}
    for index in examples:
        source = sources.rows[index].text if sources else ""
        by_source.setdefault(source or index, []).append(index)  # A row without a source stands alone.
    groups = list(by_source.values())
    count = len(outputs.rows)
    if count in (len(column.rows), len(examples)):
        indices = range(count) if count == len(column.rows) else examples
        output_of = {index: output.text for index, output in zip(indices, outputs.rows, strict=True)}
        # A guessed source column could be a category, so it is trusted only if equal sources have equal
        # outputs.
        outputs_differ = any(len({output_of[index] for index in group}) > 1 for group in groups)
        if sources and sources.table.choice.is_guess and outputs_differ:
            return [[index] for index in indices]
        group_of = {index: group for group in groups for index in group}
        matched = [[index, *group_of.get(index, ())] for index in indices]
    elif count == len(groups):
        matched = groups
    else:
        of_sources = f" for {len(groups)} different sources" if len(groups) < len(examples) else ""
        raise PgnError(
            f"{outputs.table.file} has {count} texts but {column.table.file} has {len(column.rows)}"
            f"{of_sources}. They must match line for line; write a line break inside a text as ' <n> '."
        )
    if len(groups) < len(examples):
        settings.log(
            f"{column.table.file}: {len(examples):,} rows are the references of {len(groups):,} sources"
        )
    return matched


def _refuse_table_as_text(read: _Read, flag: str) -> None:
    """Refuse a table that was read as plain text because it came by a pipe or is named, say, .txt."""
    if read.table.format != "text" or not read.rows:
        return
    lines = [str(row.cells["source"]) for row in read.rows]
    has_tabs = len(lines) > 1 and all("\t" in line.strip() for line in lines)
    is_from_generate = all(line.startswith("{") and '"nbest"' in line for line in lines)  # With --json.
    if has_tabs or is_from_generate:
        raise PgnError(
            f"{read.table.file} has fields on every line, parted by tabs or as JSON. Choose with {flag}. "
            "If the tabs belong to the texts, replace them with spaces."
        )
