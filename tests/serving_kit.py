"""A stand-in for a model that can be held up, and a real server around it in this process."""

import json
import threading
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from types import SimpleNamespace

import uvicorn

from pgn_fairseq.errors import PgnError
from pgn_fairseq.serving.app import create_app
from pgn_fairseq.serving.limits import Limits
from pgn_fairseq.serving.server import listen
from pgn_fairseq.spec.search import SearchSettings
from pgn_fairseq.viewer.trace import OutputToken, SourceToken, Trace

PATIENCE = 60  # Seconds, after which a test that hangs fails.


class Shouter:
    """Writes a text in capitals. A call that holds "hold" waits for `go`, and one with "bad" is refused."""

    def __init__(self, **settings):
        self.spec = SimpleNamespace(search=SearchSettings(**settings))
        self.calls, self.go = [], threading.Event()

    def results(self, texts, **settings):
        self.calls.append((texts, settings))
        if "hold" in texts:
            assert self.go.wait(PATIENCE)
        if "bad" in texts:
            raise PgnError(f"input {texts.index('bad') + 1} does not fit --min-len.")
        for text in texts:
            output = SimpleNamespace(text=text.upper(), score=-0.5)
            yield SimpleNamespace(
                outputs=[output], truncated=False, confidence=0.25, warnings=["short_input"]
            )

    def trace(self, text):
        source = [SourceToken(text, text, True), SourceToken("</s>", "", False)]
        output = [OutputToken(text, text, True, 0.1, 1.0, [0.81, 0.19])]
        return Trace(source, output, text, False, 0.25, ["short_input"])


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def serving(model, **limits):
    """Yields the port."""
    app = create_app(model, Limits(**limits), {"127.0.0.1", "localhost"})
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
    with listen("127.0.0.1", 0) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            thread.join()


def send(port, body, path="/generate", **headers):
    """Start a request: a POST, or a GET if there is no body."""
    connection = HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
    content = json.dumps(body).encode() if isinstance(body, dict | list) else body
    headers = {"Content-Type": "application/json"} | {k.replace("_", "-"): v for k, v in headers.items()}
    connection.request("GET" if body is None else "POST", path, content, headers)
    return connection


def receive(connection):
    with closing(connection):
        response = connection.getresponse()
        return response.status, json.load(response)


def ask(port, body, path="/generate", **headers):
    return receive(send(port, body, path, **headers))
