"""The rules hold on the text, with every tokenizer, even for a network that writes at random."""

from functools import cache

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st
from tiny import backend, network

from pgn_fairseq import PgnError
from pgn_fairseq.decoding.model import Model
from pgn_fairseq.decoding.rules.repeats import no_loops, no_repeats
from pgn_fairseq.model.kernels import FastOperators
from pgn_fairseq.settings.model_spec import ModelSpec, WordLists
from pgn_fairseq.settings.search import SearchSettings
from pgn_fairseq.text.facts import invented_names, numbers_for, words_held
from pgn_fairseq.text.literals import KINDS, unkept_kinds
from pgn_fairseq.text.source import Source
from pgn_fairseq.text.symbols import SPECIAL_WORDS
from pgn_fairseq.text.tokenizers.base import TextOptions
from pgn_fairseq.text.tokenizers.space import SpaceTokenizer
from pgn_fairseq.text.tokenizers.subword import train_sentencepiece
from pgn_fairseq.text.tokenizers.word import WordTokenizer

TRAINING = "Anna and Bob met 12 of the 00 cats on 1/2, at 3.5 - 7:30 and the catalog said 2019"
NAMES = {"anna", "bob"}
SOURCES = ["Bob paid 12.50 on 03/04/2019 for a cat", "It was 3-1, and 7 ran.", "No number is here"]
tokenizers = pytest.mark.parametrize(
    "tokenizer", ["word", "space", "sentencepiece", "word+", "sentencepiece+"]
)
WITH_LITERALS = TextOptions(reads_plainly=True, literals=KINDS)


@cache
def babbler(name):
    """A plus after the tokenizer's name makes literals one token."""
    options = WITH_LITERALS if name.endswith("+") else TextOptions()
    if name.startswith("sentencepiece"):
        tokenizer = train_sentencepiece([TRAINING] * 5, options, size=70)
    else:
        tokenizer = SpaceTokenizer() if name == "space" else WordTokenizer(options)
    read = (tokenizer.read(token, True).word for token in tokenizer.encode(TRAINING))
    words = list(dict.fromkeys([*SPECIAL_WORDS, *read]))
    net = network(FastOperators, vocab_size=len(words)).eval()
    settings = SearchSettings(beam=8, sampling=True, temperature=5.0, min_len=10, max_len_b=14)
    lists = WordLists(sorted(NAMES), ["the", "and"])
    return Model(ModelSpec(net.config, words, tokenizer.settings(), settings, lists), backend(net))


def invented_numbers(tokenizer, text, source):
    return numbers_for(babbler(tokenizer).tokenizer.options.literals).invented(text, source)


def written(tokenizer, **settings):
    results = babbler(tokenizer).results(SOURCES, nbest=8, **settings)
    return [
        (output.text, source)
        for source, result in zip(SOURCES, results, strict=True)
        for output in result.outputs
    ]


def allowed(tokenizer, source, text, **settings):
    """Whether the rules let the search write this text, token by token, and then end."""
    model = babbler(tokenizer)
    decoder, encode = model.token_search, model.tokenizer.encode
    query = decoder.rulebook.query(
        Source(encode(source), decoder.vocabulary), (), False, decoder.spec.search_with(**settings)
    )
    ids = (*(query.source.ext_id(decoder.vocabulary.read(token).word) for token in encode(text)), 2)
    assert 3 not in ids
    return all(query.allows(ids[:n], ids[n]) for n in range(len(ids)))


@tokenizers
def test_without_the_rule_it_invents(tokenizer):
    assert any(invented_numbers(tokenizer, *pair) for pair in written(tokenizer))
    assert any(invented_names(*pair, NAMES) for pair in written(tokenizer, beam=50, max_len_b=40, min_len=40))


@tokenizers
@given(st.integers(0, 10**6), st.booleans())
def test_no_number_or_name_is_invented_or_glued_together(tokenizer, seed, sampling):
    settings = {"seed": seed, "sampling": sampling, "copy_bias": seed % 5 - 2, "max_len_b": 10 + seed % 4}
    for text, source in written(tokenizer, from_source="numbers,names", **settings)[:: 1 + seed % 2]:
        assert not invented_numbers(tokenizer, text, source) and not invented_names(text, source, NAMES)


@tokenizers
def test_the_sources_own_numbers_and_names_can_be_written(tokenizer):
    assert allowed(tokenizer, SOURCES[0], "Bob paid 12.50 on 03/04/2019", from_source="numbers,names")
    assert not allowed(tokenizer, SOURCES[0], "Anna paid", from_source="names")
    assert not allowed(tokenizer, SOURCES[0], "paid 12", from_source="numbers")
    assert allowed(tokenizer, SOURCES[0], "Anna paid 12.50", from_source="numbers")


def test_parts_of_a_date_make_no_other_date_but_a_range_has_two_ends():
    for text, expected in {
        "04/03/2019": False,
        "03/04": False,
        "12/00/00": False,
        "03/04/2019": True,
    }.items():
        assert allowed("word", SOURCES[0], text, from_source="numbers") == expected
    assert allowed("word", SOURCES[1], "3 and 1", from_source="numbers")
    assert not allowed("word", SOURCES[1], "1-3", from_source="numbers")


@tokenizers
def test_words_holds_all_but_function_words_to_the_source(tokenizer):
    for text, source in written(tokenizer, from_source="words"):
        assert words_held(text) <= words_held(source) | {"the", "and"}
    assert allowed(tokenizer, SOURCES[0], "the cat and Bob", from_source="words")


@tokenizers
def test_a_ban_holds_in_any_case_for_known_and_unknown_words_and_phrases(tokenizer):
    banned = regex.compile(r"(?i)\b(paid|the|a\s+cat)\b")
    for text, _ in written(tokenizer, ban=["PAID", "the", "a cat"], beam=30, copy_bias=1):
        assert not banned.search(text)
    source = "Bob paid for a cat and a catalog"
    for text, expected in {"Bob paid": False, "a cat": False, "cat a": True, "a catalog": True}.items():
        assert allowed(tokenizer, source, text, ban=["Paid", "a  cat"]) == expected


@tokenizers
def test_a_prefix_is_written_as_typed_whatever_the_rules_say(tokenizer):
    prefix = "McKay's 99 Ørsted:"
    outputs = written(tokenizer, prefix=prefix, from_source="numbers,names,words", ban="99", min_len=30)
    assert all(text.startswith(prefix) and len(text) > len(prefix) for text, _ in outputs)
    assert babbler(tokenizer).generate([""], prefix=prefix) == [""]


def test_a_ban_holds_for_letters_whose_capitals_do_not_lower_back():
    assert not allowed("word+", "Işık and IŞIK met", "Işık met", ban="IŞIK")


@pytest.mark.parametrize("tokenizer", ["word+", "sentencepiece+"])
def test_a_number_with_groups_is_written_whole_or_not_at_all(tokenizer):
    source = "Bob has 12 500 cats"
    assert allowed(tokenizer, source, "12 500 cats", from_source="numbers")
    assert not allowed(tokenizer, source, "12 cats", from_source="numbers")


@pytest.mark.parametrize("tokenizer", ["word+", "sentencepiece+"])
@given(
    literals=st.lists(
        st.sampled_from(["%s", "%d", "{name}", "12", "3.5", "a@b.example", "https://b.example/c", "🙂", "€"]),
        min_size=1,
        max_size=5,
    ),
    beam=st.integers(1, 3),
)
def test_keep_writes_each_literal_as_often_as_the_source_and_marks_in_order(tokenizer, literals, beam):
    source = " and ".join(literals)
    settings = {"keep": "literals", "from_source": "numbers", "sampling": False, "beam": beam, "min_len": 1}
    (result,) = babbler(tokenizer).results([source], **settings)
    assert all(result.text.count(literal) == literals.count(literal) for literal in literals)
    # A random network may glue a literal to its neighbour, and so make another of it. That must be told.
    assert ("dropped" in result.warnings) == bool(unkept_kinds(source, result.text))
    assert regex.findall("%[sd]", result.text) == regex.findall("%[sd]", source)


def test_a_literal_that_cannot_be_kept_gives_a_warning():
    settings = {"keep": "literals", "sampling": False, "min_len": 1}
    (result,) = babbler("word+").results(["%s met {name}"], ban="{name}", **settings)
    assert "dropped" in result.warnings and "%s" in result.text


def passes(rule, text):
    words = tuple(text.split())
    return all(rule(words[:end], words[end]) for end in range(len(words)))


def test_default_blocking_allows_what_the_source_repeats_but_no_stutter():
    rule = no_repeats(1, ["480", "euros", "of", "invoice", "480", "says", "Jo", "to", "Jo"])
    assert passes(rule, "480 euros for invoice 480")
    assert not passes(rule, "480 euros for invoice 480 and for 480")
    assert not passes(rule, "Jo and Jo") and not passes(rule, "euros for invoice euros")


def test_what_a_source_says_again_much_later_is_written_once():
    clause, filler = ["he", "won", "gold"], [f"w{n}" for n in range(40)]
    assert passes(no_repeats(3, clause + filler[:10] + clause), "he won gold , yes , he won gold")
    assert not passes(no_repeats(3, clause + filler + clause), "he won gold , yes , he won gold")


def test_a_given_size_has_no_exceptions():
    settings = SearchSettings(no_repeat_ngram_size=3, repeats_follow_source=True, most_copies=2)
    assert not settings.overridden(no_repeat_ngram_size=2).repeats_follow_source


def test_a_loop_is_stopped_unless_the_source_has_one():
    assert passes(no_loops(2, ["x"]), "a b a b c") and not passes(no_loops(2, ["x"]), "a b a b a b")
    assert passes(no_loops(2, ["x"] * 3), "a b a b a b")


@pytest.mark.parametrize(
    "settings, reason",
    [
        ({"from_source": "dates"}, "some of numbers,names,words"),
        ({"from_source": "none,numbers"}, "must be none, or"),
        ({"ban": [" "]}, "needs a word"),
        ({"beam": "4"}, "of type int"),
        ({"bean": 4}, "not a search setting"),
        ({"sampling": False, "sampling_topk": 3}, "need --sampling"),
        ({"diversity_rate": 1}, "only one of"),
        ({"keep": "literals"}, "cuts literals into pieces"),
        ({"keep": "numbers"}, "must be one of literals, none"),
        ({"min_confidence": 0.5}, "pgn tune"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(settings, reason):
    with pytest.raises(PgnError, match=reason):
        babbler("word").generate(SOURCES, **settings)
