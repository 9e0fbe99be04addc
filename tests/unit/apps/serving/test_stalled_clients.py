"""No client holds up the server or its stop, over a real socket."""

import json
import socket
import time
from contextlib import ExitStack, contextmanager, suppress

import pytest
from serving_kit import PATIENCE, Watched, ask, outputs, receive, running, send, until


def get(path):
    return f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()


def post(body, length=None, content_type="application/json"):
    headers = f"Host: localhost\r\nContent-Type: {content_type}\r\nContent-Length: {length or len(body)}"
    return f"POST /generate HTTP/1.1\r\n{headers}\r\n\r\n{body}".encode()


# What each client sends. None of them reads anything.
STALLS = {
    "sends nothing": b"",
    "in its headers": get("/health")[:-4],
    "in the headers of a second request": get("/health") + get("/health")[:-4],
    "in its body": post("{", length=999_999),
    "in a body that was refused": post("{", length=999_999, content_type="text/plain"),
    "in the body of a GET": get("/health")[:-2] + b"Content-Length: 999999\r\n\r\n{",
    "on a file": get("/static/swagger-ui-bundle.js"),
    "on an answer": post(json.dumps({"texts": ["a" * 19_000] * 10})),
    "on many answers": get("/") * 50,
}


@contextmanager
def stalled_clients(server, requests):
    """Yields the sockets, once the server has accepted them all."""
    with ExitStack() as stack:
        clients = [stack.enter_context(socket.socket()) for _ in requests]
        for client, request in zip(clients, requests, strict=True):
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4000)
            client.settimeout(PATIENCE)
            client.connect(("127.0.0.1", server.port))
            client.sendall(request)
        assert ask(server.port, None, "/health")[0] == 200
        yield clients


def test_stalled_clients_take_no_place_from_others():
    with running(Watched(), max_requests=1) as server, stalled_clients(server, [*STALLS.values()] * 2):
        until(lambda: ask(server.port, {"texts": ["a"]})[0] == 200)
        assert len(server.server_state.connections) >= 10  # So they had not simply timed out.


def test_every_stalled_client_is_dropped_and_a_late_body_gets_a_408():
    with running(Watched(), max_wait_seconds=1) as server, stalled_clients(server, STALLS.values()):
        assert receive(send(server.port, b"{", Content_Length="9"))[0] == 408
        until(lambda: not server.server_state.connections and not server.server_state.tasks)


def test_a_client_that_trickles_is_dropped_too():
    sending = [STALLS["in its headers"], STALLS["in its body"], STALLS["in a body that was refused"]]
    with (
        running(Watched(), max_wait_seconds=1) as server,
        stalled_clients(server, [*sending, STALLS["on a file"]]) as (*senders, reader),
    ):

        def trickle():
            for sender in senders:
                with suppress(ConnectionError):
                    sender.send(b"a")
            with suppress(ConnectionError):
                reader.recv(200)
            return not server.server_state.connections

        until(trickle)


def test_a_connection_in_steady_use_outlives_the_limit():
    with running(Watched(), max_wait_seconds=2) as server:
        steady, end = send(server.port, None, "/health"), time.monotonic() + 2.6
        while time.monotonic() < end:
            assert json.load(steady.getresponse())["status"] == "ok"
            time.sleep(0.1)
            steady.request("GET", "/health")
        assert receive(steady)[0] == 200


def test_stalled_clients_give_way_before_the_open_files_run_out(monkeypatch):
    monkeypatch.setattr("pgn_fairseq.apps.serving.server.most_connections", lambda: 4)
    with running(model := Watched()) as server:
        held = send(server.port, {"texts": ["hold"]})
        until(lambda: model.calls)
        with stalled_clients(server, [STALLS["in its headers"], STALLS["in its body"]] * 5):
            assert len(server.server_state.connections) <= 5  # One is added before another is dropped.
            model.go.set()
            assert outputs(receive(held)) == ["hold"]


def test_unfinished_bodies_cannot_fill_the_memory():
    with running(Watched(), max_requests=1, max_body_bytes=100) as server:
        with stalled_clients(server, [post(" " * 99, length=100)]):
            until(lambda: ask(server.port, {"texts": ["a"]})[0] == 503)
        until(lambda: ask(server.port, {"texts": ["a"]})[0] == 200)


def test_no_stalled_client_delays_the_stop_for_the_usual_wait(monkeypatch):
    monkeypatch.setattr("pgn_fairseq.apps.serving.server.GRACE_SECONDS", 0.2)
    with (
        running(Watched(), max_wait_seconds=10 * PATIENCE) as server,
        stalled_clients(server, STALLS.values()),
    ):
        server.should_exit = True
        server.thread.join(PATIENCE)
        assert not server.thread.is_alive()


@pytest.mark.parametrize(("path", "body"), [("/generate", {"texts": ["hold"]}), ("/view", {"text": "hold"})])
def test_a_request_that_outlasts_the_stop_gets_a_503(path, body):
    with running(model := Watched(), max_wait_seconds=1) as server:
        held = send(server.port, body, path)
        until(lambda: model.calls)
        server.should_exit = True
        assert receive(held) == (503, {"detail": "the server is stopping. Try again shortly."})
        server.thread.join(PATIENCE)
        assert not server.thread.is_alive()
