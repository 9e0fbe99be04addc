"""Large temporaries that are reused, because mapping fresh pages costs more than filling them."""

import math
import threading
import weakref

import numpy as np
import torch
from torch import Tensor

_SMALLEST = 1 << 17  # Below this many bytes, malloc keeps the memory anyway.
_CACHE_LINE = 64


class _Pool(threading.local):
    def __init__(self) -> None:
        self.free: list[np.ndarray] = []

    def take(self, size: int) -> np.ndarray:
        self.free.sort(key=len)
        for index, block in enumerate(self.free):
            if size <= len(block) <= 3 * size:
                return self.free.pop(index)
        # The new block replaces one that is too small, so that the pool does not fill with outgrown blocks.
        outgrown = [index for index, block in enumerate(self.free) if size // 3 <= len(block) < size]
        if outgrown:
            del self.free[outgrown[-1]]
        return np.empty(size + size // 4, np.uint8)


_pool = _Pool()


def empty(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """An uninitialized CPU tensor whose memory returns to the pool when its last view dies."""
    size = math.prod(shape) * dtype.itemsize
    if size < _SMALLEST:
        return torch.empty(shape, dtype=dtype)
    block = _pool.take(size + _CACHE_LINE)
    start = -block.ctypes.data % _CACHE_LINE
    lent = block[start : start + size]
    weakref.finalize(lent, _pool.free.append, block).atexit = False
    return torch.empty(0, dtype=dtype).set_(torch.from_numpy(lent).untyped_storage(), 0, shape)  # type: ignore[call-overload]
