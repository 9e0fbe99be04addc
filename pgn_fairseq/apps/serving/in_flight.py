"""The requests that the server is working on, and the ways in which one ends early."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import Request

from pgn_fairseq.apps.serving.gate import BUSY

Answer = TypeVar("Answer")

_STOPPING = "the server is stopping. Try again shortly."


class RequestsInFlight:
    def __init__(self, max_requests: int) -> None:
        self._max_requests = max_requests
        self._tasks: set[asyncio.Task[Any]] = set()
        self._has_stopped = False

    def __len__(self) -> int:
        return len(self._tasks)

    async def answer(self, request: Request, work: Callable[[], Coroutine[Any, Any, Answer]]) -> Answer:
        """Run `work` if there is room for it. It is cancelled if the client leaves, or by `stop`."""
        if self._has_stopped:
            raise HTTPException(503, _STOPPING)
        if len(self) >= self._max_requests:
            raise HTTPException(503, BUSY)
        task = asyncio.create_task(work())
        # The body has been read, so the only message that can still come is a disconnect.
        hang_up = asyncio.ensure_future(request.receive())
        hang_up.add_done_callback(lambda _: task.cancel())
        self._tasks.add(task)
        try:
            await asyncio.wait([task])
        finally:
            self._tasks.remove(task)
            hang_up.cancel()
        if task.cancelled():
            raise HTTPException(503, _STOPPING)  # If the client has left, uvicorn sends nothing.
        return task.result()

    def stop(self) -> None:
        self._has_stopped = True
        for task in self._tasks:
            task.cancel()
