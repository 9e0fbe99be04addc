"""Splitting validation and test pairs off the training pairs."""

import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pgn_fairseq.errors import PgnError

HELD_OUT_SHARE = 0.05
MOST_HELD_OUT = 2000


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
