"""Which split each file of a folder belongs to, by its name."""

import re
from collections import defaultdict
from pathlib import Path

from pgn_fairseq.data.tables.reading import entries
from pgn_fairseq.data.tables.streams import format_suffix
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
