"""What the watcher makes of the system's clocks, and what it then does to OpenMP's real threads."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from pgn_fairseq.model.kernels import threads
from pgn_fairseq.model.kernels.threads import GNU_OPENMP, Clocks, Load, Watcher, start_team

needs_openmp = pytest.mark.skipif(
    GNU_OPENMP is None or len(os.sched_getaffinity(0)) < 2, reason="needs GNU OpenMP and two cores"
)


@pytest.mark.parametrize(
    ("cores", "idle", "ran", "waited", "is_calm", "is_crowded"),
    [
        (2, 0.0, 2.0, 0.0, True, False),  # Alone, spinning.
        (2, 0.6, 1.4, 0.3, True, False),  # Alone, sleeping and waking.
        (2, 0.0, 1.0, 1.0, False, True),  # Another program has a core.
        (2, 1.0, 1.0, 1.0, False, False),  # It has ended, and ours still share one.
        (8, 0.0, 6.0, 2.0, False, False),  # Others have two cores of eight.
        (8, 6.0, 2.0, 6.0, False, False),  # A container's quota.
    ],
)
def test_a_second_on_the_clocks_tells_how_busy_the_cores_are(cores, idle, ran, waited, is_calm, is_crowded):
    before = Clocks(10, 5, {1: 3, 2: 4}, {1: 2, 2: 1})
    now = Clocks(11, 5 + idle, {1: 3 + ran, 2: 4}, {1: 2 + waited, 2: 1})
    assert Load.between(before, now, cores) == (is_calm, is_crowded, {1})


def thread_ids():
    return set(map(int, os.listdir("/proc/self/task")))


def go_through_a_busy_spell():
    cores, before = os.sched_getaffinity(0), thread_ids()
    start_team(2)
    (worker,) = thread_ids() - before
    working, before, watcher = {worker, threading.get_native_id()}, thread_ids(), Watcher()
    with ThreadPoolExecutor(1) as own_thread:
        own_thread.submit(watcher.adapt, Load(False, True, working)).result()
        spares = thread_ids() - before - {thread.native_id for thread in threading.enumerate()}
        assert len(spares) == len(cores)
        assert (len(os.sched_getaffinity(worker)), os.sched_getaffinity(0)) == (1, cores)
        for _ in range(3):
            assert spares <= thread_ids()
            own_thread.submit(watcher.adapt, Load(True, False, working)).result()
            assert os.sched_getaffinity(worker) == cores
        for _ in range(500):  # They are told to end, and do so in their own time.
            time.sleep(0.01 * bool(spares & thread_ids()))
        assert not spares & thread_ids()


@needs_openmp
def test_threads_sleep_and_gather_on_busy_cores_and_go_back_afterwards():
    with ThreadPoolExecutor(1) as leader:
        leader.submit(go_through_a_busy_spell).result()


@needs_openmp
@pytest.mark.parametrize(
    ("count", "variable", "watchers"), [(2, None, 1), (1, None, 0), (2, "OMP_WAIT_POLICY", 0)]
)
def test_one_watcher_starts_unless_there_is_one_thread_or_the_user_chose(
    monkeypatch, count, variable, watchers
):
    started = []
    monkeypatch.setattr(os, "environ", {variable: "ACTIVE"} if variable else {})
    monkeypatch.setattr(torch, "get_num_threads", lambda: count)
    monkeypatch.setattr(threads, "_watchers", {})
    monkeypatch.setattr(Watcher, "start", lambda watcher: started.append(watcher))
    threads.share_cores()
    threads.share_cores()
    assert len(started) == watchers
