"""Listening, and stopping within a bounded time."""

import asyncio
import ipaddress
import os
import signal
import socket
from collections.abc import Mapping, Sequence
from functools import partial

import uvicorn
from fastapi import FastAPI

from pgn_fairseq.apps.serving.app import create_app
from pgn_fairseq.apps.serving.connection import GRACE_SECONDS, Connection
from pgn_fairseq.apps.serving.home import Home
from pgn_fairseq.apps.serving.hosts import allowed_names
from pgn_fairseq.apps.serving.request_limits import Limits
from pgn_fairseq.decoding.model import Model
from pgn_fairseq.errors import PgnError
from pgn_fairseq.settings.flags import require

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
