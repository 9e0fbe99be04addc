"""`pgn serve` as a process, and its pages in a browser."""

import json
import os
import re
import signal
import socket
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from browsing import DESK, MARKUP, PHONE, fits_the_width, uncovered
from commands import start
from places import ROOT
from serving_kit import PATIENCE, Watched, ask, outputs, receive, send, serving, until, until_in_flight

import pgn_fairseq
from pgn_fairseq.apps.serving.home import SAMPLE_TEXT, Home
from pgn_fairseq.settings.model_spec import Calibration

EXPORTED = ROOT / "tests/fixtures/v2/exported"


def refuses_connections(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


@contextmanager
def command(arguments, folder):
    """Yields the process and its port."""
    server, printed = start(f"pgn serve {arguments} --port 0", folder), Path(folder, "1")
    try:
        until(lambda: not server.is_alive() or (printed.exists() and "\n" in printed.read_text()))
        yield server, int(re.search(r"http://127\.0\.0\.1:(\d+)/", printed.read_text())[1])
    finally:
        server.kill()


def test_it_answers_as_the_model_does_with_its_flags_and_finishes_a_request_on_sigterm(tmp_path):
    texts = ["Ann ran.", "Bo sat down.", "Noor walked home."]
    expected = pgn_fairseq.load(EXPORTED).generate(texts, beam=2, prefix="Today")
    with command(f"{EXPORTED} --beam 3 --prefix Today", tmp_path) as (server, port):
        assert ask(port, {"texts": texts, "beam": 0})[1]["detail"].startswith("--beam is 0")
        body = json.dumps({"texts": texts, "beam": 2}).encode()
        in_flight = send(port, body[:5], Content_Length=str(len(body)))
        assert ask(port, None, "/health")[0] == 200
        server.terminate()
        until(lambda: refuses_connections(port))
        in_flight.send(body[5:])
        assert outputs(receive(in_flight)) == expected
        server.join(PATIENCE)
        assert server.exitcode == 0


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGTERM, 0), (signal.SIGINT, 130)])
def test_it_stops_in_the_middle_of_a_call_that_would_take_hours(tmp_path, stop, status):
    endless = "--beam 1000 --min-len 100000 --no-repeat-ngram-size 0 --from-source none"
    with command(f"{EXPORTED} {endless}", tmp_path) as (server, port):
        with closing(send(port, {"texts": ["Ann ran."]})):
            until_in_flight(port, 1)
            assert outputs(ask(port, {"texts": ["Bo sat."], "beam": 1, "min_len": 1, "max_len_b": 5}))
        os.kill(server.pid, stop)
        server.join(PATIENCE)
        assert server.exitcode == status and "Traceback" not in Path(tmp_path, "2").read_text()


MODEL = Watched(confidence=Calibration(0.25, {}, {}), sentences_at_once=1)


@pytest.fixture(scope="module")
def port():
    limits = {"max_text_characters": 200, "max_body_bytes": 700, "max_parts": 9, "max_requests": 2}
    with serving(MODEL, home=Home(model_name="<b>news</b>/model"), **limits) as port:
        yield port


@pytest.fixture
def home(port):
    return f"http://127.0.0.1:{port}/"


def submit(page, text):
    page.get_by_label("Type or paste").fill(text)
    page.keyboard.press("Control+Enter")


@pytest.mark.parametrize("device", [DESK, PHONE], ids=["desk", "phone"])
def test_a_typed_text_gets_its_output_confidence_and_origins_and_stays_text(visit, home, device):
    page, text = visit(home, **device), "".join(MARKUP) + " 王小明 مرحبا"
    assert page.title() == page.get_by_role("heading").inner_text() == "Try <b>news</b>/model"
    page.get_by_label("Type or paste").fill(text)
    page.get_by_role("button", name="Generate").click()
    assert page.locator(".output").text_content() == text and uncovered(page.get_by_role("status"))
    page.locator(".output .word").last.click()
    assert "100% of its attention" in page.get_by_role("status").inner_text()
    assert "Confidence 0.25" in page.locator("main").inner_text()
    assert (page.locator("b").count(), page.locator("script").count(), fits_the_width(page)) == (0, 1, True)


def test_the_first_request_shows_that_it_is_at_work(visit, home):
    MODEL.go.clear()
    page = visit(home)
    submit(page, "hold on")
    assert uncovered(page.get_by_text("Working…"))
    MODEL.go.set()
    assert page.locator(".output").inner_text() == "hold on"
    assert page.get_by_text("Working…").count() == 0


def test_a_problem_is_put_in_plain_words_and_takes_the_last_answer_away(visit, home):
    page = visit(home)
    for text, problem in {
        "": "Type or paste a text first.",
        " \n": "Type or paste a text first.",
        "n" * 201: "This text has 201 characters, and the server takes at most 200. Shorten it.",
        "😀" * 200: "This text is too long for the server. Shorten it.",
        "Go on. " * 10: "The server cannot take this text, because there are too many sentences",
        "crash": "Something went wrong on the server (status 500).",
    }.items():
        page.get_by_role("button", name="Try a sample").click()
        assert page.locator(".output").inner_text() == SAMPLE_TEXT
        submit(page, text)
        page.get_by_role("alert").filter(has_text=problem).wait_for()
        assert page.locator(".output").count() == page.get_by_text("Working…").count() == 0


def test_a_model_of_several_fields_gets_a_box_for_each_and_an_exact_one_its_chance(visit):
    fields = ('the "task"', "<b>text</b>")
    model = Watched(fields, "exact", confidence=Calibration(0.25, {}, {}))
    with serving(model, home=Home(examples=["shout", '"Hi"']), max_text_characters=20) as port:
        page = visit(f"http://127.0.0.1:{port}/", **PHONE)
        page.get_by_role("button", name="Try a sample").click()
        assert page.locator(".output").inner_text() == 'shout ␟ "Hi"' and fits_the_width(page)
        assert "chance that it is exactly right is about 25%" in page.locator("main").inner_text()
        page.get_by_label(fields[0]).fill("")
        page.keyboard.press("Control+Enter")
        page.locator(".output").filter(has_not_text="shout").wait_for()
        assert model.calls[-1] == ['␟ "Hi"']
        page.get_by_label(fields[0]).fill("n" * 17)
        page.keyboard.press("Control+Enter")
        page.get_by_role("alert").filter(has_text="has 21 characters").wait_for()


@pytest.fixture
def proxy(port):
    """The address of a proxy that passes on what lies under /models/news, without that prefix."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if not self.path.startswith("/models/news"):
                self.send_error(404)
                return
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))) or None
            with closing(send(port, body, self.path.removeprefix("/models/news") or "/")) as connection:
                response = connection.getresponse()
                self.send_response_only(response.status)
                for name, value in response.getheaders():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(response.read())

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/models/news"
        server.shutdown()


def test_both_pages_work_under_a_sub_path_and_without_a_network(visit, proxy):
    page = visit(proxy)
    submit(page, "Hello")
    assert page.locator(".output").inner_text() == "Hello"
    page.get_by_role("link", name="Call it from a program").click()
    page.get_by_text("/generate").click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    assert SAMPLE_TEXT in page.locator(".live-responses-table .highlight-code").inner_text()
