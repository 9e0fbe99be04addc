"""Writing the files of a prepared folder."""

import shutil
from array import array
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from pgn_fairseq.data.corpus.files import (
    PAIR_COUNTS,
    PREPARED,
    WRITTEN_TYPE,
    IndexedTexts,
    write_dictionary,
    write_index,
)
from pgn_fairseq.data.corpus.folder import Split, count_pairs
from pgn_fairseq.data.preparing.binarize import EncodedBatch, numbering
from pgn_fairseq.data.preparing.pairs import Pair
from pgn_fairseq.data.tables.formats.text import references_to_line
from pgn_fairseq.manifest import write_manifest
from pgn_fairseq.text.lines import to_line
from pgn_fairseq.text.symbols import SPECIAL_WORDS
from pgn_fairseq.text.tokenizers import Tokenizer

_LANGS = ("src", "tgt")


def _blocks(file: IO[bytes]) -> Iterator[NDArray[np.int32]]:
    while block := file.read(2**24):
        yield np.frombuffer(block, WRITTEN_TYPE)


class FolderWriter:
    """Ids are written in order of first sight, and renumbered by training count once that is known."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._numbers = numbering()

    def add_split(self, split: str, batches: Iterable[EncodedBatch]) -> None:
        source, target = self._prefixes(split)
        sizes = array("q"), array("q")
        with open(f"{source}.bin", "wb") as sources, open(f"{target}.bin", "wb") as targets:
            for batch in batches:
                ids = np.array([self._numbers[word] for word in batch.words], WRITTEN_TYPE)
                for side, file in enumerate((sources, targets)):
                    file.write(ids[batch.ids[side]].tobytes())
                    sizes[side].extend(batch.sizes[side])
        for prefix, side_sizes in zip((source, target), sizes, strict=True):
            write_index(prefix, np.array(side_sizes, np.int64))

    def add_texts(self, split: str, pairs: Iterable[Pair]) -> None:
        """Write the split's original texts, for `pgn generate` and `pgn score`."""
        with (
            (self._folder / f"{split}.source.txt").open("w", encoding="utf-8", newline="\n") as sources,
            (self._folder / f"{split}.target.txt").open("w", encoding="utf-8", newline="\n") as targets,
        ):
            for pair in pairs:
                print(to_line(pair.source), file=sources)
                print(references_to_line(pair.targets), file=targets)

    def finish(self, tokenizer: Tokenizer) -> None:
        words = list(self._numbers)
        counts = self._training_counts()
        special = len(SPECIAL_WORDS)
        order = sorted(range(special, len(words)), key=words.__getitem__)
        order.sort(key=counts.__getitem__, reverse=True)
        write_dictionary(self._folder / "dict.src.txt", ((words[old], counts[old]) for old in order))
        shutil.copyfile(self._folder / "dict.src.txt", self._folder / "dict.tgt.txt")
        self._renumber(np.argsort([*range(special), *order]).astype(WRITTEN_TYPE))

        train = Split(*(IndexedTexts(prefix, np.arange(len(words))) for prefix in self._prefixes("train")))
        (self._folder / PAIR_COUNTS).write_bytes(count_pairs(train, len(words)).astype("<i4").tobytes())
        write_manifest(self._folder, PREPARED, tokenizer=tokenizer.settings())

    def _prefixes(self, split: str) -> list[Path]:
        return [self._folder / f"{split}.src-tgt.{lang}" for lang in _LANGS]

    def _training_counts(self) -> list[int]:
        counts = np.zeros(len(self._numbers), np.int64)
        for prefix in self._prefixes("train"):
            with open(f"{prefix}.bin", "rb") as file:
                for block in _blocks(file):
                    counts += np.bincount(block, minlength=len(counts))
        return counts.tolist()

    def _renumber(self, new_ids: NDArray[np.int32]) -> None:
        for path in self._folder.glob("*.src-tgt.*.bin"):
            with path.open("rb+") as file:
                for block in _blocks(file):
                    file.seek(-block.nbytes, 1)
                    file.write(new_ids[block].tobytes())
