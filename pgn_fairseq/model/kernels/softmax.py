"""The softmax over the vocabulary, for training and for search."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.autograd.function import once_differentiable

from pgn_fairseq.model.kernels.buffers import empty
from pgn_fairseq.model.kernels.jit import exp, exp_below, f32, kernel, largest
from pgn_fairseq.model.kernels.products import product, transpose_add

Array = np.ndarray

CHUNK = 2048  # This many words are scored at a time, so that their logits stay in cache.
_BLOCK = 128


@kernel
def _exponentiate(
    logits: Array, gold: Array, gold_logits: Array, terms: Array, tops: Array, sums: Array
) -> None:
    for n in prange(len(logits)):
        if 0 <= gold[n] < logits.shape[1]:
            gold_logits[n] = logits[n, gold[n]]
        tops[n] = largest(logits[n])
        sums[n] = exp_below(logits[n], tops[n], terms[n])


class VocabLogProbs(torch.autograd.Function):
    """`Operators.vocab_log_probs`, touching each logit once.

    The gradient of the logits is the softmax times one factor a row. That factor goes on the small
    operands of the two backward products, which then read the stored exponentials as they are.
    """

    @staticmethod
    def forward(
        ctx: Any, features: Tensor, table: Tensor, ids: Tensor, dtype: torch.dtype
    ) -> tuple[Tensor, Tensor]:
        rounded, chunks = features.to(dtype), table.to(dtype).split(CHUNK)
        gold_logits = torch.empty(len(ids))
        tops, sums = torch.empty(2, len(chunks), len(ids))
        terms = []
        for index, chunk in enumerate(chunks):
            out = empty(len(ids), len(chunk))
            logits = product(rounded, chunk.t(), dtype)
            _exponentiate(logits, ids - index * CHUNK, gold_logits, out, tops[index], sums[index])
            terms.append(out if dtype == out.dtype else empty(*out.shape, dtype=dtype).copy_(out))
        normalizer = (tops + sums.log()).logsumexp(0)
        mean_word = table.mean(0)
        ctx.save_for_backward(features, table, ids, mean_word, (tops - normalizer).exp(), *chunks, *terms)
        return gold_logits - normalizer, features @ mean_word - normalizer

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_gold: Tensor, grad_mean: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        features, table, ids, mean_word, scales, *rest = ctx.saved_tensors
        chunks, terms = rest[: len(scales)], rest[len(scales) :]
        grad_features = grad_gold[:, None] * table[ids] + grad_mean[:, None] * mean_word
        grad_table = empty(*table.shape)
        from_mean = grad_mean @ features / len(table)
        columns = features.t().contiguous()
        factors = -(grad_gold + grad_mean) * scales
        grad_chunks = grad_table.split(CHUNK)
        for chunk, term, factor, grad_chunk in zip(chunks, terms, factors, grad_chunks, strict=True):
            grad_features.addcmul_(product(term, chunk, term.dtype), factor[:, None])
            transpose_add(product(columns * factor, term, term.dtype), from_mean, grad_chunk)
        return grad_features, grad_table.index_add_(0, ids, grad_gold[:, None] * features), None, None


@kernel
def _log_normalizer(logits: Array, out: Array) -> None:
    for n in prange(len(logits)):
        row = logits[n]
        top, total = largest(row), f32(0)
        for i in range(len(row)):
            total += exp(row[i] - top)
        out[n] = top + np.log(total)


def log_normalizer(logits: Tensor) -> Tensor:
    out = torch.empty(len(logits))
    _log_normalizer(logits, out)
    return out


@kernel
def _best_words(logits: Array, values: Array, ids: Array) -> None:
    last = values.shape[1] - 1
    for n in prange(len(logits)):
        for first in range(0, logits.shape[1], _BLOCK):
            block = logits[n, first : first + _BLOCK]
            if largest(block) <= values[n, last]:
                continue
            for i in range(len(block)):
                if block[i] > values[n, last]:
                    place = last
                    while place and values[n, place - 1] < block[i]:
                        values[n, place] = values[n, place - 1]
                        ids[n, place] = ids[n, place - 1]
                        place -= 1
                    values[n, place], ids[n, place] = block[i], first + i


def best_words(logits: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`topk` for a small count. Most blocks of a row are passed over after one vector maximum."""
    values = torch.full((len(logits), count), -torch.inf)
    ids = torch.zeros(values.shape, dtype=torch.long)
    _best_words(logits, values, ids)
    return values, ids
