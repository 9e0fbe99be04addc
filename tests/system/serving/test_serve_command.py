"""`pgn serve` as a process, and its pages in a browser."""

import json
import re
import socket
from pathlib import Path

import pytest
from browsing import DESK, MARKUP, PHONE, fits_the_width, uncovered
from commands import start
from demo_corpus import make_pairs
from serving_kit import PATIENCE, Shouter, ask, receive, send, serving, until

import pgn_fairseq


def refuses_connections(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


def test_it_answers_as_the_model_does_and_finishes_a_request_on_sigterm(half_trained, tmp_path):
    texts = [source for source, _ in make_pairs(3, 5)]
    expected = pgn_fairseq.load(half_trained).generate(texts, beam=2)
    server, printed = start(f"pgn serve {half_trained} --port 0", tmp_path), Path(tmp_path, "1")
    try:
        until(lambda: not server.is_alive() or (printed.exists() and "\n" in printed.read_text()))
        port = int(re.search(r"http://127\.0\.0\.1:(\d+)/", printed.read_text())[1])
        assert ask(port, {"texts": texts, "beam": 0})[1]["detail"].startswith("beam is 0")
        body = json.dumps({"texts": texts, "beam": 2}).encode()
        in_hand = send(port, body[:5], Content_Length=str(len(body)))
        assert ask(port, None, "/health")[0] == 200
        server.terminate()
        until(lambda: refuses_connections(port))
        in_hand.send(body[5:])
        assert [result["text"] for result in receive(in_hand)[1]["results"]] == expected
        server.join(PATIENCE)
        assert server.exitcode == 0
    finally:
        server.kill()


@pytest.fixture(scope="module")
def home():
    with serving(Shouter(), max_text_characters=200) as port:
        yield f"http://127.0.0.1:{port}/"


@pytest.mark.parametrize("device", [DESK, PHONE], ids=["desk", "phone"])
def test_a_typed_text_gets_its_output_confidence_and_origins_and_stays_text(visit, home, device):
    page, text = visit(home, **device), "".join(MARKUP) + " 王小明 مرحبا"
    page.get_by_label("Type or paste").fill(text)
    page.get_by_role("button", name="Generate").click()
    word = page.locator(".output .word")
    assert word.text_content() == text and uncovered(page.get_by_role("status"))
    word.click()
    assert "81% of its attention" in page.get_by_role("status").inner_text()
    assert "Confidence 0.25" in page.locator("main").inner_text()
    assert (page.locator("b").count(), page.locator("script").count(), fits_the_width(page)) == (0, 1, True)

    page.get_by_label("Type or paste").fill("n" * 201)
    page.keyboard.press("Control+Enter")
    page.get_by_role("alert").filter(has_text="at most 200 characters").wait_for()
    assert word.count() == 0


def test_the_openapi_page_works_without_a_network(visit, home):
    page = visit(home, "docs")
    page.get_by_text("/generate").click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    assert "INITECH HAS HIRED" in page.locator(".live-responses-table .highlight-code").inner_text()
