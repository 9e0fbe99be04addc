"""The processes that give a model more cores."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from serving_kit import PATIENCE, until

from pgn_fairseq import workers

# The workers' function is `eval`, since they can import that quickly. The pause makes calls overlap.
PROCESS_ID = "__import__('time').sleep(0.002) or __import__('os').getpid()"


@pytest.fixture
def pool():
    return workers.Workers(slow_seconds=0.2)


def call(pool, function, batch):
    (result,) = pool.map(function, [batch], 2)
    return result


def worker_under_load(pool):
    """Keep the pool busy until another process answers, and return its id."""
    seen = set()

    def load():
        with ThreadPoolExecutor(2) as threads:
            seen.update(threads.map(lambda _: call(pool, eval, PROCESS_ID), range(20)))
        return seen - {os.getpid()}

    until(load)
    (worker,) = seen - {os.getpid()}
    return worker


def test_a_killed_worker_is_replaced_and_a_failed_call_costs_none(pool):
    first = worker_under_load(pool)
    os.kill(first, signal.SIGKILL)
    second = worker_under_load(pool)
    assert second != first
    with ThreadPoolExecutor(2) as threads:
        calls = [threads.submit(call, pool, eval, f"({PROCESS_ID}) / 0") for _ in range(20)]
    assert all(isinstance(failed.exception(), ZeroDivisionError) for failed in calls)
    assert worker_under_load(pool) == second


def test_a_worker_that_dies_while_it_starts_is_tried_again(pool, monkeypatch, tmp_path):
    tried = tmp_path / "tried"
    die_once = f"import os; os.path.exists({str(tried)!r}) or (os.mkdir({str(tried)!r}), os._exit(1)); "
    monkeypatch.setattr(workers, "_START", die_once + workers._START)
    assert worker_under_load(pool) and tried.exists()


def test_a_call_does_not_wait_for_the_end_of_a_slow_one(pool):
    began, go = threading.Event(), threading.Event()

    def work(kind):
        began.set()
        return go.wait(PATIENCE) if kind == "slow" else go.set()

    with ThreadPoolExecutor(1) as thread:
        slow = thread.submit(call, pool, work, "slow")
        assert began.wait(PATIENCE)
        call(pool, work, "quick")
        assert slow.result()


def is_running(process):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_busy_worker_ends_when_its_parent_is_killed():
    kill_parent_and_work = "(os := __import__('os')).kill(os.getppid(), 9) or __import__('time').sleep(600)"
    parent = (
        "from pgn_fairseq.workers import _Worker; worker = _Worker(); worker.ask(eval); "
        f"print(worker._process.pid, flush=True); worker.ask({kill_parent_and_work!r})"
    )
    finished = subprocess.run([sys.executable, "-c", parent], capture_output=True, timeout=PATIENCE)
    assert finished.returncode == -signal.SIGKILL
    until(lambda: not is_running(int(finished.stdout)))
