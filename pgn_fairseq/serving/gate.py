"""What is refused before a body is parsed."""

import asyncio
import json
from collections.abc import Collection

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pgn_fairseq.serving.limits import Limits


def refusal(status: int, detail: str) -> Response:
    # Escaped to ASCII, since the detail may quote half a surrogate pair.
    headers = {"Retry-After": "1"} if status == 503 else None
    return Response(json.dumps({"detail": detail}), status, headers, "application/json")


class Gate:
    """Bounds the number and the size of the bodies in memory. `hosts` are the names answered to, or None."""

    def __init__(self, app: ASGIApp, limits: Limits, hosts: Collection[str] | None) -> None:
        self._app, self._limits, self._hosts = app, limits, hosts
        self._in_hand = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            if scope["type"] == "http":
                self._check_host(Request(scope))
            if scope.get("method") == "POST":
                await self._admit(scope, receive, send)
            else:
                await self._app(scope, receive, send)
        except HTTPException as error:
            await refusal(error.status_code, error.detail)(scope, receive, send)
        except ClientDisconnect:
            pass

    def _check_host(self, request: Request) -> None:
        """Any web page can point a name of its own at 127.0.0.1, and would then be let in by the browser."""
        if self._hosts is not None and (name := request.url.hostname) not in self._hosts:
            raise HTTPException(421, f"this server does not answer to {name}. Start it with --allow-host.")

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._in_hand >= self._limits.max_requests:
            raise HTTPException(503, f"the server has {self._in_hand} requests in hand. Try again shortly.")
        self._in_hand += 1
        try:
            unread: list[Message] = [
                {"type": "http.request", "body": await self._body(Request(scope, receive))}
            ]

            async def receive_again() -> Message:
                return unread.pop() if unread else await receive()

            await self._app(scope, receive_again, send)
        finally:
            self._in_hand -= 1

    async def _body(self, request: Request) -> bytes:
        self._check_size(int(request.headers.get("content-length", 0)))
        if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise HTTPException(415, "send JSON, with the header Content-Type: application/json.")
        body = bytearray()

        async def read() -> None:
            async for part in request.stream():
                body.extend(part)
                self._check_size(len(body))

        try:
            await asyncio.wait_for(read(), self._limits.max_wait_seconds)
        except asyncio.TimeoutError:
            raise HTTPException(408, f"the body took over {self._limits.max_wait_seconds} seconds.") from None
        return bytes(body)

    def _check_size(self, size: int) -> None:
        if size > (most := self._limits.max_body_bytes):
            raise HTTPException(413, f"the body is over the limit of {most:,} bytes. Send fewer texts.")
