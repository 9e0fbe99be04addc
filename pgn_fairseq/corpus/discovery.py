"""The files that a folder stands for."""

import re
from pathlib import Path

from pgn_fairseq.corpus.formats import READERS
from pgn_fairseq.corpus.streams import Input
from pgn_fairseq.errors import PgnError

_SPLIT_NAMES = {
    "train": re.compile(r"train(ing)?(?![a-z])", re.IGNORECASE),
    "valid": re.compile(r"(val|valid|validation|dev)(?![a-z])", re.IGNORECASE),
    "test": re.compile(r"test(?![a-z])", re.IGNORECASE),
}
SPLITS = tuple(_SPLIT_NAMES)


def _entries(folder: Path) -> list[Path]:
    """In a fixed order, without hidden files and Excel's lock files."""
    return sorted(entry for entry in folder.iterdir() if not entry.name.startswith((".", "~$")))


def _suffix(path: Path) -> str:
    return Input(str(path)).suffix


def tables_in(folder: Path) -> list[str]:
    """The files with fields that lie directly in a folder."""
    entries = _entries(folder)
    tables = [str(entry) for entry in entries if _suffix(entry) in READERS and entry.is_file()]
    if not tables:
        names = ", ".join(entry.name for entry in entries[:10]) or "nothing"
        raise PgnError(f"{folder} holds no tables, stories or chunks, but {names}. Name the files to read.")
    return tables


def files_by_split(folder: Path) -> dict[str, list[str]]:
    """The files named for a split, such as train.csv, val_000.bin or test/*.story."""
    found: dict[str, list[str]] = {}
    for entry in _entries(folder):
        for split, name in _SPLIT_NAMES.items():
            if name.match(entry.name) and _suffix(entry) != ".story":  # A story may be about a train.
                found.setdefault(split, []).extend(tables_in(entry) if entry.is_dir() else [str(entry)])
    return found
