"""A literal is one token, and equal spellings read alike."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from literal_kit import kinds_and_literals, respelled

from pgn_fairseq import PgnError
from pgn_fairseq.text.facts import Numbers
from pgn_fairseq.text.literals import KINDS, find_literals, parse_kinds, unkept_kinds
from pgn_fairseq.text.source import Source
from pgn_fairseq.text.symbols import SPECIAL_WORDS
from pgn_fairseq.text.tokenizers.base import TextOptions
from pgn_fairseq.text.tokenizers.characters import CharacterTokenizer
from pgn_fairseq.text.tokenizers.subword import train_sentencepiece
from pgn_fairseq.text.tokenizers.word import WordTokenizer
from pgn_fairseq.text.vocabulary import Vocabulary

OPTIONS = TextOptions(reads_plainly=True, literals=KINDS)
SENTENCES = [
    "Zwei Männer grüßen Zoë am 12. Tag, für 12 500 €.",
    "Ein Mädchen läuft über die Straße (um 8:30).",
]
WORD, PIECES = WordTokenizer(OPTIONS), train_sentencepiece(SENTENCES * 5, OPTIONS)
CHARACTERS = CharacterTokenizer(TextOptions(reads_plainly=True))
with_literals = pytest.mark.parametrize("tokenizer", [WORD, PIECES], ids=lambda t: t.name)
every_tokenizer = pytest.mark.parametrize("tokenizer", [WORD, PIECES, CHARACTERS], ids=lambda t: t.name)
FRAMES = ["{}", "ask {} now", "({})", '"{}", he said.', "see {}.", "请看{}。"]


@with_literals
@settings(max_examples=200)
@given(drawn=kinds_and_literals, frame=st.sampled_from(FRAMES))
def test_a_literal_is_one_token_of_its_kind_wherever_it_stands(tokenizer, drawn, frame):
    kind, literal = drawn
    text = frame.format(literal)
    tokens = tokenizer.encode(text)
    found = [
        (read_kind, tokenizer.text_of(token))
        for token in tokens
        if (read_kind := tokenizer.read(token, True).kind)
    ]
    assert found == [(kind, literal)]
    assert tokenizer.decode(tokens) == text and not set(tokens) & set(SPECIAL_WORDS)


@pytest.mark.parametrize("text", ["and/or", "e.g. this", "well-known", "it's", "so...no", "a < b > c"])
def test_plain_prose_holds_no_literal(text):
    assert not list(find_literals(text))


def test_a_placeholder_in_backticks_is_still_one():
    found = [literal[:2] for literal in find_literals("`%s` or `ls -l`")]
    assert found == [("placeholder", "%s"), ("id", "`ls -l`")]


def test_a_kind_that_is_not_whole_stays_in_pieces():
    tokenizer = WordTokenizer(TextOptions(reads_plainly=True, literals=("number",)))
    assert tokenizer.encode("on 2024-03-05") == ["on", "2024", "￭-￭", "03", "￭-￭", "05"]


@every_tokenizer
@settings(max_examples=100)
@given(data=st.data(), text=st.sampled_from(SENTENCES))
def test_equal_spellings_give_equal_ids_and_stay_as_typed(tokenizer, data, text):
    typed = data.draw(respelled(text))
    known = [tokenizer.read(token, True).word for token in tokenizer.encode(SENTENCES[0])]
    vocabulary = Vocabulary([*SPECIAL_WORDS, *dict.fromkeys(known)], tokenizer, folds_case=True)
    plain, other = (Source(tokenizer.encode(spelling), vocabulary) for spelling in (text, typed))
    assert (other.ext_ids, other.cases, other.kinds) == (plain.ext_ids, plain.cases, plain.kinds)
    if tokenizer is not CHARACTERS:
        assert tokenizer.decode(other.tokens) == typed


@pytest.mark.parametrize("tokenizer", [WORD, PIECES, CharacterTokenizer(OPTIONS)], ids=lambda t: t.name)
def test_spaces_in_a_row_inside_a_literal_do_not_disturb_the_typed_spelling_after_it(tokenizer):
    assert tokenizer.decode(tokenizer.encode("run `ls  -l`, it’s\xa0fine")).endswith("-l`, it’s\xa0fine")


def test_capitals_that_lower_to_another_word_are_still_known():
    vocabulary = Vocabulary([*SPECIAL_WORDS, "straße", "ışık"], WORD, folds_case=True)
    assert Source(["STRASSE", "IŞIK"], vocabulary).ext_ids[:2] == [4, 5]


@pytest.mark.parametrize(
    "output, unkept",
    [
        ("%s hat %d von 12 500", set()),
        ("%d hat %s von 12 500", {"placeholder"}),
        ("%s hat %d von 12", {"number"}),
        ("%s hat %d von 12 500 {x}", {"placeholder"}),
    ],
)
def test_a_lost_cut_reordered_or_new_literal_is_seen(output, unkept):
    assert unkept_kinds("%s has %d of 12 500", output) == unkept


@pytest.mark.parametrize(
    "source, output, invented",
    [
        ("12 500 chairs", "12 chairs", ["12"]),
        ("1'250 chairs", "1 chair", ["1"]),
        ("call 555-0123", "call 555", ["555"]),
        ("12\xa0500 chairs, ３ desks", "12 500 chairs, 3 desks", []),
        ("it ended 3-1", "3 goals", []),
    ],
)
def test_a_cut_number_is_invented(source, output, invented):
    assert Numbers().invented(output, source) == invented


def test_kinds_are_named_in_any_case_and_number():
    assert parse_kinds("URLs, address") == ("address", "url") and parse_kinds("none") == ()
    with pytest.raises(PgnError, match="or some of number,"):
        parse_kinds("dates,colours")
