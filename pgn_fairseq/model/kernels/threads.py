"""Keeping several threads from being slower than one while other programs use the cores.

`OMP_WAIT_POLICY` is read when torch is imported, which is before this package is, and fewer threads would
change the order of sums, and so a seeded run. So a watcher changes only how the threads wait, and where:

- On free cores they spin, as GNU OpenMP does by default. That is fastest.
- Once they queue for cores, they sleep instead. GNU OpenMP hardly spins while it has more threads than there
  are cores (see GOMP_SPINCOUNT in its manual), so the watcher keeps a spare team asleep.
- If there is only about one core to be had, they join their leader on its core. Spread out, each of the
  thousands of hand-overs in a second would wait for another program's turn to end.
"""

import ctypes
import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import torch

_USERS_OWN_CHOICES = {"OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY"}
_SECONDS_BETWEEN_LOOKS = 0.1
_SECONDS_IN_USE = 3  # After this long without a kernel, the program's threads are left where they like.
_BUSY_WAIT_SHARE = 0.15  # Time in the queue for a core, over time on one.
_ALONE_WAIT_SHARE = 0.5  # With the cores to ourselves, a little of that is only the cost of waking up.
_ALONE_SLACK = 0.25  # Cores.
_CALM_LOOKS = 3  # In a row, before spinning again.
_CORES_WORTH_SPREADING = 1.5
_TASKS = Path("/proc/self/task")


class Clocks(NamedTuple):
    """Running totals, in seconds."""

    wall: float
    idle: float  # Of the cores that this process may use.
    ran: dict[int, float]  # For each thread.
    waited: dict[int, float]


class Load(NamedTuple):
    is_calm: bool
    is_crowded: bool
    working: set[int]  # The threads that ran.

    @classmethod
    def between(cls, before: Clocks, now: Clocks, all_cores: int) -> "Load":
        ran = {thread: total - before.ran.get(thread, 0) for thread, total in now.ran.items()}
        waited = sum(total - before.waited.get(thread, 0) for thread, total in now.waited.items())
        cores = (sum(ran.values()) + now.idle - before.idle) / (now.wall - before.wall)
        share = _ALONE_WAIT_SHARE if cores > all_cores - _ALONE_SLACK else _BUSY_WAIT_SHARE
        is_calm = waited < share * sum(ran.values())
        return cls(is_calm, cores < _CORES_WORTH_SPREADING, {thread for thread in ran if ran[thread] > 0})


class Watcher(threading.Thread):
    def __init__(self) -> None:
        super().__init__(name="pgn-share-cores", daemon=True)
        self._cores = os.sched_getaffinity(0)
        self._calm_looks, self._has_spares = 0, False
        self._own_cores: dict[int, set[int]] = {}  # Of the threads that were moved.
        self._in_use = threading.Event()
        self.note_use()

    def note_use(self) -> None:
        self._leader = threading.get_native_id()
        self._last_use = time.monotonic()
        if not self._in_use.is_set():
            self._in_use.set()

    def run(self) -> None:
        while self._in_use.wait():
            self._allow_spinning(self._calm_looks >= _CALM_LOOKS)
            before = self._read_clocks()
            while time.monotonic() - self._last_use < _SECONDS_IN_USE:
                time.sleep(_SECONDS_BETWEEN_LOOKS)
                now = self._read_clocks()
                self.adapt(Load.between(before, now, len(self._cores)))
                before = now
            self._scatter()
            self._in_use.clear()

    def adapt(self, load: Load) -> None:
        if load.working:
            self._calm_looks = self._calm_looks + 1 if load.is_calm else 0
        self._allow_spinning(self._calm_looks >= _CALM_LOOKS)
        if not load.is_crowded:
            self._scatter()
        elif not load.is_calm:
            self._gather(load.working)

    def _allow_spinning(self, allowed: bool) -> None:
        if allowed and self._has_spares:
            end_team()
        elif not allowed and not self._has_spares:
            start_team(len(self._cores) + 1)
        self._has_spares = not allowed

    def _gather(self, working: set[int]) -> None:
        """Python's own threads stay free: the system places them best, and subprocesses take after them."""
        with suppress(OSError):  # A thread may end at any time.
            core = int((_TASKS / str(self._leader) / "stat").read_bytes().rpartition(b")")[2].split()[36])
            for thread in working - {thread.native_id for thread in threading.enumerate()} - {self._leader}:
                self._own_cores.setdefault(thread, os.sched_getaffinity(thread))
                os.sched_setaffinity(thread, {core})

    def _scatter(self) -> None:
        while self._own_cores:
            thread, cores = self._own_cores.popitem()
            with suppress(OSError):
                if (_TASKS / str(thread)).exists():  # Or else its number may be another program's by now.
                    os.sched_setaffinity(thread, cores)

    def _read_clocks(self) -> Clocks:
        """Where the system does not tell the times, the threads never spin and are never moved."""
        ran, waited, idle = {}, {}, 0.0
        with suppress(OSError):
            names = {f"cpu{core}" for core in self._cores}
            rows = map(str.split, Path("/proc/stat").read_text().splitlines())
            idle = sum(int(row[4]) + int(row[5]) for row in rows if row[0] in names) / os.sysconf(
                "SC_CLK_TCK"
            )
            for thread in set(map(int, os.listdir(_TASKS))) - {threading.get_native_id()}:
                with suppress(OSError):
                    on_core, in_queue, _ = (_TASKS / str(thread) / "schedstat").read_bytes().split()
                    ran[thread], waited[thread] = int(on_core) / 1e9, int(in_queue) / 1e9
        return Clocks(time.monotonic(), idle, ran, waited)


_watchers: dict[int, Watcher] = {}  # By process, since a fork inherits this but not the thread.


def share_cores() -> None:
    """Have the next seconds of torch's work watched. Each kernel calls this."""
    if watcher := _watchers.get(os.getpid()):
        watcher.note_use()
    elif GNU_OPENMP is not None and torch.get_num_threads() > 1 and _USERS_OWN_CHOICES.isdisjoint(os.environ):
        watcher = Watcher()
        if _watchers.setdefault(os.getpid(), watcher) is watcher:
            watcher.start()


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
