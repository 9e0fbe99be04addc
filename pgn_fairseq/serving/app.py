"""The routes."""

import asyncio
from collections.abc import AsyncIterator, Collection
from concurrent.futures import Future
from contextlib import asynccontextmanager
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, TypeVar

from fastapi import FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, Response
from fastapi_offline import FastAPIOffline

from pgn_fairseq import __version__
from pgn_fairseq.errors import PgnError
from pgn_fairseq.serving import messages
from pgn_fairseq.serving.decoder import Decoder
from pgn_fairseq.serving.gate import Gate, refusal
from pgn_fairseq.serving.home import render_home
from pgn_fairseq.serving.limits import Limits
from pgn_fairseq.viewer.example import render_example

if TYPE_CHECKING:
    from pgn_fairseq.pipeline.model import Model, Result

Answer = TypeVar("Answer")

_REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": messages.Refusal, "description": reason}
    for status, reason in {
        413: "The body is too large.",
        415: "The body is not marked as JSON.",
        422: "A field is wrong, or past a limit.",
        503: "The server is overloaded. Try again.",
    }.items()
}


def create_app(model: "Model", limits: Limits, hosts: Collection[str] | None = None) -> FastAPI:
    """`hosts` are the names that the server answers to; None is any."""
    decoder, home = Decoder(model), render_home()
    generate_request, view_request = messages.request_types(limits)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        decoder.close()

    app = FastAPIOffline(
        title="pgn serve",
        version=__version__,
        description="A setting that is left out is the model's own.",
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},  # Or the page sends its address to swagger.io.
        lifespan=lifespan,
    )
    app.add_middleware(Gate, limits, hosts)

    @app.exception_handler(RequestValidationError)
    async def refuse_body(_: Request, error: RequestValidationError) -> Response:
        return refusal(422, messages.explain(error.errors()))

    @app.exception_handler(PgnError)
    async def refuse_settings(_: Request, error: PgnError) -> Response:
        return refusal(422, messages.in_json_names(str(error)))

    @app.post("/generate", responses=_REFUSALS)
    async def generate(body: generate_request, request: Request) -> messages.Results:  # type: ignore[valid-type]
        """An output for each text."""
        texts, settings = messages.unpack(body, model.spec.search, limits)
        results = await _in_turn(decoder.results(texts, settings), request, limits)
        return messages.Results(results=list(map(_as_message, results)))

    @app.post("/view", include_in_schema=False)
    async def view(body: view_request, request: Request) -> HTMLResponse:  # type: ignore[valid-type]
        (text,), settings = messages.unpack(body, model.spec.search, limits)
        trace = await _in_turn(decoder.trace(text, settings), request, limits)
        return HTMLResponse(await asyncio.to_thread(render_example, trace))

    @app.get("/health")
    async def health() -> dict[str, Any]:
        """Answers also under overload, and states the limits."""
        return {"status": "ok", "version": __version__, "limits": asdict(limits)}

    @app.get("/", include_in_schema=False)
    async def show_home() -> HTMLResponse:
        return HTMLResponse(home)

    return app


async def _in_turn(work: "Future[Answer]", request: Request, limits: Limits) -> Answer:
    """The answer, unless the client leaves or the wait runs out before the work has started."""
    answer = asyncio.wrap_future(work)
    hang_up = asyncio.ensure_future(request.receive())  # The body is read, so nothing else can come.
    either: list[asyncio.Future[Any]] = [answer, hang_up]
    await asyncio.wait(either, timeout=limits.max_wait_seconds, return_when=asyncio.FIRST_COMPLETED)
    hang_up.cancel()
    if work.cancel():
        detail = f"the request did not get its turn in {limits.max_wait_seconds} seconds. Try again shortly."
        raise HTTPException(503, detail, {"Retry-After": "1"})
    return await answer


def _as_message(result: "Result") -> messages.Result:
    outputs = [messages.Output(text=output.text, score=output.score) for output in result.outputs]
    return messages.Result(
        **dict(outputs[0]),
        confidence=result.confidence,
        warnings=result.warnings,
        truncated=result.truncated,
        nbest=outputs,
    )
