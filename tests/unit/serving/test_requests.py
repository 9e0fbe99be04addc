"""The server's answers and refusals, over a real socket."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from serving_kit import PATIENCE, Shouter, ask, receive, send, serving, until

from pgn_fairseq.errors import PgnError
from pgn_fairseq.serving.decoder import Decoder
from pgn_fairseq.serving.server import listen
from pgn_fairseq.spec.search import USER_SETTINGS

MODEL = Shouter()


@pytest.fixture(scope="module")
def port():
    with serving(MODEL, max_body_bytes=400_000) as port:
        yield port


def test_texts_and_settings_go_in_and_results_come_out(port):
    status, answer = ask(
        port, {"texts": ["王 zoë\n😀", ""], "beam": 3, "lenpen": 2, "min_len": None, "ban": ["x"]}
    )
    best = {"text": "王 ZOË\n😀", "score": -0.5}
    first = {**best, "confidence": 0.25, "warnings": ["short_input"], "truncated": False, "nbest": [best]}
    assert (status, answer["results"][0], answer["results"][1]["text"]) == (200, first, "")
    assert MODEL.calls[-1][1] == {"beam": 3, "lenpen": 2.0, "ban": ("x",)}
    assert ask(port, {"texts": []}) == (200, {"results": []})


def test_the_schema_has_every_search_setting_and_health_states_the_limits(port):
    fields = ask(port, None, "/openapi.json")[1]["components"]["schemas"]["GenerateRequest"]["properties"]
    assert all(fields[setting.name]["description"] == setting.metadata["help"] for setting in USER_SETTINGS)
    assert ask(port, None, "/health")[1]["limits"]["max_body_bytes"] == 400_000


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b'{"texts": ["a"', 422, "not JSON"),
        (b"", 422, "JSON object"),
        (["a"], 422, "JSON object"),
        (b'{"texts": ["\xff"]}', 400, "parsing the body"),
        (b"[" * 100_000, 400, "parsing the body"),
        ({"text": "a"}, 422, "texts: Field required"),
        ({"texts": "a"}, 422, "valid list"),
        ({"texts": ["a", 1]}, 422, "texts[1]"),
        ({"texts": ["half \ud83d"]}, 422, "texts[0]"),
        ({"texts": ["a"], "beams": 2}, 422, "beams is not a field"),
        ({"texts": ["a"], "beam": True}, 422, "valid integer"),
        ({"texts": ["a"], "lenpen": float("nan")}, 422, "finite"),
        ({"texts": ["a"] * 65}, 422, "at most 64"),
        ({"texts": ["a" * 20_001]}, 422, "at most 20000"),
        ({"texts": ["a" * 20_000] * 11}, 422, "limit is 200,000"),
        ({"texts": ["a"], "beam": 17}, 422, "16"),
        ({"texts": ["a"], "nbest": 17}, 422, "16"),
        ({"texts": ["a"], "min_len": 513}, 422, "512"),
        ({"texts": ["a"], "max_len_b": 513}, 422, "512"),
        ({"texts": ["a"], "max_len_a": 1, "max_len_b": -(10**400)}, 422, "max_len_b"),
        ({"texts": ["a " * 100], "max_len_a": 3}, 422, "512 output tokens"),
        ({"texts": ["Go on. " * 513], "sentences_at_once": 1}, 422, "513 parts"),
        ({"texts": ["a"], "ban": ["x"] * 101}, 422, "at most 100"),
        ({"texts": ["a"], "length_penalty": "x" * 501}, 422, "at most 500"),
        ({"texts": ["a" * 400_000]}, 413, "400,000 bytes"),
        (iter([b" " * 100_000] * 5), 413, "400,000 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_gets_its_cause_and_never_reaches_the_model(port, body, status, cause):
    calls = len(MODEL.calls)
    got, answer = ask(port, body)
    assert (got, len(MODEL.calls)) == (status, calls)
    assert cause in answer["detail"] and len(answer["detail"]) < 300


def test_the_models_own_splitting_counts_towards_the_limit():
    with serving(Shouter(sentences_at_once=2), max_parts=2) as port:
        assert [ask(port, {"texts": ["Go on. " * count]})[0] for count in (4, 5)] == [200, 422]


def test_the_headers_alone_can_refuse_a_request(port):
    assert ask(port, b"", Content_Length=str(10**12))[0] == 413
    assert ask(port, {"texts": ["a"]}, Content_Type="text/plain")[0] == 415
    assert ask(port, None, "/health", Host="other.example")[0] == 421
    assert ask(port, None, "/health", Host=f"localhost:{port}")[0] == 200


def test_the_models_refusal_names_the_field(port):
    assert ask(port, {"texts": ["bad"]}) == (422, {"detail": "input 1 does not fit min_len."})


_ANY_TEXT = st.text(st.characters(codec=None), max_size=5)
_VALUES = st.recursive(st.none() | st.integers() | st.floats() | _ANY_TEXT, st.lists, max_leaves=3)


@given(st.dictionaries(st.sampled_from(["texts", *(s.name for s in USER_SETTINGS)]) | _ANY_TEXT, _VALUES))
def test_no_json_is_a_server_error(port, fields):
    assert ask(port, {"texts": ["a"], **fields})[0] in (200, 422)


def test_each_of_32_clients_gets_its_own_answers(port):
    def client(number):
        texts = [f"client {number} text {n}" for n in range(1 + number % 4)]
        answer = ask(port, {"texts": texts, "beam": 1 + number % 2})[1]
        return [result["text"].lower() for result in answer["results"]] == texts

    with ThreadPoolExecutor(32) as clients:
        assert all(clients.map(client, range(96)))


def hold_both_threads(model, start):
    held = []
    for count in (1, 2):
        held.append(start())
        until(lambda count=count: len(model.calls) == count)
    return held


def test_waiting_texts_share_a_call_unless_their_settings_differ_or_one_is_refused():
    decoder = Decoder(model := Shouter())
    hold_both_threads(model, lambda: decoder.results(["hold"], {}))
    asked = [(["a", "b"], 1), (["c"], 2), (["gone"], 1), (["d"], 1), (["bad"], 2)]
    ab, c, gone, d, bad = (decoder.results(texts, {"beam": beam}) for texts, beam in asked)
    gone.cancel()
    model.go.set()
    decoder.close()
    assert sorted(texts for texts, _ in model.calls[2:]) == [["a", "b", "d"], ["bad"], ["c"], ["c", "bad"]]
    assert [[r.outputs[0].text for r in own.result()] for own in (ab, c, d)] == [["A", "B"], ["C"], ["D"]]
    assert "input 1 " in str(bad.exception(PATIENCE))


def test_overload_gets_a_503_while_health_answers_and_then_passes():
    with serving(model := Shouter(), max_requests=2) as port:
        held = hold_both_threads(model, lambda: send(port, {"texts": ["hold"]}))
        response = send(port, {"texts": ["a"]}).getresponse()
        assert (response.status, response.getheader("Retry-After")) == (503, "1")
        assert ask(port, None, "/health")[0] == 200
        model.go.set()
        assert [receive(connection)[0] for connection in held] == [200, 200]
        assert ask(port, {"texts": ["a"]})[0] == 200


def test_a_request_that_waits_too_long_or_is_abandoned_is_never_decoded():
    with serving(model := Shouter(), max_wait_seconds=1) as port:
        held = hold_both_threads(model, lambda: send(port, {"texts": ["hold"]}))
        stalled, late = send(port, b"{", Content_Length="9"), send(port, {"texts": ["late"]})
        send(port, {"texts": ["abandoned"]}).close()
        assert [receive(stalled)[0], receive(late)[0]] == [408, 503]
        model.go.set()
        assert [receive(connection)[0] for connection in held] == [200, 200]
    assert len(model.calls) == 2


def test_a_port_that_is_taken_gets_a_message(port):
    with pytest.raises(PgnError, match=r"in use\. Change --host or --port"):
        listen("127.0.0.1", port)
