import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny import VOCABULARY, V, batch, source, texts

from pgn_fairseq.text.case import LOWER, TITLE, UNCASED, UPPER, fold, spell
from pgn_fairseq.text.source import Source
from pgn_fairseq.text.symbols import UNK


@pytest.mark.parametrize(
    "token, word, case",
    [
        ("contract", "contract", LOWER), ("Contract", "contract", TITLE), ("NATO", "nato", UPPER),
        ("I", "i", TITLE), ("iPhone", "iphone", TITLE), ("▁Zsófia", "▁zsófia", TITLE),
        ("3.5", "3.5", UNCASED), ("王", "王", UNCASED), ("<S>", "<S>", UNCASED),
        ("<U+00A0>", "<U+00A0>", UNCASED),
    ],
)  # fmt: skip
def test_a_token_is_a_word_in_a_case(token, word, case):
    assert fold(token) == (word, case)


@given(
    st.text(st.characters(categories=["L", "M", "N", "P"]), min_size=1)
    | st.sampled_from(["İz", "ß", "ǅ", "ΟΔΟΣ"])
)
def test_any_source_token_comes_back_as_typed_in_its_own_case(token):
    own = Source([token], VOCABULARY)
    assert own.token(own.ext_ids[0], own.cases[0]) == token


def test_a_word_takes_the_predicted_case_but_a_mixed_name_stays_as_typed():
    assert [spell("place", case, ["Place"], None) for case in (LOWER, TITLE, UPPER)] == [
        "place",
        "Place",
        "PLACE",
    ]
    assert {spell("mckay", case, ["McKay"], None) for case in (LOWER, TITLE, UPPER)} == {"McKay"}
    assert spell("youtube", TITLE, ["youtube"], "YouTube") == "YouTube"
    assert spell("3.5km", TITLE, ["3.5km"], None) == "3.5km"
    assert spell("<n>", UPPER, [], None) == "<n>"


def test_an_unknown_word_has_one_id_in_all_its_cases():
    own = Source(["Zed", "a", "zed", "ZED"], VOCABULARY)
    assert own.ext_ids[:-1] == [V, 4, V, V] and own.ext_id("other") == UNK


@given(texts)
def test_decoding_gives_a_source_the_ids_that_training_does(text):
    text = [word for word in text if word > UNK]
    assert source(text).ext_ids == batch([(text, [])])[0].ext_ids[0].tolist()
