"""Large matrix products, on the faster of torch's back ends and at the chosen precision."""

import os
import timeit
from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from pgn_fairseq.model.kernels.buffers import empty
from pgn_fairseq.model.kernels.jit import CPU_FEATURES, kernel

# `torch.mm` calls MKL, which runs at half speed on AMD processors (the only ones with SSE4a).
# A rule, not a timing, picks the back end, so that noise cannot change a seeded run.
USE_ONEDNN = "+sse4a" in CPU_FEATURES and torch.backends.mkldnn.is_available()
_SLOW_GPU = 2e12
_LARGEST_RESULT = 3 << 20  # The most numbers in the result of one call. A larger product is done in parts.

# oneDNN, and torch around it, compile code for each shape and keep 1,024 of them. Batches rarely repeat
# a shape, so that would fill over 1 GB. Both read their limit at the first product.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "48")
os.environ.setdefault("LRU_CACHE_CAPACITY", "48")


def has_bf16() -> bool:
    return any(f"+{feature}" in CPU_FEATURES for feature in ("avx512bf16", "amx-bf16", "bf16"))


def onednn_product(a: Tensor, b: Tensor) -> Tensor:
    dense = b if b.is_contiguous() or b.t().is_contiguous() else b.contiguous()
    return torch.ops.mkldnn._linear_pointwise(a.contiguous(), dense.t(), None, "none", [], "")


def product(a: Tensor, b: Tensor, dtype: torch.dtype) -> Tensor:
    """`a @ b` in fp32, from operands rounded to `dtype`."""
    a, b = a.detach().to(dtype), b.detach().to(dtype)
    if dtype == torch.float32 and not (USE_ONEDNN and min(*a.shape, b.size(1)) > 1):
        return torch.mm(a, b, out=empty(len(a), b.size(1)))
    multiply = onednn_product if dtype == torch.float32 else torch.mm
    rows = max(_LARGEST_RESULT // max(b.size(1), 1), 1)
    if len(a) <= rows:
        return multiply(a, b).float()
    # `multiply` cannot write into our buffer, and one large result would need fresh pages, which are slow.
    out = empty(len(a), b.size(1))
    for part, out_part in zip(a.split(rows), out.split(rows), strict=True):
        out_part.copy_(multiply(part, b))
    return out


def multiplications_per_second(may_use_gpu: bool) -> float:
    """How fast this machine does the products of a small encoder. A GPU is not timed, since any will do."""
    if may_use_gpu and torch.cuda.is_available():
        return _SLOW_GPU
    inputs, weights = torch.ones(256, 384), torch.ones(384, 1536)
    dtype = torch.bfloat16 if has_bf16() else torch.float32
    seconds = min(timeit.repeat(lambda: product(inputs, weights, dtype), number=5, repeat=10)) / 5
    return len(inputs) * weights.numel() / seconds


def weight_gradient(grad: Tensor, inputs: Tensor, dtype: torch.dtype) -> Tensor:
    """`grad.T @ inputs`. A left operand is copied to be transposed, so the narrower one goes there."""
    if grad.size(1) <= inputs.size(1):
        return product(_transposed(grad, dtype), inputs, dtype)
    return product(_transposed(inputs, dtype), grad, dtype).t().contiguous()


def _transposed(matrix: Tensor, dtype: torch.dtype) -> Tensor:
    if dtype != torch.float32 or not USE_ONEDNN:
        return matrix.t()  # `torch.mm` reads a transposed view without copying it.
    out = empty(matrix.size(1), len(matrix))
    transpose_add(matrix.contiguous(), torch.zeros(len(matrix)), out)
    return out


@kernel
def transpose_add(matrix: np.ndarray, row: np.ndarray, out: np.ndarray) -> None:
    """out = matrix.T + row, in blocks that use each cache line whole."""
    for block in prange((len(out) + 15) // 16):
        first = 16 * np.int64(block)
        rows = out[first : first + 16]
        for j in range(len(row)):
            column = matrix[j, first:]
            for i in range(len(rows)):
                rows[i, j] = column[i] + row[j]


class Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> Tensor:
        inputs = inputs if inputs.dtype == dtype else empty(*inputs.shape, dtype=dtype).copy_(inputs)
        ctx.save_for_backward(inputs, weight)
        outputs = product(inputs, weight.t(), dtype)
        return outputs if bias is None else outputs.add_(bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        inputs, weight = ctx.saved_tensors
        dtype, rounded = inputs.dtype, grad.to(inputs.dtype)
        grad_bias = grad.sum(0) if ctx.needs_input_grad[2] else None
        grad_inputs = product(rounded, weight, dtype) if ctx.needs_input_grad[0] else None
        return grad_inputs, weight_gradient(rounded, inputs, dtype), grad_bias, None
