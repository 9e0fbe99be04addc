"""Outputs matched with their references and sources, for scoring."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pgn_fairseq.errors import PgnError
from pgn_fairseq.tables.fields import SOURCE, Field, Selection
from pgn_fairseq.tables.reading import open_table
from pgn_fairseq.tables.streams import Input
from pgn_fairseq.tables.table import Row, Table


class Wanted(NamedTuple):
    file: Input
    field: Field


class Scored(NamedTuple):
    outputs: list[list[str]]  # Of each system.
    references: list[list[str]]  # Of each example.
    sources: list[str] | None


class _Read(NamedTuple):
    table: Table
    rows: list[Row]


def read_scored(
    outputs: Sequence[Wanted],
    references: Sequence[Wanted],
    source: Input | None,
    source_field: Field,
    how: Selection,
) -> Scored:
    """`how` holds the settings of reading. `source_field` also names the references' own sources."""
    used: dict[Path, set[int]] = {}  # No column is guessed for two purposes.

    def read(file: Input, field: Field, is_aside: bool = False) -> _Read:
        taken = used.setdefault(Path(file.path).resolve(), set())
        selection = replace(how, fields=(field,), taken=set(taken), settled=[], told=set())
        table = open_table(file, replace(selection, tell=lambda _: None) if is_aside else selection)
        taken.update(() if is_aside else table.choice.columns[0])
        return _Read(table, list(table.rows()))

    systems = [read(*wanted) for wanted in outputs]
    if not systems[0].rows:
        raise PgnError(f"{outputs[0].file} is empty, so there is nothing to score.")
    sources = read(source, source_field) if source else None
    columns = [read(wanted.file.rereadable(), wanted.field) for wanted in references]
    for own in [*systems, *columns]:
        _refuse_table_as_text(own, is_reference=any(own is column for column in columns))

    def own_sources(column: _Read) -> _Read | None:
        file = column.table.file
        if sources and sources.table.file.path == file.path:
            return sources
        if column.table.format != "text" and source_field.names and not source:
            return read(file, source_field)
        with suppress(PgnError):  # A table of references need not have them.
            if column.table.format != "text":
                return read(file, Field(SOURCE, (), source_field.flag), is_aside=True)
        return None

    if source_field.names and not source and all(column.table.format == "text" for column in columns):
        raise PgnError("--source-field needs --source, or references in a table.")
    first = systems[0]
    matched = []
    for column in columns:
        groups = _match(first, column, own_sources(column), how)
        matched.append(groups)
        if sources and len(sources.rows) == len(column.rows) != len(first.rows):
            by_number = {row.number: index for index, row in enumerate(column.rows)}
            sources = sources._replace(rows=[sources.rows[by_number[group[0].number]] for group in groups])
    # An empty row, or a header that is repeated, is no example, whatever was written for it.
    kept = [
        index for index, own in enumerate(zip(*matched, strict=True)) if not all(g[0].is_filler for g in own)
    ]
    if len(kept) < len(first.rows):
        how.tell(f"left out {len(first.rows) - len(kept):,} row(s) that are empty or repeat the header")
    alternatives = [
        [row for groups in matched for row in groups[index] if not row.is_filler] for index in kept
    ]
    for rows in alternatives:
        if (faulty := next((row for row in rows if row.fault), None)) and not any(
            row.texts[0] for row in rows
        ):
            raise PgnError(f"{faulty.place} has {faulty.fault}, and so no reference. Mend the cell.")

    def texts(own: _Read) -> list[str]:
        groups = _match(first, own, None, how)
        return [groups[index][0].text for index in kept]

    return Scored(
        list(map(texts, systems)),
        [list(dict.fromkeys(text for row in rows for text in row.texts[0])) or [""] for rows in alternatives],
        texts(sources) if sources else None,
    )


def _match(outputs: _Read, column: _Read, sources: _Read | None, how: Selection) -> list[list[Row]]:
    """For each output, its own row and then the other rows of the same source."""
    examples = [row for row in column.rows if not row.is_filler]
    source_of = {row.place: row.text for row in sources.rows} if sources else {}
    by_source: dict[object, list[Row]] = {}
    for row in examples:
        by_source.setdefault(source_of.get(row.place) or (row.place,), []).append(row)
    count, groups = len(outputs.rows), list(by_source.values())
    if count in (len(column.rows), len(examples)):
        rows = column.rows if count == len(column.rows) else examples
        output_of = {row.place: output.text for row, output in zip(rows, outputs.rows, strict=True)}
        # A column that is guessed to be the source could be a category. Equal outputs bear the guess out.
        is_source = sources is not None and (
            not sources.table.choice.is_guess
            or all(len({output_of[r.place] for r in own}) == 1 for own in groups)
        )
        group_of = {row.place: own for own in groups for row in own} if is_source else {}
        matched = [[row, *group_of.get(row.place, ())] for row in rows]
    elif count == len(groups):
        is_source, matched = True, groups
    else:
        of_sources = f" for {len(groups)} different sources" if len(groups) < len(examples) else ""
        raise PgnError(
            f"{outputs.table.file} has {count} texts but {column.table.file} has {len(column.rows)}"
            f"{of_sources}. They must match line for line; write a line break inside a text as ' <n> '."
        )
    if is_source and len(groups) < len(examples):
        how.tell(f"{column.table.file}: {len(examples):,} rows are the references of {len(groups):,} sources")
    return matched


def _refuse_table_as_text(own: _Read, is_reference: bool) -> None:
    """A name such as .txt, or a pipe, does not show that the lines have fields."""
    if own.table.format != "text" or not own.rows:
        return
    lines = [str(row.cells["source"]) for row in own.rows]
    has_fields = len(lines) > 1 and {line.strip().count("\t") > 0 for line in lines} == {True}
    with suppress(ValueError, RecursionError):
        has_fields = has_fields or all(
            isinstance(json.loads(line), dict) and '"nbest"' in line for line in lines
        )
    if has_fields:
        flag = "--reference-field, once for each column of references" if is_reference else "--output-field"
        raise PgnError(
            f"{own.table.file} has fields on every line, parted by tabs or as JSON. Choose with {flag}."
        )
