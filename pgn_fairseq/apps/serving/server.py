"""The server's connections: listening, dropping clients that stall, and stopping within a bounded time.

uvicorn waits without limit for a request's headers, and for a client to read its response. An application
can see neither wait, so the limits are in a subclass of uvicorn's connection class.
"""

import asyncio
import ipaddress
import os
import signal
import socket
import time
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from functools import partial
from typing import Any

import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.h11_impl import H11Protocol

from pgn_fairseq.apps.serving.app import create_app
from pgn_fairseq.apps.serving.gate import allowed_names
from pgn_fairseq.apps.serving.home import Home
from pgn_fairseq.apps.serving.messages import Limits
from pgn_fairseq.decoding.model import Model
from pgn_fairseq.errors import PgnError
from pgn_fairseq.settings.flags import require

GRACE_SECONDS = 5  # The longest wait for a client once the server is stopping.
_CHECK_SECONDS = 0.25
_SPARE_FILES = 100  # For the model, its workers' pipes, and connections that were accepted just now.
_CONNECTIONS_ACCEPTED_AT_ONCE = 16


def listen(host: str, port: int) -> socket.socket:
    require("port", port, 0, 2**16)
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise PgnError(f"cannot listen on {host}, port {port}: {reason}. Change --host or --port.") from None
    # asyncio sets TCP_NODELAY only on sockets that it creates. Without it each answer waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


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


class Server(uvicorn.Server):
    """At shutdown, running requests have `max_wait_seconds` to finish. Any that take longer get a 503."""

    def __init__(self, app: FastAPI, limits: Limits) -> None:
        self.app, self._limits = app, limits
        config = uvicorn.Config(
            app,
            http=partial(Connection, max_wait_seconds=limits.max_wait_seconds),  # type: ignore[arg-type]
            ws="none",
            lifespan="off",
            log_level="warning",
            backlog=_CONNECTIONS_ACCEPTED_AT_ONCE,
            # This is a last resort, for a connection that arrives in the very moment of the signal.
            timeout_graceful_shutdown=limits.max_wait_seconds + 2 * GRACE_SECONDS,
        )
        super().__init__(config)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        # asyncio uses `backlog` both for how many connections it accepts at once and for the system's queue.
        # The first must be small, or a burst would use up the open files. So the queue is lengthened here.
        for listener in sockets or []:
            listener.listen(socket.SOMAXCONN)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        in_flight = self.app.state.in_flight
        asyncio.get_running_loop().call_later(self._limits.max_wait_seconds, in_flight.stop)
        await super().shutdown(sockets)
        # A second Ctrl-C skips the waiting. Requests that asyncio had to cancel would each log a traceback.
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        if self.server_state.tasks:
            await asyncio.wait(self.server_state.tasks, timeout=1)


def serve(
    model: Model,
    listener: socket.socket,
    limits: Limits,
    allowed_hosts: Sequence[str],
    defaults: Mapping[str, object],
    home: Home,
) -> None:
    """Answer until SIGTERM or Ctrl-C. If the model is still in a call after that, this ends the process."""
    address, port = listener.getsockname()[:2]
    app = create_app(model, limits, allowed_names(address, allowed_hosts), defaults, home)
    server = Server(app, limits)
    # After stopping, uvicorn raises SIGTERM again. This handler absorbs it, so that the exit status is 0.
    signal.signal(signal.SIGTERM, server.handle_exit)
    host = f"[{address}]" if ":" in address else address
    print(f"Serving at http://{host}:{port}/ (Ctrl-C stops it).", flush=True)
    if not ipaddress.ip_address(address).is_loopback:
        print("Other machines can reach it, and it asks for no password.", flush=True)
    status = 1
    try:
        server.run([listener])
        status = 0
    except KeyboardInterrupt:
        status = 130
        raise
    finally:
        if app.state.queue.is_decoding:
            os._exit(status)  # Nobody wants that call's result, but an ordinary exit would wait for it.
