"""How kernels are compiled, cached and threaded, and the scalar functions that they inline."""

import os
import threading
import zlib
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
import torch
from numba.core.caching import FunctionCache
from numba.core.codegen import get_host_cpu_features

from pgn_fairseq.model.kernels.threads import share_cores

# These are the features that numba compiles for. NUMBA_CPU_FEATURES replaces the processor's own.
CPU_FEATURES: str = os.environ.get("NUMBA_CPU_FEATURES", get_host_cpu_features())
f32: Any = numba.float32  # A bare literal would widen a whole loop to float64.

# Everything but "no infinities": scores of impossible words are -inf.
_FAST_MATH = {"nnan", "nsz", "arcp", "contract", "afn", "reassoc"}
# Numba notices a change to a kernel's own file, but not to the files whose functions it inlines.
_SOURCE_DIGEST = zlib.crc32(b"".join(p.read_bytes() for p in sorted(Path(__file__).parent.glob("*.py"))))

# torch runs on OpenMP; a second pool of spinning threads would compete with it.
numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]  # type: ignore[attr-defined]

# Numba's last resort, which pip installs on macOS get, aborts the process if two threads enter it at once.
_workqueue_turn = threading.Lock()
os.register_at_fork(
    before=_workqueue_turn.acquire,
    after_in_parent=_workqueue_turn.release,
    after_in_child=_workqueue_turn.release,
)


class _ForgivingCache(FunctionCache):
    """A cache that is damaged, full or read-only costs a compilation, and no more."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # A damaged pickle can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # It reads the index first, which may be both damaged and read-only.
            super().save_overload(sig, data)


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that kernels call."""
    return numba.njit(fastmath=_FAST_MATH, error_model="numpy", no_cpython_wrapper=True)(function)  # type: ignore[call-overload]


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Compile a `prange` loop. The result takes CPU tensors and uses as many threads as torch."""
    function.__qualname__ += f"_{_SOURCE_DIGEST:08x}"
    compiled = numba.njit(fastmath=_FAST_MATH, error_model="numpy", parallel=True, nogil=True)(function)
    with suppress(RuntimeError):  # Neither the package's folder nor the user's cache is writable.
        compiled._cache = _ForgivingCache(function)  # type: ignore[attr-defined]

    def run(*arguments: Any) -> None:
        share_cores()
        threads = torch.get_num_threads()
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
        if torch.get_num_threads() != threads:
            torch.set_num_threads(threads)  # Starting Numba's pool resets OpenMP's thread count.
        with _workqueue_turn if numba.threading_layer() == "workqueue" else nullcontext():
            compiled(*(a.detach().numpy() if isinstance(a, torch.Tensor) else a for a in arguments))

    return run


# These are plain arithmetic, so that loops over them become vector code.


@helper
def tanh(x: float) -> float:
    """A minimax rational fit on [-7.5, 7.5], within 1e-6 of tanh everywhere."""
    x = min(max(x, f32(-7.5)), f32(7.5))
    u = x * x
    above = f32(1) + u * (
        f32(0.127539603) + u * (f32(2.73920983e-3) + u * (f32(7.49228408e-6) - u * f32(6.7588502e-9)))
    )
    below = f32(1) + u * (f32(0.460872021) + u * (f32(2.30312865e-2) + u * f32(2.02303226e-4)))
    return x * above / below


@helper
def sigmoid(x: float) -> float:
    return f32(0.5) + f32(0.5) * tanh(f32(0.5) * x)


@helper
def exp(x: float) -> float:
    """For x <= 0. The result stops at 2^-80, so that products with it stay clear of slow subnormals."""
    power = max(x * f32(1.44269504), f32(-80))
    whole = np.floor(power + f32(0.5))
    r = (power - whole) * f32(0.693147181)
    series = f32(1 / 6) + r * (f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720)))
    series = f32(1) + r * (f32(1) + r * (f32(0.5) + r * series))
    return series * np.int32(np.int32(whole + f32(127)) << 23).view(np.float32)


@helper
def largest(values: np.ndarray) -> float:
    top = values[0]
    for i in range(len(values)):
        top = max(top, values[i])
    return top


@helper
def exp_below(values: np.ndarray, top: float, out: np.ndarray) -> float:
    """Write exp(values - top) to `out`, and return its sum."""
    total = f32(0)
    for i in range(len(values)):
        term = exp(values[i] - top)
        out[i] = term
        total += term
    return total
