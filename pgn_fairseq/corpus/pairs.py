"""From the paths on the command line to sources with their targets."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from pathlib import Path
from typing import NamedTuple

from pgn_fairseq.corpus.discovery import SPLITS, entries_by_split
from pgn_fairseq.errors import PgnError
from pgn_fairseq.tables.fields import Selection
from pgn_fairseq.tables.formats import FORMATS, refuse_unread_format
from pgn_fairseq.tables.reading import entries, open_table, tables_in
from pgn_fairseq.tables.streams import STDIN, Input


class Pair(NamedTuple):
    place: str
    source: str
    targets: list[str]  # Alternatives. None if the target is empty.
    fault: str | None = None  # Why a side has no text.


def find_inputs(
    paths: Mapping[str, Sequence[str]], selection: Selection, encoding: str
) -> dict[str, list[Input]]:
    """Each split's files. A training folder also supplies the splits that it holds and `paths` lacks."""
    if sum(list(names).count(STDIN) for names in paths.values()) > 1:
        raise PgnError("standard input can stand for one file only. Name the other files.")
    found: dict[str, list[str]] = {split: [] for split in paths}
    for split, names in paths.items():
        for name in names:
            if not Input(name).is_folder:
                found[split].append(name)
                continue
            for other, files in _splits_in(Path(name), split, selection).items():
                if other == split or (split == "train" and other not in paths):
                    found.setdefault(other, []).extend(_usable(name, files, selection))
    inputs = {split: [Input(name, encoding) for name in names] for split, names in found.items()}
    for file in chain.from_iterable(inputs.values()):
        if file.path != STDIN:
            Path(file.path).stat()  # A mistyped last name should not wait for the first file to be read.
        refuse_unread_format(file)
    return {split: inputs[split] for split in SPLITS if split in inputs}


def _splits_in(folder: Path, split: str, selection: Selection) -> dict[str, list[str]]:
    if not (named := entries_by_split(folder)):
        return {split: tables_in(folder)}
    if split not in named:
        raise PgnError(f"{folder} holds files for {' and '.join(named)}, but none for {split}. Name them.")
    others = sorted(set(entries(folder)).difference(*named.values()))
    if left_out := [entry.name for entry in others if Input(str(entry)).suffix in FORMATS]:
        selection.tell(f"{folder}: not read, since their names tell no split: {', '.join(left_out[:10])}")
    return {
        name: [file for entry in own for file in (tables_in(entry) if entry.is_dir() else [str(entry)])]
        for name, own in named.items()
    }


def _usable(folder: str, names: list[str], selection: Selection) -> list[str]:
    """The tables or else, of parallel files such as train.de and train.en, the two that the fields name."""
    if tables := [name for name in names if Input(name).suffix in FORMATS]:
        return tables
    endings = [Input(name).suffix.removeprefix(".") for name in names]
    choice = selection.find(endings) if selection.is_named_in(endings) else None
    if choice is None or len(set(endings)) < len(endings) or len(choice.columns[1]) > 1:
        raise PgnError(
            f"{folder} holds {', '.join(Path(name).name for name in names)}. Give the endings of "
            f"the source and target files as {selection.flags}, or name the two files."
        )
    return [names[index] for (index,) in choice.columns]


def are_parallel(files: Sequence[Input]) -> bool:
    return len(files) == 2 and not any(file.suffix in FORMATS for file in files)


def read_pairs(files: Sequence[Input], selection: Selection) -> Iterator[Pair]:
    """The pairs of two parallel text files, or of any number of tables, one after another."""
    if are_parallel(files):
        yield from _read_parallel(*_source_first(files, selection), selection)
        return
    if len(files) > 1 and not all(file.suffix in FORMATS for file in files):
        raise PgnError(
            f"{', '.join(map(str, files[:10]))} cannot be read together. "
            "Give two text files, the sources and then the targets, or only tables."
        )
    selection.told.clear()
    if len(files) > 1:
        selection.tell(f"{len(files):,} files: {', '.join(map(str, files[:5]))}{', ...' * (len(files) > 5)}")
    for file in files:
        for row in open_table(file, selection).rows():
            if not row.is_filler:
                yield Pair(row.place, row.text, row.texts[1], row.fault)


def _source_first(files: Sequence[Input], selection: Selection) -> tuple[Input, Input]:
    if not selection.given:
        return files[0], files[1]
    endings = [file.suffix.removeprefix(".") for file in files]
    choice = selection.find(endings)
    if choice is None or sorted(choice.columns) != [[0], [1]]:
        raise PgnError(
            f"{files[0]} and {files[1]} hold one text a line, and have no fields. "
            f"Leave out {selection.flags}, or give them the files' endings."
        )
    return files[choice.columns[0][0]], files[choice.columns[1][0]]


def _read_parallel(sources: Input, targets: Input, selection: Selection) -> Iterator[Pair]:
    selection.tell(f"source is {sources}, target is {targets}")
    sides = [
        open_table(file, replace(selection, fields=(field._replace(names=()),))).rows()
        for file, field in zip((sources, targets), selection.fields, strict=True)
    ]
    counts, surplus = [0, 0], False
    for source, target in zip_longest(*sides):
        counts = [counts[0] + bool(source), counts[1] + bool(target)]
        if source and target:
            yield Pair(source.place, source.text.strip(), target.texts[0])
        else:  # Blank last lines shift nothing.
            surplus = surplus or any(map(str.strip, (source or target).texts[0]))
    if surplus:
        raise PgnError(
            f"{sources} has {counts[0]} lines and {targets} has {counts[1]}. "
            "Line N of the one must belong to line N of the other: find where they part, and mend it."
        )
