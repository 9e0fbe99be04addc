"""A stand-in for a model that can be held up, and a real server around it in this process."""

import json
import socket
import threading
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from http.client import HTTPConnection

from echo import EchoBackend, echo

from pgn_fairseq.apps.serving.app import create_app
from pgn_fairseq.apps.serving.gate import allowed_names
from pgn_fairseq.apps.serving.messages import Limits
from pgn_fairseq.apps.serving.server import Server, listen
from pgn_fairseq.decoding.model import Model
from pgn_fairseq.errors import PgnError
from pgn_fairseq.text.lines import join_fields
from pgn_fairseq.text.tokenizers.base import TextOptions
from pgn_fairseq.text.tokenizers.word import WordTokenizer

PATIENCE = 60  # Seconds, after which a test that hangs fails.
HEAVY = {"beam": 16, "max_len_b": 512}  # With these, one word is a large request, and fills a call.


class Watched:
    """A model that echoes, and notes its calls.

    A call with the text "hold" waits for `go`. One with "bad" is refused, and one with "crash" fails.
    """

    def __init__(self, source_fields=(), job="summary", **options):
        tokenizer = WordTokenizer(TextOptions(source_fields=source_fields))
        spec = replace(echo(**options).spec, tokenizer=tokenizer.settings(), job=job)
        self._model = Model(spec, EchoBackend())
        self.calls, self.searches, self.go = [], [], threading.Event()

    def __getattr__(self, name):
        return getattr(self._model, name)

    def _watch(self, texts):
        self.calls.append(texts)
        if any(text.startswith("hold") for text in texts):
            assert self.go.wait(PATIENCE)
        if "bad" in texts:
            raise PgnError("this does not fit --min-len.")
        if "crash" in texts:
            raise RuntimeError("a fault of ours")

    def decode(self, readings, search, nbest):
        self.searches.append(search)
        self._watch([" ".join(part.tokens) for reading in readings for part in reading.parts])
        return self._model.decode(readings, search, nbest)

    def trace(self, text, **settings):
        self._watch([text if isinstance(text, str) else join_fields(text.values())])
        return self._model.trace(text, **settings)


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def running(model, allowed_hosts=(), defaults=None, home=None, **limits):
    """Yields the server, with its `port` and its `thread`."""
    app = create_app(model, Limits(**limits), allowed_names("127.0.0.1", allowed_hosts), defaults, home)
    server = Server(app, Limits(**limits))
    with listen("127.0.0.1", 0) as listener:
        # Connections inherit this. It is small, so that a client that does not read stalls its response.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 16_000)
        server.port = listener.getsockname()[1]
        server.thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        server.thread.start()
        try:
            yield server
        finally:
            server.should_exit = True
            if isinstance(model, Watched):
                model.go.set()
            server.thread.join(PATIENCE)
    assert not server.thread.is_alive()


@contextmanager
def serving(model, **options):
    """Yields the port."""
    with running(model, **options) as server:
        yield server.port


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


def outputs(answer):
    status, body = answer
    assert status == 200, body
    return [result["text"] for result in body["results"]]


def until_in_flight(port, count):
    until(lambda: ask(port, None, "/health")[1]["requests"] == count)
