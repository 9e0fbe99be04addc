"""Dropout that stores no mask. A hash of each value's index decides, and the backward pass recomputes it."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from pgn_fairseq.model.kernels.buffers import empty
from pgn_fairseq.model.kernels.jit import f32, kernel

u32: Any = np.uint32  # Numba widens integer results to 64 bits, so each one is cast back.


@kernel
def _drop(values: np.ndarray, seed: int, share: float, out: np.ndarray) -> None:
    width = values.shape[1]
    least = u32(share * 2.0**32)
    scale = f32(1 / (1 - share))
    for n in prange(len(values)):
        row, kept, first = values[n], out[n], u32(seed + np.int64(n) * width)
        for i in range(width):
            # The finalizer of MurmurHash3, on a Weyl sequence.
            bits = u32(u32(first + u32(i)) * u32(0x9E3779B1))
            bits = u32(u32(bits ^ (bits >> u32(16))) * u32(0x85EBCA6B))
            bits = u32(u32(bits ^ (bits >> u32(13))) * u32(0xC2B2AE35))
            kept[i] = row[i] * scale if u32(bits ^ (bits >> u32(16))) >= least else f32(0)


def _dropped(values: Tensor, seed: int, share: float) -> Tensor:
    out = empty(*values.shape)
    _drop(values.contiguous().flatten(0, -2), seed, share, out.flatten(0, -2))
    return out


class Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, share: float) -> Tensor:
        ctx.draw = int(torch.randint(2**32, ())), share
        return _dropped(values, *ctx.draw)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:  # type: ignore[override]
        return _dropped(grad, *ctx.draw), None
