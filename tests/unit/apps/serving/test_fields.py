"""Requests to a model that reads several fields."""

import pytest
from serving_kit import Watched, ask, outputs, serving

from pgn_fairseq.apps.serving.app import create_app
from pgn_fairseq.apps.serving.home import Home
from pgn_fairseq.apps.serving.messages import Limits
from pgn_fairseq.errors import PgnError

MODEL = Watched(source_fields=("question", "context"))
FULL = {"question": "a" * 10, "context": "b" * 10}


@pytest.fixture(scope="module")
def port():
    home = Home(examples=["Who?", "Bo."])
    with serving(MODEL, home=home, max_text_characters=20, max_request_characters=50) as port:
        yield port


def test_the_fields_are_read_in_the_models_order_as_in_python(port):
    texts = [{"context": "Bo", "id": 7, "Question": "Who"}, {"question": None, "context": 2019}, "Hi"]
    assert outputs(ask(port, {"texts": texts})) == MODEL.generate(texts) == ["Who ␟ Bo", "␟ 2019", "Hi"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (
            [FULL, {"question": "a"}],
            'input 2 has no "context". This model reads the fields question, context.',
        ),
        ([{**FULL, "question": ["a"]}], "texts[0].question: Input should be a valid string."),
        ([{"question": "half \ud83d", "context": ""}], "texts[0].question"),
        ([{"\ud83d": []}], "texts[0]"),
        ([["a", "b"]], "texts[0]: Input should be a valid string."),
        (["a" * 21], "at most 20"),
        ([{**FULL, "context": "b" * 11}], "21 characters together, and the limit is 20"),
        ([FULL] * 3, "60 characters of text, and the limit is 50"),
        ([dict.fromkeys(map(str, range(5000)))], "5,000 fields"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_fields_get_their_cause(port, body, cause):
    status, answer = ask(port, {"texts": body})
    assert status == 422 and cause in answer["detail"]


def test_the_fields_count_towards_the_longest_output(port):
    assert [ask(port, {"texts": [FULL], "max_len_a": share})[0] for share in (25, 26)] == [200, 422]


def test_a_model_of_one_text_takes_no_fields():
    with serving(Watched()) as port:
        assert ask(port, {"texts": [FULL]}) == (422, {"detail": "texts[0]: Input should be a valid string."})


def test_the_schemas_example_has_the_fields(port):
    schema = ask(port, None, "/openapi.json")[1]["components"]["schemas"]["GenerateRequest"]
    assert schema["examples"] == [{"texts": [{"question": "Who?", "context": "Bo."}]}]


@pytest.mark.parametrize(("model", "examples"), [(MODEL, ["a"]), (Watched(), ["a", "b"])])
def test_examples_that_do_not_fit_the_fields_stop_the_start(model, examples):
    with pytest.raises(PgnError, match="Give --example once"):
        create_app(model, Limits(), home=Home(examples=examples))
