"""What is refused before a body is parsed.

Starlette has middleware for the host and for the size, but it refuses in plain text that names neither the
limit nor the remedy, and it gives a foreign host the status 400. Clients are promised JSON, and 421.
"""

import asyncio
import json
from collections.abc import Collection

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pgn_fairseq.apps.serving.hosts import host_name
from pgn_fairseq.apps.serving.request_limits import Limits

BUSY = "the server is busy. Try again shortly."


def refusal(status: int, detail: str) -> Response:
    headers = {}
    if status == 503:
        headers["Retry-After"] = "1"
    if status in (408, 500):  # The server will close the connection, so the client must not use it again.
        headers["Connection"] = "close"
    # The JSON is escaped to ASCII, since the detail may quote half a surrogate pair.
    return Response(json.dumps({"detail": detail}), status, headers, "application/json")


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
        name = host_name(header)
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
                    raise HTTPException(503, BUSY)
        finally:
            self._arriving_bytes -= len(body)
        return bytes(body)

    def _check_size(self, size: int) -> None:
        if size > (most := self._limits.max_body_bytes):
            raise HTTPException(413, f"the body is over the limit of {most:,} bytes. Send less at a time.")
