"""From the paths on the command line to sources with their targets."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from pathlib import Path
from typing import NamedTuple

from pgn_fairseq.data.tables.formats import FORMATS, refuse_unread_format
from pgn_fairseq.data.tables.reading import entries, open_table, tables_in
from pgn_fairseq.data.tables.selection import Selection, join_source
from pgn_fairseq.data.tables.streams import STDIN, Input, format_suffix
from pgn_fairseq.data.tables.table import Row, Table
from pgn_fairseq.errors import PgnError

SPLITS = ("train", "valid", "test")
_SPLIT_WORD = re.compile(
    r"(?:(?P<train>train(?:ing)?)|(?P<valid>e?val(?:idation|id|uation)?|dev(?:elopment|el)?)|(?P<test>test(?:ing)?))"
    r"(?:data)?(?:set|split)?"
)


def entries_by_split(folder: Path) -> dict[str, list[Path]]:
    """Group the entries named for a split, such as train.csv, val_000.bin, Pets-TestSet.csv or test/."""
    mentions: dict[Path, list[tuple[str, str, bool]]] = {}
    siblings = defaultdict(set)  # Maps the rest of a name to the splits that occur with that rest.
    for entry in entries(folder):
        name = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", entry.name).lower()
        if format_suffix(name) == ".story":  # A story's name tells no split: it may be about a train.
            continue
        for word in _SPLIT_WORD.finditer(name):
            split = str(word.lastgroup)
            before, after = name[: word.start()], name[word.end() :]
            rest = f"{before}/{after}"
            is_whole_word = not re.search("[a-z]", before[-1:] + after[:1])
            mentions.setdefault(entry, []).append((split, rest, is_whole_word))
            siblings[rest].add(split)
    by_split = defaultdict(list)
    for entry, words in mentions.items():
        splits = {split for split, rest, _ in words if len(siblings[rest]) > 1}
        splits = splits or {split for split, _, is_whole_word in words if is_whole_word}
        if len(splits) > 1:
            raise PgnError(
                f"{entry} could be for {' or '.join(sorted(splits))}. "
                "Name each split's files with --train, --valid and --test."
            )
        for split in splits:
            by_split[split].append(entry)
    return dict(by_split)


class Pair(NamedTuple):
    place: str
    source: str
    targets: list[str]  # The alternative targets. The list is empty if the target is.
    fault: str | None = None  # Why a side has no text.


def find_inputs(
    paths: Mapping[str, Sequence[str]], selection: Selection, encoding: str
) -> dict[str, list[Input]]:
    """Find each split's files. A training folder also supplies any split in it that `paths` lacks."""
    if sum(list(names).count(STDIN) for names in paths.values()) > 1:
        raise PgnError("standard input can stand for one file only. Name the other files.")
    names_by_split: dict[str, list[str]] = {split: [] for split in paths}
    for split, names in paths.items():
        for name in names:
            if not Input(name).is_folder:
                names_by_split[split].append(name)
                continue
            for held_split, files in _splits_in(Path(name), split, selection).items():
                if held_split == split or (split == "train" and held_split not in paths):
                    names_by_split.setdefault(held_split, []).extend(_usable(name, files, selection))
    inputs = {split: [Input(name, encoding) for name in names] for split, names in names_by_split.items()}
    for file in chain.from_iterable(inputs.values()):
        if file.path != STDIN:
            Path(file.path).stat()  # Report a mistyped name now, before the earlier files are read.
        refuse_unread_format(file)
    return {split: inputs[split] for split in SPLITS if split in inputs}


def _splits_in(folder: Path, split: str, selection: Selection) -> dict[str, list[str]]:
    if not (named := entries_by_split(folder)):
        return {split: tables_in(folder)}
    if split not in named:
        raise PgnError(f"{folder} holds files for {' and '.join(named)}, but none for {split}. Name them.")
    others = sorted(set(entries(folder)).difference(*named.values()))
    if left_out := [entry.name for entry in others if Input(str(entry)).suffix in FORMATS]:
        selection.log(f"{folder}: not read, since their names tell no split: {', '.join(left_out[:10])}")
    files: dict[str, list[str]] = {name: [] for name in named}
    for name, paths in named.items():
        for entry in paths:
            files[name] += tables_in(entry) if entry.is_dir() else [str(entry)]
    return files


def _usable(folder: str, names: list[str], selection: Selection) -> list[str]:
    """Keep the tables. If there are none, keep the parallel files whose endings (de, en) the fields name."""
    if tables := [name for name in names if Input(name).suffix in FORMATS]:
        return tables
    endings = [Input(name).suffix.removeprefix(".") for name in names]
    choice = selection.find(endings) if selection.is_named_in(endings) else None
    if choice is None or len(set(endings)) < len(endings):
        raise PgnError(
            f"{folder} holds {', '.join(Path(name).name for name in names)}. Give the endings of "
            f"the source and target files as {selection.flags}, or name the two files."
        )
    return [names[index] for index in chain(*choice.columns)]


def are_parallel(files: Sequence[Input]) -> bool:
    return len(files) >= 2 and not any(file.suffix in FORMATS for file in files)


def read_pairs(files: Sequence[Input], selection: Selection) -> Iterator[Pair]:
    """The pairs of parallel text files, or of any number of tables, one after another."""
    if are_parallel(files):
        yield from _read_parallel(*_sources_and_targets(files, selection), selection)
        return
    if len(files) > 1 and not all(file.suffix in FORMATS for file in files):
        raise _not_together(files)
    selection.told.clear()
    if len(files) > 1:
        more = ", ..." if len(files) > 5 else ""
        selection.log(f"{len(files):,} files: {', '.join(map(str, files[:5]))}{more}")
    for file in files:
        is_first_table = not selection.settled
        table = open_table(file, selection)
        if is_first_table and table.choice.unused:
            _tell_unused_columns(table, selection)
        for row in table.rows():
            if not row.is_filler:
                yield Pair(row.place, row.text, row.texts[1], row.fault)


def _not_together(files: Sequence[Input]) -> PgnError:
    return PgnError(
        f"{', '.join(map(str, files[:10]))} cannot be read together. Give only tables, or text files: "
        "the sources, then the targets, or then references with names such as dev.ref0 and dev.ref1."
    )


def _tell_unused_columns(table: Table, selection: Selection) -> None:
    """Mention unused columns, since a task or context may tell two rows with one source apart."""
    unused = table.choice.unused
    listed = ", ".join(f'"{name}"' for name in unused[:10]) + (", ..." if len(unused) > 10 else "")
    flag = selection.fields[0].flag
    example = " ".join(f"{flag} {shlex.quote(name)}" for name in (unused[0], *selection.source_fields))
    selection.log(
        f"{table.file}: not used: {listed}. "
        f"If the model needs one, name each part of the source, as in {example}"
    )


def _sources_and_targets(files: Sequence[Input], selection: Selection) -> tuple[list[Input], list[Input]]:
    """The first file holds the sources, unless the flags name the files by their endings."""
    if not selection.given:
        # A further file could be a third language, so references must be named so, or alike but for a number.
        source_name, *target_names = (re.sub(r"\d|(?<=ref).*", "", Path(file.path).name) for file in files)
        if len(files) > 2 and (len(set(target_names)) > 1 or source_name in target_names):
            raise _not_together(files)
        return [files[0]], list(files[1:])
    choice = selection.find([file.suffix.removeprefix(".") for file in files])
    if choice is None or sorted(chain(*choice.columns)) != list(range(len(files))):
        raise PgnError(
            f"{' and '.join(map(str, files))} hold one text a line, and have no fields. "
            f"Leave out {selection.flags}, or give them the files' endings."
        )
    sources, targets = ([files[index] for index in indices] for indices in choice.columns)
    return sources, targets


def _read_parallel(sources: list[Input], targets: list[Input], selection: Selection) -> Iterator[Pair]:
    selection.log(f"source is {' and '.join(map(str, sources))}, target is {' and '.join(map(str, targets))}")
    files = [*sources, *targets]
    readers = [
        open_table(file, replace(selection, fields=(field._replace(names=()),))).rows()
        for side_files, field in zip((sources, targets), selection.fields, strict=True)
        for file in side_files
    ]
    counts = [0] * len(files)
    has_surplus = False
    for lines in zip_longest(*readers):
        rows: list[Row] = [row for row in lines if row is not None]
        counts = [count if row is None else count + 1 for count, row in zip(counts, lines, strict=True)]
        if len(rows) == len(files):
            source = join_source([row.text for row in rows[: len(sources)]])
            alternatives = dict.fromkeys(text for row in rows[len(sources) :] for text in row.texts[0])
            yield Pair(rows[0].place, source, list(alternatives))
        elif any(text.strip() for row in rows for text in row.texts[0]):  # Extra blank lines do no harm.
            has_surplus = True
    if has_surplus:
        others = " and ".join(
            f"{file} has {count}" for file, count in zip(files[1:], counts[1:], strict=True)
        )
        raise PgnError(
            f"{files[0]} has {counts[0]} lines and {others}. "
            "Line N of each file must belong to line N of the first: find where they part, and mend it."
        )
