"""The ages of written words in one pass. On a CPU, torch's `cummax` takes one number at a time."""

import numpy as np
from numba import prange
from torch import Tensor

from pgn_fairseq.model.kernels.buffers import empty
from pgn_fairseq.model.kernels.jit import f32, kernel
from pgn_fairseq.model.memory import NEVER


@kernel
def _fill_ages(holds_previous: np.ndarray, never: float, ages: np.ndarray) -> None:
    batch, steps, length = ages.shape
    for b in prange(batch):
        before = np.full(length, never, np.float32)
        for t in range(steps):
            holds, now = holds_previous[b, t], ages[b, t]
            for i in range(length):
                now[i] = f32(0) if holds[i] else before[i] + f32(1)
            before = now


def all_ages(holds_previous: Tensor) -> Tensor:
    """This computes what `model.memory.all_ages` does."""
    ages = empty(*holds_previous.shape)
    _fill_ages(holds_previous.contiguous(), NEVER, ages)
    return ages
