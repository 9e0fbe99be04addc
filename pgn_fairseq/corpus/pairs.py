"""From the paths on the command line to (source, target) pairs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from pathlib import Path
from typing import NamedTuple

from pgn_fairseq.corpus.discovery import SPLITS, files_by_split, tables_in
from pgn_fairseq.corpus.fields import Selection
from pgn_fairseq.corpus.formats import READERS, read_records, refuse_unread_format
from pgn_fairseq.corpus.records import as_text
from pgn_fairseq.corpus.streams import STDIN, Input
from pgn_fairseq.errors import PgnError
from pgn_fairseq.text.lines import from_line


class Pair(NamedTuple):
    place: str
    source: str
    target: str


def find_inputs(
    paths: Mapping[str, Sequence[str]], selection: Selection, encoding: str
) -> dict[str, list[Input]]:
    """Each split's files. A training folder also supplies the splits that it holds and `paths` lacks."""
    if sum(list(names).count(STDIN) for names in paths.values()) > 1:
        raise PgnError("standard input can stand for one file only. Name the other files.")
    found: dict[str, list[str]] = {split: [] for split in paths}
    for split, names in paths.items():
        for name in names:
            if name == STDIN or not Path(name).is_dir():
                found[split].append(name)
                continue
            named = files_by_split(Path(name)) or {split: tables_in(Path(name))}
            if split not in named:
                raise PgnError(
                    f"{name} holds files for {' and '.join(named)}, but none for {split}. Name them."
                )
            for other, files in named.items():
                if other == split or (split == "train" and other not in paths):
                    found.setdefault(other, []).extend(_source_first(name, files, selection))
    inputs = {split: [Input(name, encoding) for name in names] for split, names in found.items()}
    for file in chain.from_iterable(inputs.values()):
        refuse_unread_format(file)
        if file.path != STDIN:
            Path(file.path).stat()  # A mistyped last name should not wait for the first file to be read.
    return {split: inputs[split] for split in SPLITS if split in inputs}


def _source_first(folder: str, names: list[str], selection: Selection) -> list[str]:
    """Of parallel files in a folder, such as train.de and train.en, the fields name the endings."""
    if tables := [name for name in names if Input(name).suffix in READERS]:
        return tables
    endings = [Input(name).suffix.removeprefix(".") for name in names]
    chosen = selection.by_name(endings)
    if chosen is None or len(set(endings)) < len(endings):
        raise PgnError(
            f"{folder} holds {', '.join(Path(name).name for name in names)}. Give the endings of "
            f"the source and target files as {selection.flags}, or name the two files."
        )
    return [names[index] for index in chosen]


def read_pairs(files: Sequence[Input], selection: Selection) -> Iterator[Pair]:
    """The pairs of two parallel text files, or of any number of tables, one after another."""
    plain = [file for file in files if file.suffix not in READERS]
    if len(files) == len(plain) == 2:
        selection.tell(f"source is {files[0]}, target is {files[1]}")
        yield from _read_parallel(*files)
        return
    if plain and len(files) > 1:
        raise PgnError(
            f"{', '.join(map(str, files[:10]))} cannot be read together. "
            "Give two text files, the sources and then the targets, or only tables."
        )
    told: set[str] = set()

    def tell_once(choice: str) -> None:
        """A folder of stories would say the same thing for each."""
        if (remark := choice.partition(": source is")[2]) not in told:
            told.add(remark)
            selection.tell(choice + (f" ({len(files):,} files in this split)" if len(files) > 1 else ""))

    for file in files:
        for place, values in read_records(file, replace(selection, tell=tell_once)):
            yield Pair(place, *(as_text(value, place) for value in values))


def _read_parallel(sources: Input, targets: Input) -> Iterator[Pair]:
    counts, surplus = [0, 0], False
    for number, lines in enumerate(zip_longest(sources.lines(), targets.lines()), 1):
        counts = [count + (line is not None) for count, line in zip(counts, lines, strict=True)]
        if None in lines:
            surplus = surplus or any(
                line and line.strip() for line in lines
            )  # Blank last lines shift nothing.
            continue
        if number == 1:
            _check_first_line(sources, lines[0])
            _check_first_line(targets, lines[1])
        yield Pair(f"{sources}, line {number}", *(from_line(line.strip()).strip() for line in lines))
    if surplus:
        raise PgnError(
            f"{sources} has {counts[0]} lines and {targets} has {counts[1]}. "
            "Line N of the one must belong to line N of the other: find where they part, and mend it."
        )


def _check_first_line(file: Input, line: str) -> None:
    """Two faults after which a file is still valid text, and would be trained on."""
    if not line.endswith("\n") and "\r" in line.strip():
        raise PgnError(f"{file} ends its lines with CR alone. Save it with LF or CRLF line ends.")
    if line.count("\0") > max(1, len(line) / 3):
        raise PgnError(f"{file}, line 1 is full of NUL bytes. Save it as UTF-8, or try --encoding utf-16-le.")
