"""The threads that decode. Texts that wait with the same settings go to the model in one call."""

import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from threading import Lock
from typing import TYPE_CHECKING

from pgn_fairseq.serving.messages import Settings

if TYPE_CHECKING:
    from pgn_fairseq.pipeline.model import Model, Result
    from pgn_fairseq.viewer.trace import Trace

# One call uses every core, and two quick ones only fight over the GIL. A second may pass one that is slow.
_CALLS_AT_ONCE, _SLOW_SECONDS = 2, 0.5
_TEXTS_PER_CALL, _CHARACTERS_PER_CALL = 64, 200_000


@dataclass(eq=False)
class _Job:
    texts: Sequence[str]
    settings: Settings
    answer: "Future[list[Result]]" = field(default_factory=Future)


class Decoder:
    """Cancelling a future that has not started drops its work."""

    def __init__(self, model: "Model") -> None:
        self._model = model
        self._threads = ThreadPoolExecutor(_CALLS_AT_ONCE, "decode")
        self._waiting: deque[_Job] = deque()
        self._lock = Lock()  # Of `_waiting`.
        self._turn, self._turn_began = Lock(), 0.0

    def results(self, texts: Sequence[str], settings: Settings) -> "Future[list[Result]]":
        job = _Job(texts, settings)
        with self._lock:
            self._waiting.append(job)
        job.answer.add_done_callback(lambda answer: self._forget(job) if answer.cancelled() else None)
        self._threads.submit(self._decode_next)
        return job.answer

    def trace(self, text: str, settings: Settings) -> "Future[Trace]":
        return self._threads.submit(self._model.trace, text, **settings)

    def close(self) -> None:
        self._threads.shutdown()

    def _forget(self, job: _Job) -> None:
        with self._lock:
            if job in self._waiting:
                self._waiting.remove(job)

    def _decode_next(self) -> None:
        if not self._waiting:  # An earlier call took this job along.
            return
        has_turn = self._turn.acquire(timeout=max(self._turn_began + _SLOW_SECONDS - time.monotonic(), 0))
        try:
            if has_turn:
                self._turn_began = time.monotonic()
            self._decode(self._take())
        finally:
            if has_turn:
                self._turn.release()

    def _take(self) -> list[_Job]:
        """The oldest job, and those that can share its call."""
        taken: list[_Job] = []
        texts = characters = 0
        with self._lock:
            for job in list(self._waiting):
                if taken and job.settings != taken[0].settings:
                    continue
                texts, characters = texts + len(job.texts), characters + sum(map(len, job.texts))
                if taken and (texts > _TEXTS_PER_CALL or characters > _CHARACTERS_PER_CALL):
                    break
                taken.append(job)
                self._waiting.remove(job)
        return [job for job in taken if job.answer.set_running_or_notify_cancel()]

    def _decode(self, jobs: list[_Job]) -> None:
        if not jobs:
            return
        try:
            texts = [text for job in jobs for text in job.texts]
            results = iter(list(self._model.results(texts, **jobs[0].settings)))
        except Exception as error:
            if len(jobs) == 1:
                jobs[0].answer.set_exception(error)
                return
            for job in jobs:  # One client's text must not fail another's request.
                self._decode([job])
            return
        for job in jobs:
            job.answer.set_result(list(islice(results, len(job.texts))))
