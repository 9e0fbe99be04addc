"""More cores for a stepper that takes one text at a time.

Threads alone gain little: a step is so short that they wait for the interpreter's lock. So while this
process is busy, texts go to others like it. They start only once there is a queue, and end with this one.
multiprocessing would not do: it runs the user's script again in each, or forks a process that has threads.
"""

import os
import pickle
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from queue import LifoQueue
from typing import Any, Generic, TypeVar

from pgn_fairseq.spec.batching import usable_cores

Result = TypeVar("Result")

_MOST_PROCESSES = 16
_WAITS_FOR_A_START = 24  # Less work than that is done sooner than a process starts.
_START = "import sys; sys.path[:] = sys.argv[1:]; from pgn_fairseq.pipeline.workers import serve; serve()"


def core_count() -> int:
    return min(usable_cores(), _MOST_PROCESSES)


class _Worker:
    def __init__(self) -> None:
        # In its own session, so that Ctrl-C stops only the caller.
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
    """The first question is the function to call, and each later one its arguments."""
    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    function, answer = pickle.load(sys.stdin.buffer), None
    while True:
        pickle.dump(answer, answers)
        answers.flush()
        answer = function(*pickle.load(sys.stdin.buffer))


class Workers(Generic[Result]):
    def __init__(self) -> None:
        self.owner = os.getpid()
        self._free: LifoQueue[_Worker | None] = LifoQueue()
        self._free.put(None)  # This process.
        self._calls = self._waits = self._started = 0
        self._counting = threading.Lock()

    def call(self, function: Callable[..., Result], *arguments: object) -> Result:
        """Here, or in a process that has a copy of `function`. That must be the same at every call."""
        self._enter(function)
        try:
            return self._call(function, arguments)
        finally:
            with self._counting:
                self._calls -= 1

    def _call(self, function: Callable[..., Result], arguments: tuple[object, ...]) -> Result:
        if (worker := self._free.get()) is None:
            try:
                return function(*arguments)
            finally:
                self._free.put(None)
        try:
            result: Result = worker.ask(arguments)
        except (OSError, EOFError, pickle.PickleError):
            worker.stop()  # It was killed, or it met an error, which the call raises here too.
            return function(*arguments)
        self._free.put(worker)
        return result

    def _enter(self, function: Callable[..., Result]) -> None:
        with self._counting:
            self._calls += 1
            self._waits += self._calls > 1
            if self._waits >= _WAITS_FOR_A_START and self._started + 1 < min(self._calls, core_count()):
                self._started += 1
                threading.Thread(target=self._start, args=(function,), daemon=True).start()

    def _start(self, function: Callable[..., Result]) -> None:
        with suppress(OSError, EOFError, pickle.PickleError):  # Then this process does it all.
            worker = _Worker()
            worker.ask(function)
            self._free.put(worker)
