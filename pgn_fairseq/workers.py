"""More cores for work that holds Python's lock, as tokenizing and an exported model's search do.

A call runs in this process if that is free, and else in a worker process. Workers start only once calls
queue up, and end with this process. multiprocessing would not do: it runs the user's script again in each
worker, or forks a process that has threads.
"""

import os
import pickle
import subprocess
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, LifoQueue
from typing import Any, Generic, TypeVar

Result = TypeVar("Result")

_WAITING_TEXTS_FOR_A_START = 24  # Less work than that is done sooner than a process starts.
_WORKER_LOST = (OSError, EOFError, pickle.PickleError)
_START = "import sys; sys.path[:] = sys.argv[1:]; from pgn_fairseq.workers import serve; serve()"


class _Worker:
    def __init__(self) -> None:
        # It gets a session of its own, so that Ctrl-C stops only the caller.
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-c", _START, *sys.path],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True,
        )  # fmt: skip
        self.stop = weakref.finalize(self, _stop, self._process, os.getpid())

    def ask(self, question: object) -> Any:
        assert self._process.stdin and self._process.stdout
        pickle.dump(question, self._process.stdin)
        self._process.stdin.flush()
        return pickle.load(self._process.stdout)


def _stop(process: "subprocess.Popen[bytes]", parent: int) -> None:
    if os.getpid() == parent:  # A fork leaves it to the process that started it.
        with suppress(OSError), process:
            process.kill()


def serve() -> None:
    """A worker's main loop. The first question is the function to call, and each later one its argument.

    An answer says whether the call succeeded, and holds its result.
    """
    exit_with_parent(os.getppid())  # A busy worker would not notice that its pipe has closed.
    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    function, answer = pickle.load(sys.stdin.buffer), (True, None)
    while True:
        pickle.dump(answer, answers)
        answers.flush()
        argument = pickle.load(sys.stdin.buffer)
        try:
            answer = True, function(argument)
        except Exception:
            answer = False, None


def exit_with_parent(parent: int) -> None:
    """From now on, end this process when its parent has ended, even by a `kill -9`."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class Workers(Generic[Result]):
    def __init__(self, slow_seconds: float | None = None) -> None:
        """No call waits behind one that has run in this process for more than `slow_seconds`."""
        self._slow_seconds, self._processes = slow_seconds, 1
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._owner = os.getpid()
        self._free: LifoQueue[_Worker | None] = LifoQueue()
        self._free.put(None)  # None stands for this process.
        self._busy_since = 0.0  # When this process last took a call.
        self._calls = self._waiting_texts = self._started = 0
        self._waiting_texts_for_a_start = _WAITING_TEXTS_FOR_A_START
        self._counting = threading.Lock()

    def map(
        self, function: Callable[[Any], Result], batches: Sequence[Sized], processes: int
    ) -> Iterator[Result]:
        """The result for each batch of texts, in order, from at most `processes` that include this one.

        A worker keeps its copy of `function`, so that must be the same at every call.
        """
        self._processes = processes
        if self._owner != os.getpid():  # After a fork, the workers are the parent's.
            self._start_afresh()
        if self._processes == 1:
            yield from map(function, batches)
            return
        if len(batches) == 1:  # Other threads may be calling too, so even this one may go to a worker.
            yield self._call(function, batches[0])
            return
        threads = ThreadPoolExecutor(self._processes)
        under_way: deque[Future[Result]] = deque()
        try:
            for batch in batches:
                under_way.append(threads.submit(self._call, function, batch))
                if len(under_way) > 4 * self._processes:  # Results that wait would fill the memory.
                    yield under_way.popleft().result()
            while under_way:
                yield under_way.popleft().result()
        finally:
            threads.shutdown(cancel_futures=True)

    def _call(self, function: Callable[[Any], Result], batch: Sized) -> Result:
        self._count_call(function, len(batch))
        try:
            return self._call_where_free(function, batch)
        finally:
            with self._counting:
                self._calls -= 1

    def _call_where_free(self, function: Callable[[Any], Result], batch: Sized) -> Result:
        patience = None
        if self._slow_seconds is not None:
            patience = max(self._busy_since + self._slow_seconds - time.monotonic(), 0)
        try:
            worker = self._free.get(timeout=patience)
        except Empty:
            return function(batch)  # This process is in a slow call, so the new one runs beside it.
        if worker is None:
            self._busy_since = time.monotonic()
            try:
                return function(batch)
            finally:
                self._free.put(None)
        try:
            succeeded, result = worker.ask(batch)
        except _WORKER_LOST:
            worker.stop()
            with self._counting:
                self._started -= 1  # Another starts when calls queue up again.
            return function(batch)
        self._free.put(worker)
        # A call that failed there is repeated here, so that the caller gets its error and traceback.
        return result if succeeded else function(batch)

    def _count_call(self, function: Callable[[Any], Result], texts: int) -> None:
        """Start a worker in the background if enough texts have had to wait."""
        with self._counting:
            self._calls += 1
            if self._calls > 1:
                self._waiting_texts += texts
            has_room = self._started + 1 < min(self._calls, self._processes)
            if has_room and self._waiting_texts >= self._waiting_texts_for_a_start:
                self._started += 1
                threading.Thread(target=self._start_worker, args=(function,), daemon=True).start()

    def _start_worker(self, function: Callable[[Any], Result]) -> None:
        try:
            worker = _Worker()
            worker.ask(function)
        except _WORKER_LOST:
            with self._counting:
                self._started -= 1
                # The cause may last, as a lack of memory does, so each new try comes twice as late.
                self._waiting_texts = 0
                self._waiting_texts_for_a_start *= 2
        else:
            self._free.put(worker)
