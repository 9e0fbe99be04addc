"""A frozen encoder's states for all sources of a split, computed once and kept on disk."""

import hashlib
import logging
import os
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from pgn_fairseq.errors import PgnError
from pgn_fairseq.files import atomic_file
from pgn_fairseq.hardware import usable_cores
from pgn_fairseq.model.pretrained.frozen import FrozenEncoder
from pgn_fairseq.progress import progress_bar

logger = logging.getLogger(__name__)

FOLDER = "encoder-states"
_TYPE = np.dtype("<f2")
_TEXTS_AT_ONCE = 64


class StateStore:
    """The file is named after the encoder and the texts, so only a run with the same ones reuses it."""

    def __init__(
        self,
        folder: Path,
        label: str,
        encoder: FrozenEncoder,
        sizes: NDArray[np.int64],  # Tokens of each source, with `</s>`.
        pieces_of: Callable[[int], Sequence[str]],
    ) -> None:
        self._width = encoder.width
        self._sizes = sizes
        self._starts = np.cumsum(sizes) - sizes
        digest = hashlib.blake2b(encoder.graph + encoder.tokenizer, digest_size=12)
        self._indices = {_key(pieces_of(index)): index for index in range(len(sizes))}
        digest.update(b"".join(self._indices) + np.fromiter(self._indices.values(), np.int64).tobytes())
        self._path = folder.absolute() / f"{digest.hexdigest()}.f16"
        size = int(sizes.sum()) * encoder.width * _TYPE.itemsize
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self._path.with_suffix(".lock")):  # Only the first process computes the states.
                if not self._path.is_file() or self._path.stat().st_size != size:
                    self._write(label, encoder, pieces_of)
        except OSError as error:
            raise PgnError(
                f"cannot keep the encoder's states in {folder}: {error.strerror}. They need "
                f"{size / 1e9:.1f} GB; make room, or read less with --truncate-source-at."
            ) from None
        # The file is held open, since another run that ends may remove the folder.
        self._file = os.open(self._path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._file)

    def _write(self, label: str, encoder: FrozenEncoder, pieces_of: Callable[[int], Sequence[str]]) -> None:
        count = len(self._sizes)
        logger.info("encoding %s with the pretrained encoder: %d texts", label, count)
        with (
            atomic_file(self._path) as scratch,
            scratch.open("wb") as file,
            ThreadPoolExecutor(usable_cores()) as pool,
            progress_bar(f"encoding {label}", "texts", total=count) as progress,
        ):
            for first in range(0, count, _TEXTS_AT_ONCE):
                texts = [pieces_of(index) for index in range(first, min(first + _TEXTS_AT_ONCE, count))]
                for states in pool.map(encoder.states, texts):
                    file.write(states.astype(_TYPE).tobytes())
                progress.update(len(texts))

    def get(self, pieces: Sequence[str]) -> NDArray[np.float16] | None:
        """The states of a source, or None if it is not in the store."""
        if (index := self._indices.get(_key(pieces))) is None:
            return None
        row_bytes = self._width * _TYPE.itemsize
        # The file is not memory-mapped, since its pages would then count as the process's memory.
        content = os.pread(
            self._file, int(self._sizes[index]) * row_bytes, int(self._starts[index]) * row_bytes
        )
        return np.frombuffer(bytearray(content), _TYPE).reshape(-1, self._width)


def _key(pieces: Sequence[str]) -> bytes:
    return hashlib.blake2b(ascii(pieces).encode(), digest_size=16).digest()
