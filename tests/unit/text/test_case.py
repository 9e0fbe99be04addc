import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny import VOCABULARY, V, batch, source, texts

from pgn_fairseq.text.case import LOWER, TITLE, UNCASED, UPPER, fold
from pgn_fairseq.text.copying import Speller
from pgn_fairseq.text.literals import KINDS
from pgn_fairseq.text.source import Source
from pgn_fairseq.text.symbols import SPECIAL_WORDS, UNK
from pgn_fairseq.text.tokenizers.base import TextOptions
from pgn_fairseq.text.tokenizers.word import WordTokenizer
from pgn_fairseq.text.vocabulary import SpellingStyle, Vocabulary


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


def spelled(source_text, word, case, **style):
    """How a model writes `word` when it predicts `case`. The word stands in mid-sentence."""
    tokenizer = WordTokenizer(TextOptions(reads_plainly=True, literals=KINDS))
    vocabulary = Vocabulary([*SPECIAL_WORDS, "so", "youtube"], tokenizer, True, SpellingStyle(**style))
    source = Source(tokenizer.encode(source_text), vocabulary)
    ext_ids = [source.ext_id(vocabulary.read(token).word) for token in tokenizer.encode(f"so {word}")]
    return tokenizer.decode(Speller(source).tokens(ext_ids, [LOWER, *[case] * (len(ext_ids) - 1)]))[3:]


@given(
    st.text(st.characters(categories=["L", "M", "N", "P"]), min_size=1)
    | st.sampled_from(["İz", "ß", "ǅ", "ΟΔΟΣ"])
)
def test_any_source_token_comes_back_as_typed_in_its_own_case(token):
    source = Source([token], VOCABULARY)
    assert Speller(source).tokens(source.ext_ids[:1], source.cases[:1]) == [token]


@pytest.mark.parametrize("case", [LOWER, TITLE, UPPER])
@pytest.mark.parametrize("word", ["IBM", "abc123", "{NAME}", "IŞIK", "COVID", "McKay", "Zoe\u0308", "３"])
def test_a_copied_word_stays_as_typed_whatever_case_is_predicted(word, case):
    assert spelled(f"we met {word} there", word, case, case_changes=[]) == word


def test_a_copied_word_takes_only_those_changes_that_the_targets_make():
    style = {"case_changes": ["lower to title"]}
    assert spelled("a fine place", "place", TITLE, **style) == "Place"
    assert spelled("a fine place", "place", UPPER, **style) == "place"
    assert spelled("we met IBM", "ibm", TITLE, **style) == "IBM"
    assert spelled("on youtube", "youtube", TITLE, spellings=["YouTube"], **style) == "YouTube"


def test_a_stored_model_without_that_list_changes_any_case_but_a_mixed_one():
    assert [spelled("a Place", "place", case) for case in (LOWER, TITLE, UPPER)] == [
        "place",
        "Place",
        "PLACE",
    ]
    assert {spelled("a McKay", "mckay", case) for case in (LOWER, TITLE, UPPER)} == {"McKay"}


def test_an_unusual_space_is_copied_unless_the_targets_make_that_change():
    source = "we met Noor\xa0Khan at ３"
    assert spelled(source, "Noor Khan", TITLE) == "Noor\xa0Khan"
    assert spelled(source, "Noor Khan 3", TITLE, respelled=["space"]) == "Noor Khan ３"
    assert spelled(source, "Noor Khan 3", TITLE, respelled=["full width"]) == "Noor\xa0Khan 3"


def test_an_unknown_word_has_one_id_in_all_its_cases():
    source = Source(["Zed", "a", "zed", "ZED"], VOCABULARY)
    assert source.ext_ids[:-1] == [V, 4, V, V] and source.ext_id("other") == UNK


@given(texts)
def test_decoding_gives_a_source_the_ids_that_training_does(text):
    text = [word for word in text if word > UNK]
    assert source(text).ext_ids == batch([(text, [])])[0].ext_ids[0].tolist()
