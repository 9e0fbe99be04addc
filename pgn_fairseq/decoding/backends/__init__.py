"""What the search asks of a network, whatever runs it, and how texts are grouped into its batches.

A batch has B sources, its rows. Each has K hypotheses, its slots. Words are extended ids.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from pgn_fairseq.text.source import Source

Floats = NDArray[np.floating]
Ids = NDArray[np.int64]


class TopWords(NamedTuple):
    """The words that are likeliest to follow each hypothesis, best first."""

    words: Ids  # (B, K, C). No word stands twice, and `<pad>` fills a place that holds none.
    log_probs: Floats  # (B, K, C)


class IncrementalDecoder(Protocol):
    """Some sources, decoded side by side."""

    def step(self, parents: Ids, words: Ids, count: int) -> tuple[TopWords, Ids]:
        """Extend the slots `parents` by `words`, (B, K) each, and list up to `count` words to follow.

        The second result is the case of each of `words`, for each case of the word before it: (B, K, cases).
        """

    def keep(self, rows: Ids) -> None:
        """Go on with these rows only, in this order."""

    def log_probs_of(self, rows: Ids, words: Ids) -> Floats:
        """The last step's log probabilities of M words for each of R rows: (R, M) to (R, K, M)."""

    def attention(self) -> tuple[Floats, Floats]:
        """The last step's attention (B, K, S), which is zero on padding, and p_gen (B, K)."""


class Backend(Protocol):
    uses_one_core: bool  # Then batches may be decoded side by side, in threads or processes.

    def batches(self, sizes: Sequence[int], beam: int, most_texts: int) -> list[list[int]]:
        """Which of the sources with these lengths go together, the shortest first."""

    def start(self, sources: Sequence[Source], copy_bias: float, shortlist: int) -> IncrementalDecoder:
        """Only the first `shortlist` words of the vocabulary are generated. Others can be copied."""


DECODING_BATCH_SIZE = 64
MAX_BATCH_TOKENS = 25_000
# A GPU takes about as long for a step of a large batch as for one of a small batch.
MAX_GPU_DECODING_TOKENS = 62_500
_MAX_HYPOTHESES = 1280
_MAX_TOKENS_TIMES_BEAM = 250_000  # The attention of one step holds a vector for each of these.


def batches(
    order: Iterable[int], sizes: Sequence[int], max_texts: int | None, max_tokens: int | None
) -> Iterator[list[int]]:
    """Cut `order` into runs that keep both limits, padding included. A text over `max_tokens` goes alone."""
    batch: list[int] = []
    longest = 0
    for index in order:
        longest = max(longest, sizes[index])
        if batch and (len(batch) == max_texts or (max_tokens and (len(batch) + 1) * longest > max_tokens)):
            yield batch
            batch, longest = [], sizes[index]
        batch.append(index)
    if batch:
        yield batch


def decoding_batches(sizes: Sequence[int], beam: int, max_texts: int, max_tokens: int) -> list[list[int]]:
    """Shortest first. Memory grows with the hypotheses, so a wide beam gets smaller batches."""
    order = sorted(range(len(sizes)), key=sizes.__getitem__)
    most = min(max_texts, max(_MAX_HYPOTHESES // beam, 1))
    return list(batches(order, sizes, most, min(max_tokens, _MAX_TOKENS_TIMES_BEAM // beam)))
