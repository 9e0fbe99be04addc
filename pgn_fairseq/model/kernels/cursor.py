"""The cursor along whole targets in one call. Step by step, it would take a dozen operators for each word."""

import numpy as np
import torch
from numba import prange
from torch import Tensor

from pgn_fairseq.model.cursor import MATCH, SKIP
from pgn_fairseq.model.kernels.jit import kernel


@kernel
def _fill(holds: np.ndarray, lengths: np.ndarray, match: float, skip: float, fits: np.ndarray) -> None:
    for b in prange(len(holds)):
        fits[b, 0, 0] = 1
        for t in range(holds.shape[1]):
            before, now = fits[b, t], fits[b, t + 1]
            now[0] = best = before[0]
            for i in range(1, len(now)):
                after_match = before[i - 1] + match if holds[b, t, i - 1] and i < lengths[b] else 0
                now[i] = max(before[i], after_match, now[i - 1] - skip)
                best = max(best, now[i])
            for i in range(len(now)):
                now[i] = max(now[i] - best + 1, 0)


def all_fits(holds_previous: Tensor, source_mask: Tensor) -> Tensor:
    """What `model.cursor.all_fits` computes, on the host."""
    batch, steps, length = holds_previous.shape
    fits = torch.zeros(batch, steps + 1, length)
    _fill(holds_previous, source_mask.sum(1), MATCH, SKIP, fits)
    return fits
