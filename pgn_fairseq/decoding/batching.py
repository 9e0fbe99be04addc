"""Grouping texts of like length."""

from collections.abc import Iterable, Iterator, Sequence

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
