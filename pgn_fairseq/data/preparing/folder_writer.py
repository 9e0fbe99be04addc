"""Turning pairs into ids, batch by batch, and writing those as the files of a prepared folder."""

import shutil
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgn_fairseq.data.corpus import Split
from pgn_fairseq.data.corpus.files import (
    PAIR_COUNTS,
    PREPARED,
    WRITTEN_TYPE,
    IndexedTexts,
    write_dictionary,
    write_index,
)
from pgn_fairseq.data.corpus.folder import count_pairs
from pgn_fairseq.data.preparing.pairs import Pair
from pgn_fairseq.data.preparing.spool import Spool
from pgn_fairseq.data.tables.formats.text import references_to_line
from pgn_fairseq.errors import PgnError
from pgn_fairseq.limits import MAX_PAIR_AREA, MAX_SOURCE_TOKENS, MAX_TARGET_TOKENS
from pgn_fairseq.manifest import write_manifest
from pgn_fairseq.text.lines import to_line
from pgn_fairseq.text.symbols import EOS, SPECIAL_WORDS
from pgn_fairseq.text.tokenizers import Tokenizer, tokenizer_from_settings

BATCH_CHARACTERS = 2_000_000
_LANGS = ("src", "tgt")
_LIMITS = {"source": MAX_SOURCE_TOKENS, "target": MAX_TARGET_TOKENS}


class EncodedBatch(NamedTuple):
    words: list[str]  # Each batch numbers its words separately, and its ids index this list.
    ids: list[NDArray[np.intc]]  # Two arrays: all sources end to end, and all targets end to end.
    sizes: list[list[int]]


def _numbering() -> defaultdict[str, int]:
    """Return a table of ids that starts with the special words and gives each new word the next id."""
    return defaultdict(count(len(SPECIAL_WORDS)).__next__, zip(SPECIAL_WORDS, count(), strict=False))


class BatchEncoder:
    """A tokenizer's caches cannot be pickled, so each process builds its own from the settings."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings
        self._tokenizer = tokenizer_from_settings(settings)

    def __call__(self, batch: Spool) -> EncodedBatch:
        return _encode_batch(self._tokenizer, batch)

    def __reduce__(self) -> tuple[Any, ...]:
        return BatchEncoder, (self._settings,)


def _encode_batch(tokenizer: Tokenizer, batch: Spool) -> EncodedBatch:
    numbers = _numbering()
    ids = [array("i"), array("i")]
    sizes: list[list[int]] = [[], []]
    for pair in batch:
        place = pair.place
        texts = (pair.source, pair.targets[0] if pair.targets else "")  # Only the first target is encoded.
        for side, (name, limit) in enumerate(_LIMITS.items()):
            tokens = tokenizer.encode_target(texts[side]) if side else tokenizer.encode(texts[side])
            if len(tokens) > limit:
                raise PgnError(
                    f"{place}: the {name} has {len(tokens):,} tokens, and the limit is {limit:,}. "
                    "Split or remove it."
                )
            ids[side].extend(map(numbers.__getitem__, tokens))
            ids[side].append(EOS)
            sizes[side].append(len(tokens) + 1)
        source_length, target_length = (side_sizes[-1] - 1 for side_sizes in sizes)
        if source_length * target_length > MAX_PAIR_AREA:
            raise PgnError(
                f"{place}: {source_length:,} source tokens times {target_length:,} target tokens "
                f"is past the limit of {MAX_PAIR_AREA:,}. Split or remove the pair."
            )
    return EncodedBatch(list(numbers), [np.frombuffer(side_ids, np.intc) for side_ids in ids], sizes)


def _blocks(file: IO[bytes]) -> Iterator[NDArray[np.int32]]:
    while block := file.read(2**24):
        yield np.frombuffer(block, WRITTEN_TYPE)


class FolderWriter:
    """Ids are written in order of first sight, and renumbered by training count once that is known."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._numbers = _numbering()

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
