"""GNU OpenMP, whose threads torch and the kernels share on Linux, and making it survive `fork`."""

import ctypes
import os
import sys

import torch

_OMP_PAUSE_SOFT = 1


def _find() -> ctypes.CDLL | None:
    """torch's own copy. LLVM's and Intel's runtimes offer GNU's names too, but work otherwise."""
    if sys.platform != "linux":
        return None
    library = ctypes.CDLL(torch._C.__file__)  # A look-up here also searches the libraries that it links.
    is_gnu = hasattr(library, "omp_pause_resource_all") and not hasattr(library, "kmp_set_blocktime")
    return library if is_gnu else None


GNU_OPENMP = _find()


def start_team(size: int) -> None:
    """Give the calling thread a team. It stays, asleep, after its work: here a call that does nothing."""
    if GNU_OPENMP is not None:
        GNU_OPENMP.GOMP_parallel(GNU_OPENMP.omp_get_thread_num, None, size, 0)


def end_team() -> None:
    """End the threads that work for the calling one. Its next parallel work starts new ones."""
    if GNU_OPENMP is not None:
        GNU_OPENMP.omp_pause_resource_all(_OMP_PAUSE_SOFT)


def _adopt_numba() -> None:
    """Numba kills a child of the process that started its OpenMP layer, unless the child starts it anew."""
    if layer := sys.modules.get("numba.np.ufunc.omppool"):
        ctypes.CFUNCTYPE(None, ctypes.c_int)(layer.launch_threads)(torch.get_num_threads())


if sys.platform == "linux":
    # A child would wait for ever for a team that only its parent has.
    os.register_at_fork(before=end_team, after_in_child=_adopt_numba)
