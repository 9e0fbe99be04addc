"""Listening, and stopping without dropping a request."""

import ipaddress
import signal
import socket
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import uvicorn

from pgn_fairseq.errors import PgnError
from pgn_fairseq.serving.app import create_app
from pgn_fairseq.serving.limits import Limits
from pgn_fairseq.spec.bounds import require

if TYPE_CHECKING:
    from pgn_fairseq.pipeline.model import Model

_OWN_NAMES = {"localhost", "127.0.0.1", "::1"}


def listen(host: str, port: int) -> socket.socket:
    require("port", port, 0, 2**16)
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise PgnError(f"cannot listen on {host}, port {port}: {reason}. Change --host or --port.") from None
    # asyncio does this only for its own sockets. Without it each answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(
    model: "Model",
    listener: socket.socket,
    limits: Limits,
    allowed_hosts: Sequence[str] = (),
    tell: Callable[[str], None] = print,
) -> None:
    """Answer until SIGTERM or Ctrl-C, then finish the requests in hand."""
    address, port = listener.getsockname()[:2]
    is_local = ipaddress.ip_address(address).is_loopback
    hosts = {*_OWN_NAMES, address, *map(str.lower, allowed_hosts)} if is_local or allowed_hosts else None
    server = uvicorn.Server(uvicorn.Config(create_app(model, limits, hosts), log_level="warning", ws="none"))
    # Once it has stopped, uvicorn raises the signal again for this handler, so the exit status is 0.
    signal.signal(signal.SIGTERM, server.handle_exit)
    tell(f"Serving at http://{f'[{address}]' if ':' in address else address}:{port}/ (Ctrl-C stops it).")
    if not is_local:
        tell("Other machines can reach it, and it asks for no password.")
    server.run([listener])
