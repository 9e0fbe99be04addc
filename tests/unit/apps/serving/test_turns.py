"""How requests share the model, over a real socket."""

import pytest
from places import ROOT
from serving_kit import HEAVY, Watched, ask, outputs, receive, send, serving, until, until_in_flight

import pgn_fairseq
from pgn_fairseq.apps.serving import request_queue

LONG_TEXT = " word" * 200  # With HEAVY, it is more than one call should take.


@pytest.fixture(autouse=True)
def one_core(monkeypatch):
    """The size of a call follows the number of cores."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


@pytest.fixture
def queued(monkeypatch):
    """The batches that have joined a queue."""
    batches, submit = [], request_queue._Queue.submit

    def submit_and_note(queue, call):
        submit(queue, call)
        batches.append(queue._batches[-1])

    monkeypatch.setattr(request_queue._Queue, "submit", submit_and_note)
    return batches


def send_in_order(port, queued, bodies):
    """While one batch is held. Each request has joined its queue before the next is sent."""
    connections = []
    for count, body in enumerate(bodies, 1):
        connections.append(send(port, body))
        until(lambda count=count: len(queued) > count)
    return connections


def hold(port, model, body, path="/generate"):
    calls = len(model.calls)
    connection = send(port, body, path)
    until(lambda: len(model.calls) > calls)
    return connection


def test_waiting_texts_share_a_call_unless_their_settings_differ_or_one_is_refused(queued):
    with serving(model := Watched()) as port:
        held = hold(port, model, {"texts": ["hold"]})
        asked = [(["a", "b"], 1), (["c"], 2), (["gone"], 1), (["d"], 1), (["bad"], 2)]
        ab, c, gone, d, bad = send_in_order(port, queued, [{"texts": t, "beam": beam} for t, beam in asked])
        gone.close()
        until_in_flight(port, 5)
        model.go.set()
        assert [outputs(receive(client)) for client in (held, ab, c, d)] == [
            ["hold"],
            ["a", "b"],
            ["c"],
            ["d"],
        ]
        assert receive(bad)[0] == 422
    assert model.calls[1:] == [["a", "b", "d"], ["c", "bad"], ["c"], ["bad"]]


@pytest.mark.parametrize(
    "body",
    [{"texts": ["hold"] * 64}, {"texts": ["hold on. " + "Go on. " * 63], "sentences_at_once": 1}],
    ids=["many texts", "one text in many parts"],
)
def test_abandoned_work_stops_after_the_call_that_has_begun(body):
    with serving(model := Watched()) as port:
        clients = [hold(port, model, body | HEAVY), send(port, body | HEAVY)]
        until_in_flight(port, 2)
        for client in clients:
            client.close()
        until_in_flight(port, 0)
        model.go.set()
        assert outputs(ask(port, {"texts": ["next"], **HEAVY})) == ["next"]
    assert [len(call) for call in model.calls] == [1, 1]


def test_large_requests_take_turns(queued):
    with serving(model := Watched()) as port:
        first = hold(port, model, {"texts": ["hold", *(f"a{n}" for n in range(20))], **HEAVY})
        (second,) = send_in_order(port, queued, [{"texts": ["b0", "b1"], **HEAVY}])
        model.go.set()
        assert (len(outputs(receive(first))), outputs(receive(second))) == (21, ["b0", "b1"])
    # The second request has its turn before the first one's second.
    assert model.calls[:2] == [["hold"], ["b0"]]


@pytest.mark.parametrize(
    "body",
    [
        {"texts": ["hold" + LONG_TEXT], **HEAVY},
        {"texts": ["hold"], **HEAVY},
        {"texts": ["hold"] * 64},
        {"texts": ["hold" + " a" * 6000], "max_len_b": 5},
    ],
    ids=["more than a call", "a wide and long search", "many texts", "a long text"],
)
def test_a_small_request_never_waits_behind_large_ones(body):
    with serving(model := Watched()) as port:
        large = [hold(port, model, body), send(port, body), send(port, body)]
        until_in_flight(port, 3)
        assert outputs(ask(port, {"texts": ["quick"]})) == ["quick"]
        assert send(port, {"text": "quick"}, "/view").getresponse().status == 200
        model.go.set()
        assert [receive(client)[0] for client in large] == [200] * 3


def test_a_long_text_from_the_page_does_not_hold_up_others():
    with serving(model := Watched(sentences_at_once=1)) as port:
        held = hold(port, model, {"text": "hold on. " + "Go on. " * 99}, "/view")
        assert outputs(ask(port, {"texts": ["quick"]})) == ["quick"]
        model.go.set()
        assert held.getresponse().read().count(b"data-p-gen") == 300


def test_cutting_a_request_into_calls_changes_no_result(monkeypatch, queued):
    monkeypatch.setattr(request_queue, "_CALL_SIZE_PER_CORE", 200)
    model = pgn_fairseq.load(ROOT / "tests/fixtures/v2/exported")
    texts = [
        "Bo sat.",
        "",
        "Ann ran far. Bo sat down.\nShe ran. Ann sat. Bo ran far.",
        "She sat.",
        "Zoe ran.",
    ]
    settings = {"prefix": "Bo", "sentences_at_once": 1, "truncate_source_at": 0, "nbest": 2}
    with serving(model) as port:
        results = ask(port, {"texts": texts, **settings})[1]["results"]
    expected = list(model.results(texts, **settings))
    assert [[(o["text"], pytest.approx(o["score"])) for o in result["nbest"]] for result in results] == [
        [(output.text, output.score) for output in result.outputs] for result in expected
    ]
    assert [result["warnings"] for result in results] == [result.warnings for result in expected]
    assert sum(len(batch.tokenized_inputs) for batch in queued) > len(texts)  # The long text was cut.


def test_overload_gets_a_503_while_health_shows_the_load_and_then_passes():
    with serving(model := Watched(), max_requests=2) as port:
        held = [send(port, {"texts": ["hold"]}) for _ in range(2)]
        until_in_flight(port, 2)
        response = send(port, {"texts": ["a"]}).getresponse()
        assert (response.status, response.getheader("Retry-After")) == (503, "1")
        model.go.set()
        assert [receive(connection)[0] for connection in held] == [200, 200]
        assert ask(port, {"texts": ["a"]})[0] == 200


def test_a_request_that_waits_too_long_is_never_decoded_and_one_in_its_call_is_finished():
    with serving(model := Watched(), max_wait_seconds=2) as port:
        held = hold(port, model, {"texts": ["hold"]})
        late = [send(port, {"texts": ["late"]}), send(port, {"text": "late"}, "/view")]
        assert [receive(connection)[0] for connection in late] == [503, 503]
        model.go.set()
        assert outputs(receive(held)) == ["hold"]
    assert model.calls == [["hold"]]
