"""The server's answers and refusals, over a real socket."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from serving_kit import PATIENCE, Watched, ask, outputs, send, serving

from pgn_fairseq.apps.serving.app import create_app
from pgn_fairseq.apps.serving.gate import allowed_names
from pgn_fairseq.apps.serving.home import model_name
from pgn_fairseq.apps.serving.messages import Limits
from pgn_fairseq.apps.serving.server import listen
from pgn_fairseq.errors import PgnError
from pgn_fairseq.settings.search import SEARCH_FLAGS

MODEL = Watched()
ALLOWED_HOSTS = ["Models.example:8443", "2001:db8:0::1", "my_service"]


@pytest.fixture(scope="module")
def port():
    with serving(MODEL, allowed_hosts=ALLOWED_HOSTS, max_body_bytes=400_000) as port:
        yield port


def test_texts_and_settings_go_in_and_results_come_out(port):
    text, settings = "王 zoë\n😀", {"beam": 1, "lenpen": 2, "min_len": None, "ban": ["x"]}
    status, answer = ask(port, {"texts": [text, ""], **settings})
    assert MODEL.searches[-1] == MODEL.spec.search_with(**settings)
    (expected,) = MODEL.results([text], **settings)
    best = {"text": text, "score": expected.outputs[0].score}
    first = {**best, "confidence": None, "warnings": expected.warnings, "truncated": False, "nbest": [best]}
    assert (status, answer["results"][0], answer["results"][1]["text"]) == (200, first, "")
    assert ask(port, {"texts": []}) == (200, {"results": []})


def test_the_schema_has_every_search_setting_and_health_states_the_limits(port):
    fields = ask(port, None, "/openapi.json")[1]["components"]["schemas"]["GenerateRequest"]["properties"]
    assert all(
        fields[setting.name]["description"] == setting.metadata["help"] for setting in SEARCH_FLAGS.values()
    )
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
        ({str(number): 1 for number in range(5000)}, 422, "5,000 fields"),
        ({"texts": ["a"], "beam": 0}, 422, "--beam is beam"),
        ({"texts": ["a"], "nbest": 0}, 422, "--nbest is nbest"),
        ({"texts": ["a"], "min_len": 9, "max_len_b": 5}, 422, "min_len and --max-len-b is max_len_b"),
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
    with serving(Watched(sentences_at_once=2), max_parts=2) as port:
        assert [ask(port, {"texts": ["Go on. " * count]})[0] for count in (4, 5)] == [200, 422]


def test_the_headers_alone_can_refuse_a_request(port):
    assert ask(port, b"", Content_Length=str(10**12))[0] == 413
    assert ask(port, {"texts": ["a"]}, Content_Type="text/plain")[0] == 415


@pytest.mark.parametrize(
    ("status", "hosts"),
    [
        (200, ["localhost:80", "LOCALHOST.", "[::1]:8000", "[0:0::1]", "[2001:DB8::1]", "my_service:1"]),
        (200, ["models.example", "models.example:8443", "MODELS.example:443"]),
        (
            421,
            ["other.example", "localhost.other.example", "sub.models.example", "[::2]", "127.0.0.1.example"],
        ),
        (
            400,
            [
                "a{b.example",
                "a@localhost",
                "localhost/x",
                "localhost:x",
                "a b",
                "[::1",
                "[x]",
                "é.example",
                "",
            ],
        ),
    ],
)
def test_only_the_servers_names_are_answered(port, status, hosts):
    assert {host: ask(port, None, "/health", Host=host)[0] for host in hosts} == dict.fromkeys(hosts, status)


def test_a_health_check_without_a_host_is_answered(port):
    with socket.create_connection(("127.0.0.1", port), PATIENCE) as client:
        client.sendall(b"GET /health HTTP/1.0\r\n\r\n")
        assert client.makefile("rb").readline().startswith(b"HTTP/1.1 200")


def test_a_server_for_other_machines_answers_to_any_name_unless_some_are_listed():
    assert allowed_names("0.0.0.0", []) is None
    assert "models.example" in allowed_names("0.0.0.0", ALLOWED_HOSTS)


@pytest.mark.parametrize("name", ["https://models.example", "models.example/pgn", "*.example", "a,b", ""])
def test_an_allowed_host_that_could_never_match_is_refused(name):
    with pytest.raises(PgnError, match="--allow-host"):
        allowed_names("127.0.0.1", [name])


def test_a_final_slash_is_dropped_without_leaving_a_sub_path(port):
    response = send(port, {"texts": []}, "/generate/").getresponse()
    assert (response.status, response.getheader("Location")) == (307, "../generate")
    assert ask(port, None, "/other/")[0] == 404


def test_a_refusal_or_a_failure_of_the_model_is_json_and_the_server_goes_on(port):
    detail = "this does not fit --min-len. In a request, --min-len is min_len."
    assert ask(port, {"texts": ["bad"]}) == (422, {"detail": detail})
    status, answer = ask(port, {"texts": ["crash"]})
    assert status == 500 and "Its log has the cause" in answer["detail"]
    assert outputs(ask(port, {"texts": ["a"]})) == ["a"]


@pytest.mark.parametrize("body", [{"text": "a" * 20_001}, {"text": "half \ud83d"}, {"text": "a", "beam": 16}])
def test_the_pages_route_has_limits_too(port, body):
    assert ask(port, body, "/view")[0] == 422


def test_a_trace_that_would_fill_the_memory_is_refused():
    with serving(Watched(sentences_at_once=1)) as port:
        status, answer = ask(port, {"text": ("Go" + " on" * 99 + ". ") * 20}, "/view")
    assert status == 422 and "2,020 tokens" in answer["detail"]


def test_the_servers_flags_are_defaults_that_a_request_can_replace_and_that_no_limit_binds():
    with serving(model := Watched(), defaults={"max_len_b": 2, "beam": 20, "lenpen": None}) as port:
        assert outputs(ask(port, {"texts": ["a b c d"], "max_len_b": None})) == ["a b"]
        assert outputs(ask(port, {"texts": ["a b c d"], "max_len_b": 3})) == ["a b c"]
        assert model.searches[-1].beam == 20
        assert send(port, {"text": "a b c d"}, "/view").getresponse().read().count(b"data-p-gen") == 2


def test_a_flag_that_cannot_work_stops_the_start():
    with pytest.raises(PgnError, match="--min-confidence needs"):
        create_app(MODEL, Limits(), defaults={"min_confidence": 0.5})


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("/home/noor/news/model/", "news/model"),
        ("/home/noor/news/checkpoints/checkpoint_best.pt", "news/checkpoints/checkpoint_best.pt"),
        ("/home/noor/headlines", "headlines"),
        ("/model", "model"),
    ],
)
def test_the_models_name_is_the_telling_end_of_its_path(path, name):
    assert model_name(path) == name


_ANY_TEXT = st.text(st.characters(codec=None), max_size=5)
_VALUES = st.recursive(st.none() | st.integers() | st.floats() | _ANY_TEXT, st.lists, max_leaves=3)


@given(
    st.dictionaries(st.sampled_from(["texts", *(s.name for s in SEARCH_FLAGS.values())]) | _ANY_TEXT, _VALUES)
)
def test_no_json_is_a_server_error(port, fields):
    assert ask(port, {"texts": ["a"], **fields})[0] in (200, 422)


def test_each_of_32_clients_gets_its_own_answers(port):
    def client(number):
        texts = [f"client {number} text {n}" for n in range(1 + number % 4)]
        return outputs(ask(port, {"texts": texts, "max_len_b": 20 + number % 2})) == texts

    with ThreadPoolExecutor(32) as clients:
        assert all(clients.map(client, range(96)))


def test_a_port_that_is_taken_gets_a_message(port):
    with pytest.raises(PgnError, match=r"in use\. Change --host or --port"):
        listen("127.0.0.1", port)
