"""Pairs set aside on disk and split: splitting and sentencepiece must see all before any is tokenized."""

import hashlib
import pickle
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pgn_fairseq.data.preparing.pairs import Pair
from pgn_fairseq.errors import PgnError

HELD_OUT_SHARE = 0.05
MOST_HELD_OUT = 2000
_ROW = np.dtype(
    [("offset", np.int64), ("characters", np.int64), ("targets", np.int64), ("fingerprint", np.uint64)]
)


@dataclass(frozen=True)
class Spool:
    path: Path
    rows: NDArray[np.void]

    @classmethod
    def write(cls, path: Path, pairs: Iterable[Pair]) -> "Spool":
        rows = array("Q")
        with path.open("wb") as file:
            for pair in pairs:
                characters = len(pair.source) + sum(map(len, pair.targets))
                rows.extend([file.tell(), characters, len(pair.targets), fingerprint(pair.source)])
                pickle.dump(tuple(pair), file)
        return cls(path, np.frombuffer(rows, _ROW))

    @property
    def characters(self) -> int:
        return int(self.rows["characters"].sum())

    @property
    def fingerprints(self) -> NDArray[np.uint64]:
        return self.rows["fingerprint"]

    @property
    def targets(self) -> int:
        return int(self.rows["targets"].sum())

    def select(self, which: NDArray[np.bool_] | list[int] | slice) -> "Spool":
        return replace(self, rows=self.rows[which])

    def by_source(self) -> Iterator[Pair]:
        """Yield one pair for each source, with all its targets. Empty sources are not merged."""
        indices: dict[bytes | int, list[int]] = {}
        for index, pair in enumerate(self):
            key = blake2b(pair.source.encode()).digest() if pair.source else index
            indices.setdefault(key, []).append(index)
        for same_source in indices.values():
            pairs = list(self.select(same_source))
            targets = dict.fromkeys(text for pair in pairs for text in pair.targets)
            yield pairs[0]._replace(targets=list(targets))

    def batches(self, characters: int) -> Iterator["Spool"]:
        """Yield consecutive parts of about that many characters."""
        # Each pair counts as 20 characters more than it has, so that a batch of empty pairs is bounded too.
        batch_numbers = np.cumsum(self.rows["characters"] + 20) // characters
        for rows in np.split(self.rows, np.flatnonzero(np.diff(batch_numbers)) + 1):
            yield replace(self, rows=rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Pair]:
        with self.path.open("rb") as file:
            for offset in self.rows["offset"]:
                file.seek(offset)
                yield Pair(*pickle.load(file))


def fingerprint(source: str) -> int:
    """Return a hash of the source that ignores case and spacing, and is the same on any machine."""
    content = " ".join(source.lower().split()).encode()
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest(), "little")


def hold_out(fingerprints: NDArray[np.uint64], splits: Sequence[str]) -> dict[str, NDArray[np.bool_]]:
    """Return a mask of the pairs for training and for each of `splits`, whatever the pairs' order."""
    sources = np.unique(fingerprints)  # Sorted by hash, which is as good as shuffled.
    if len(sources) <= len(splits):
        raise PgnError(
            f"the training data has {len(sources)} different source(s), too few to split off "
            f"{' and '.join(splits)} pairs. Give more pairs, or --valid."
        )
    size = min(MOST_HELD_OUT, max(1, round(HELD_OUT_SHARE * len(sources))))
    masks = {name: np.isin(fingerprints, sources[n * size : (n + 1) * size]) for n, name in enumerate(splits)}
    return {"train": np.isin(fingerprints, sources[len(splits) * size :]), **masks}
