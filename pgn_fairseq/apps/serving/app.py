"""The routes."""

import asyncio
from collections.abc import Collection, Mapping
from dataclasses import asdict
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse, RedirectResponse, Response
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from pgn_fairseq import __version__
from pgn_fairseq.apps.serving import messages
from pgn_fairseq.apps.serving.gate import Gate, RequestsInFlight, refusal
from pgn_fairseq.apps.serving.home import Home, render_home
from pgn_fairseq.apps.serving.messages import Limits
from pgn_fairseq.apps.serving.request_queue import RequestQueue
from pgn_fairseq.decoding.model import Model, Result
from pgn_fairseq.errors import PgnError
from pgn_fairseq.viewer.example import render_example

_TITLE = "pgn serve"
_REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": messages.Refusal, "description": reason}
    for status, reason in {
        413: "The body is too large.",
        415: "The body is not marked as JSON.",
        422: "A field is wrong, or past a limit.",
        503: "The server is overloaded, or is stopping. Try again.",
    }.items()
}


def create_app(
    model: Model,
    limits: Limits,
    hosts: Collection[str] | None = None,
    defaults: Mapping[str, object] | None = None,
    home: Home | None = None,
) -> FastAPI:
    """`hosts` are the names that the server answers to, and None allows any name.

    `defaults` are search settings for the requests that do not give them.
    """
    default_settings = dict(defaults or {})
    home = home or Home()
    model.spec.search_with(**default_settings)  # A bad flag then fails once, at start-up.
    queue = RequestQueue(model, limits)
    in_flight = RequestsInFlight(limits.max_requests)
    fields = model.source_fields
    generate_request = messages.generate_request_type(limits, fields, home.sample(fields))
    most_typed_characters = min(limits.max_text_characters, limits.max_request_characters)
    view_request = messages.view_request_type(messages.input_type(fields, most_typed_characters))
    home_page = render_home(home, fields, most_typed_characters)

    # Every address that the server hands out is relative, so that it works under any sub-path of a proxy.
    app = FastAPIOffline(
        title=_TITLE,
        version=__version__,
        description="A setting that is left out is that of the server's flags, or else the model's own.",
        docs_url=None,
        redoc_url=None,
        static_url="/static",
        servers=[{"url": "."}],
        redirect_slashes=False,
    )
    app.state.queue, app.state.in_flight = queue, in_flight
    app.add_middleware(Gate, limits, hosts)
    _add_refusals(app)

    @app.post("/generate", responses=_REFUSALS)
    async def generate(body: generate_request, request: Request) -> messages.Results:  # type: ignore[valid-type]
        """An output for each text."""
        texts, nbest, given = messages.unpack(body, limits)
        results = await in_flight.answer(
            request, lambda: queue.results(texts, nbest, default_settings | given)
        )
        return messages.Results(results=[_as_message(result) for result in results])

    @app.post("/view", include_in_schema=False)
    async def view(body: view_request, request: Request) -> HTMLResponse:  # type: ignore[valid-type]
        async def traced_example() -> str:
            trace = await queue.trace(vars(body)["text"], default_settings)
            return await asyncio.to_thread(render_example, trace)

        return HTMLResponse(await in_flight.answer(request, traced_example))

    @app.get("/health")
    async def health() -> dict[str, Any]:
        """Answers also under overload, and states the load and the limits."""
        return {"status": "ok", "version": __version__, "requests": len(in_flight), "limits": asdict(limits)}

    @app.get("/", include_in_schema=False)
    async def show_home() -> HTMLResponse:
        return HTMLResponse(home_page)

    @app.get("/docs", include_in_schema=False)
    async def show_docs() -> HTMLResponse:
        return get_swagger_ui_html(
            title=_TITLE,
            openapi_url="openapi.json",
            swagger_js_url="static/swagger-ui-bundle.js",
            swagger_css_url="static/swagger-ui.css",
            swagger_favicon_url="static/favicon.png",
            swagger_ui_parameters={"validatorUrl": None},  # A validator sends our address to swagger.io.
        )

    @app.api_route("/{name}/", methods=["GET", "POST"], include_in_schema=False)
    async def drop_the_final_slash(name: str) -> RedirectResponse:
        if name not in ("generate", "health", "docs"):
            raise HTTPException(404)
        return RedirectResponse(f"../{name}")

    return app


def _add_refusals(app: FastAPI) -> None:
    @app.exception_handler(HTTPException)
    async def refuse(_: Request, error: HTTPException) -> Response:
        response = refusal(error.status_code, error.detail)
        response.headers.update(error.headers or {})
        return response

    @app.exception_handler(RequestValidationError)
    async def refuse_body(_: Request, error: RequestValidationError) -> Response:
        return refusal(422, messages.explain(error.errors()))

    @app.exception_handler(PgnError)
    async def refuse_settings(_: Request, error: PgnError) -> Response:
        return refusal(422, messages.with_field_names(str(error)))

    @app.exception_handler(Exception)
    async def admit_failure(_: Request, error: Exception) -> Response:
        """Starlette raises the error again after this, so uvicorn logs its traceback."""
        return refusal(500, "the server failed on this request. Its log has the cause.")


def _as_message(result: Result) -> messages.ResultMessage:
    outputs = [messages.OutputMessage(text=output.text, score=output.score) for output in result.outputs]
    return messages.ResultMessage(
        **dict(outputs[0]),
        confidence=result.confidence,
        warnings=result.warnings,
        truncated=result.truncated,
        nbest=outputs,
    )
