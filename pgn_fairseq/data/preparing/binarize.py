"""Tokenizing pairs into ids, on several cores."""

from array import array
from collections import defaultdict
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgn_fairseq.data.preparing.spool import Spool
from pgn_fairseq.errors import PgnError
from pgn_fairseq.limits import MAX_PAIR_AREA, MAX_SOURCE_TOKENS, MAX_TARGET_TOKENS
from pgn_fairseq.text.symbols import EOS, SPECIAL_WORDS
from pgn_fairseq.text.tokenizers import Tokenizer, tokenizer_from_settings

BATCH_CHARACTERS = 2_000_000
_LIMITS = {"source": MAX_SOURCE_TOKENS, "target": MAX_TARGET_TOKENS}


class EncodedBatch(NamedTuple):
    words: list[str]  # Each batch numbers its words separately, and its ids index this list.
    ids: list[NDArray[np.intc]]  # Two arrays: all sources end to end, and all targets end to end.
    sizes: list[list[int]]


def numbering() -> defaultdict[str, int]:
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
    numbers = numbering()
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
