"""The files of a prepared folder. All but the manifest and the pair counts are in fairseq's formats.

dict.LANG.txt has a word and its count on each line, without the control symbols. A side of a split is an
`mmap` pair of files: the ids of all texts in NAME.bin, and their lengths in NAME.idx.
"""

import os
import struct
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from pgn_fairseq.errors import PgnError
from pgn_fairseq.manifest import FolderFormat
from pgn_fairseq.text.symbols import EOS, SPECIAL_WORDS

# In version 1, a source has one reference, and `<or>` is a word like any other. Version 3 has tokenizers
# with literals, which a reader of version 2 would misread.
PREPARED = FolderFormat(
    name="pgn_fairseq prepared folder",
    version=3,
    manifest="pgn.json",
    command="pgn prepare",
    flag="--out",
    remedy="Prepare the data again, or restore the folder from a copy.",
)
PAIR_COUNTS = "pair_counts.bin"


def write_dictionary(path: Path, entries: Iterable[tuple[str, int]]) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{word} {count}\n" for word, count in entries)


def read_dictionary(path: Path) -> tuple[list[str], list[int]]:
    """The word and the count of each id."""
    if not path.is_file():
        raise PREPARED.damaged(path.parent, f"{path.name} is missing")
    words, counts = list(SPECIAL_WORDS), [0] * len(SPECIAL_WORDS)
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                word, count = line.decode().rstrip().removesuffix(" #fairseq:overwrite").rsplit(" ", 1)
                counts.append(int(count))
            except ValueError:
                raise PREPARED.damaged(path, f"line {number:,} is not a word and a count in UTF-8") from None
            if not 0 <= counts[-1] < 2**62:
                raise PREPARED.damaged(path, f"line {number:,} has an impossible count")
            words.append(word)
    return words, counts


Ids = NDArray[np.int64]

# The header holds magic bytes, a version, the ids' type code and the number of texts, as in
# fairseq/data/indexed_dataset.py.
_HEADER = struct.Struct("<9sQBQ")
_MAGIC = b"MMIDIDX\0\0"
_ID_TYPES = {1: "<u1", 2: "<i1", 3: "<i2", 4: "<i4", 5: "<i8", 8: "<u2", 9: "<u4", 10: "<u8"}
_WRITTEN_CODE = 4
WRITTEN_TYPE = np.dtype(_ID_TYPES[_WRITTEN_CODE])


class Texts(Protocol):
    """One side of a split. Every text ends with EOS, which its size includes."""

    sizes: Ids

    def __len__(self) -> int: ...

    def __getitem__(self, index: int) -> Ids: ...


def starts(sizes: Ids) -> Ids:
    return np.cumsum(sizes) - sizes


def write_index(prefix: Path, sizes: Ids) -> None:
    header = _HEADER.pack(_MAGIC, 1, _WRITTEN_CODE, len(sizes))
    offsets = starts(sizes) * WRITTEN_TYPE.itemsize
    Path(f"{prefix}.idx").write_bytes(
        header + sizes.astype("<i4").tobytes() + offsets.astype("<i8").tobytes()
    )


def _read_index(path: Path) -> tuple[np.dtype, Ids, Ids]:
    """The ids' type, and each text's size and offset in bytes."""
    content = path.read_bytes()
    if content.startswith((b"TNTIDX", b"HUFFIDX")):
        raise PgnError(
            f"{path} is in a layout that is not read; run fairseq-preprocess with --dataset-impl mmap."
        )
    if len(content) < _HEADER.size:
        raise PREPARED.damaged(path, "it is cut short")
    magic, version, code, count = _HEADER.unpack_from(content)
    if magic != _MAGIC or version != 1 or code not in _ID_TYPES:
        raise PREPARED.damaged(path, "it does not start as a fairseq index")
    if len(content) != _HEADER.size + 12 * count:
        raise PREPARED.damaged(path, f"its length does not fit {count:,} texts")
    id_type = np.dtype(_ID_TYPES[code])
    sizes = np.frombuffer(content, "<i4", count, _HEADER.size).astype(np.int64)
    offsets = np.frombuffer(content, "<i8", count, _HEADER.size + 4 * count).copy()
    if (sizes < 1).any() or not np.array_equal(offsets, starts(sizes) * id_type.itemsize):
        raise PREPARED.damaged(path, "its lengths and offsets disagree")
    return id_type, sizes, offsets


class IndexedTexts:
    """Reads one text at a time. Mapping the file would count all of it as the process's memory."""

    def __init__(self, prefix: Path, new_ids: Ids) -> None:
        """`new_ids` holds the id to return for each id in the file."""
        self._prefix = prefix.absolute()
        self._new_ids = new_ids
        self._path = Path(f"{prefix}.bin")
        for path in (Path(f"{prefix}.idx"), self._path):
            if not path.is_file():
                raise PREPARED.damaged(prefix.parent, f"{path.name} is missing")
        self._id_type, self.sizes, self._offsets = _read_index(Path(f"{prefix}.idx"))
        # The file stays open, so that a running training keeps its data when the folder is prepared again.
        self._file = os.open(self._path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._file)
        actual = os.fstat(self._file).st_size
        expected = int(self.sizes.sum()) * self._id_type.itemsize
        if actual != expected:
            raise PREPARED.damaged(
                self._path, f"it has {actual:,} bytes where its index expects {expected:,}"
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return IndexedTexts, (self._prefix, self._new_ids)

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, index: int) -> Ids:
        length = int(self.sizes[index]) * self._id_type.itemsize
        # Forked processes share the file's position, and `pread` leaves it alone.
        content = os.pread(self._file, length, int(self._offsets[index]))
        if len(content) != length:
            raise PREPARED.damaged(self._path, f"it ends within text {index + 1:,}")
        ids = np.frombuffer(content, self._id_type).astype(np.int64)
        # Viewed as unsigned, a negative id is huge, so one comparison checks both bounds.
        if ids[-1] != EOS or ids.view(np.uint64).max() >= len(self._new_ids):
            raise PREPARED.damaged(self._path, f"text {index + 1:,} does not fit the dictionary")
        return self._new_ids[ids]
