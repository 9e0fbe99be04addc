"""Dropping clients that stall.

uvicorn waits without limit for a request's headers, and for a client to read its response. An application
can see neither wait, so the limits are in a subclass of uvicorn's connection class.
"""

import asyncio
import os
import time
from enum import Enum, auto
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

GRACE_SECONDS = 5  # The longest wait for a client once the server is stopping.
_CHECK_SECONDS = 0.25
_SPARE_FILES = 100  # For the model, its workers' pipes, and connections that were accepted just now.


def most_connections() -> int:
    """A connection takes one of the process's open files, and a second while it is sent a file."""
    return max(os.sysconf("SC_OPEN_MAX") - _SPARE_FILES, 2) // 2


class _WaitsFor(Enum):
    BODY = auto()  # The gate limits this wait, since it can answer with a 408.
    ANSWER = auto()  # This is the only wait that is not the client's doing.
    CLIENT = auto()  # The client has a response to read, or the headers of a request to send.


class Connection(H11Protocol):
    """The limit is on the whole of a wait, so a client gains nothing by moving a byte now and then."""

    def __init__(self, *args: Any, max_wait_seconds: float, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._max_wait_seconds = max_wait_seconds
        self._is_stopping = False
        self._wait = (self.cycle, _WaitsFor.CLIENT)
        self._waiting_since = time.monotonic()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._next_check = self.loop.call_later(_CHECK_SECONDS, self._check)
        if len(self.connections) > most_connections():
            self._make_room()

    def connection_lost(self, exc: Exception | None) -> None:
        self._next_check.cancel()
        super().connection_lost(exc)

    def shutdown(self) -> None:
        self._is_stopping = True
        self._waiting_since = time.monotonic()
        super().shutdown()

    def _waits_for(self) -> _WaitsFor:
        # uvicorn's `cycle` is the latest request with its response.
        if self.cycle is None or self.cycle.response_started or self.flow.write_paused:
            return _WaitsFor.CLIENT
        return _WaitsFor.BODY if self.cycle.more_body else _WaitsFor.ANSWER

    def _check(self) -> None:
        self._next_check = self.loop.call_later(_CHECK_SECONDS, self._check)
        waits_for = self._waits_for()
        if self._wait != (self.cycle, waits_for):
            self._wait = (self.cycle, waits_for)
            self._waiting_since = time.monotonic()
        waited = time.monotonic() - self._waiting_since
        has_stalled = waits_for is _WaitsFor.CLIENT and waited > self._max_wait_seconds
        delays_the_stop = self._is_stopping and waits_for is not _WaitsFor.ANSWER and waited > GRACE_SECONDS
        if has_stalled or delays_the_stop:
            self.transport.abort()  # `close` would wait until the client has read everything.

    def _make_room(self) -> None:
        """Drop the connection that has waited longest for its client, before open files run out."""
        idle = [
            other
            for other in self.connections
            if isinstance(other, Connection) and other._waits_for() is not _WaitsFor.ANSWER
        ]
        oldest = min(idle, key=lambda connection: connection._waiting_since)  # `idle` holds at least `self`.
        self.connections.discard(oldest)
        oldest.transport.abort()
