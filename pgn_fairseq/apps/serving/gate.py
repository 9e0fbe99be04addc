"""Which requests are let in: by their host, by the size of their body, and by how many are in flight.

Starlette has middleware for the host and for the size, but it refuses in plain text that names neither the
limit nor the remedy, and it gives a foreign host the status 400. Clients are promised JSON, and 421.
"""

import asyncio
import ipaddress
import json
import re
from collections.abc import Callable, Collection, Coroutine, Sequence
from typing import Any, TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pgn_fairseq.apps.serving.messages import Limits
from pgn_fairseq.errors import PgnError

Answer = TypeVar("Answer")

_BUSY = "the server is busy. Try again shortly."
_STOPPING = "the server is stopping. Try again shortly."
_LOCAL_NAMES = {"localhost", "127.0.0.1", "::1"}
_HOST = re.compile(r"(?:(?P<name>[a-z0-9._~-]+)|\[(?P<ipv6>[^]]+)\])(?::[0-9]*)?", re.ASCII | re.IGNORECASE)


def refusal(status: int, detail: str) -> Response:
    headers = {}
    if status == 503:
        headers["Retry-After"] = "1"
    if status in (408, 500):  # The server will close the connection, so the client must not use it again.
        headers["Connection"] = "close"
    # The JSON is escaped to ASCII, since the detail may quote half a surrogate pair.
    return Response(json.dumps({"detail": detail}), status, headers, "application/json")


def _host_name(header: str) -> str | None:
    """The name in a Host header, in one spelling and without its port. None if the header is malformed."""
    match = _HOST.fullmatch(header)
    if not match:
        return None
    if match["name"]:
        return match["name"].lower().removesuffix(".")
    try:
        return str(ipaddress.IPv6Address(match["ipv6"]))
    except ValueError:
        return None


def allowed_names(address: str, given: Sequence[str]) -> set[str] | None:
    """The names that a server on `address` answers to, or None for any. `given` holds --allow-host.

    Any web page can point a name of its own at 127.0.0.1, and the browser would then let it read the answers.
    """
    if not given and not ipaddress.ip_address(address).is_loopback:
        return None
    names = {*_LOCAL_NAMES, address}
    for value in given:
        name = _host_name(value) or _host_name(f"[{value}]")  # An IPv6 address may lack its brackets.
        if not name:
            raise PgnError(
                f"--allow-host is {value!r}, but must be one name or address, in ASCII and with no scheme or "
                "path, such as models.example.org."
            )
        names.add(name)
    return names


class Gate:
    """Middleware that checks the host and reads the whole body. If `hosts` is None, any name is allowed."""

    def __init__(self, app: ASGIApp, limits: Limits, hosts: Collection[str] | None) -> None:
        self._app, self._limits, self._hosts = app, limits, hosts
        self._arriving_bytes = 0  # The total size of the bodies that are still being received.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        unread: list[Message] = []

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        try:
            if scope["type"] == "http":
                request = Request(scope, receive)
                self._check_host(request.headers.get("host"))
                if request.method == "POST":
                    unread.append({"type": "http.request", "body": await self._body(request)})
        except HTTPException as error:
            await refusal(error.status_code, error.detail)(scope, receive, send)
        except ClientDisconnect:
            pass
        else:
            await self._app(scope, receive_again, send)

    def _check_host(self, header: str | None) -> None:
        if header is None:  # Health checks in HTTP/1.0 send no Host header. Browsers always send one.
            return
        name = _host_name(header)
        if name is None:
            raise HTTPException(400, "the Host header is not a name or an address.")
        if self._hosts is not None and name not in self._hosts:
            raise HTTPException(421, f"this server does not answer to {name}. Start it with --allow-host.")

    async def _body(self, request: Request) -> bytes:
        self._check_size(int(request.headers.get("content-length", 0)))
        if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise HTTPException(415, "send JSON, with the header Content-Type: application/json.")
        try:
            return await asyncio.wait_for(self._read(request), self._limits.max_wait_seconds)
        except asyncio.TimeoutError:
            raise HTTPException(408, f"the body took over {self._limits.max_wait_seconds} seconds.") from None

    async def _read(self, request: Request) -> bytes:
        """Unfinished bodies are bounded by their bytes. A bound on their number would let a few clients
        that send nothing shut out all others.
        """
        body = bytearray()
        try:
            async for chunk in request.stream():
                body += chunk
                self._arriving_bytes += len(chunk)
                self._check_size(len(body))
                if self._arriving_bytes > self._limits.max_requests * self._limits.max_body_bytes:
                    raise HTTPException(503, _BUSY)
        finally:
            self._arriving_bytes -= len(body)
        return bytes(body)

    def _check_size(self, size: int) -> None:
        if size > (most := self._limits.max_body_bytes):
            raise HTTPException(413, f"the body is over the limit of {most:,} bytes. Send less at a time.")


class RequestsInFlight:
    """The requests that the server is working on, and the ways in which one ends early."""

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
            raise HTTPException(503, _BUSY)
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
