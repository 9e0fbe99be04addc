"""Grouping texts of like length."""

from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from pgn_fairseq.text.symbols import PAD

DECODING_BATCH_SIZE = 64
MAX_BATCH_TOKENS = 25_000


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


def padded(texts: Iterable[Sequence[int] | Tensor]) -> Tensor:
    return pad_sequence([torch.as_tensor(ids) for ids in texts], batch_first=True, padding_value=PAD)
