"""What a translator's network is given to read, and what is put back around its outputs."""

import pytest
from echo import echo

from pgn_fairseq import PgnError
from pgn_fairseq.settings.model_spec import TrainingStatistics
from pgn_fairseq.text.layout import Layout
from pgn_fairseq.text.literals import KINDS
from pgn_fairseq.text.tokenizers.base import TextOptions

OPTIONS = TextOptions(reads_plainly=True, literals=KINDS)
ONE_SENTENCE = TrainingStatistics(1, 30, 1, 1.0, [], 0.0)


def translator(leads=()):
    layout = Layout("de", ["0"], list(leads), keeps_lines=True)
    return echo(familiar=ONE_SENTENCE, options=OPTIONS, layout=layout, sentences_at_once=1)


def decoded(model, text):
    """The parts that the network is asked about."""
    settings = model.spec.search
    (decodings,) = model.decode([model.read(text, "", settings)], settings)
    return [decoding.source.text for decoding in decodings if not decoding.passed_through]


@pytest.mark.parametrize(
    "text, parts",
    [
        ("2031", []),
        ("Eine Frau singt. 🎵", ["Eine Frau singt."]),
        ("1. Ein Mann liest.\n2. Eine Frau singt.", ["Ein Mann liest.", "Eine Frau singt."]),
        ("## Titel\n\n- Ein Mann liest.\n    - Er lacht.", ["Titel", "Ein Mann liest.", "Er lacht."]),
        ("Sie feiert den 8. Geburtstag.", ["Sie feiert den 8. Geburtstag."]),
        ("Er trägt ca. zehn Bücher.", ["Er trägt ca. zehn Bücher."]),
        ("Er sagt „Hallo.“ Sie singt.", ["Er sagt „Hallo.“", "Sie singt."]),
    ],
)
def test_only_sentences_are_translated_and_all_around_them_is_kept(text, parts):
    assert decoded(translator(), text) == parts
    assert translator().generate([text]) == [text]


def test_a_wrapped_sentence_is_one():
    assert decoded(translator(), "Ein Mann sitzt\nauf einer Bank.") == ["Ein Mann sitzt auf einer Bank."]


def test_a_language_tag_reaches_every_sentence():
    parts = decoded(translator([">>en<<"]), ">>en<< Er liest. Sie singt.")
    assert parts == [">>en<< Er liest.", ">>en<< Sie singt."]


def test_an_output_that_leaves_a_bracket_open_is_marked_unless_its_source_does():
    model = echo(options=OPTIONS, brackets=["()"])
    cut, whole, sloppy = (
        next(model.results([text], max_len_b=most)).warnings
        for text, most in (("a (b c)", 3), ("a (b c)", 9), ("a (b c", 9))
    )
    assert "malformed" in cut and "malformed" not in whole + sloppy


def test_several_fields_are_given_by_name_and_the_longest_loses_the_side_that_was_asked():
    model = echo(options=TextOptions(source_fields=("history", "turn")), truncate_source_at=5)
    given = {"Turn": "x y", "history": "a b c d e", "id": 7}
    assert model.generate([given]) == ["a b ␟ x y"]
    assert model.generate([given], truncate_side="start") == ["d e ␟ x y"]
    assert model.trace(given, truncate_side="start").left_out_before == 3
    with pytest.raises(PgnError, match='no "turn"'):
        model.generate([{"history": "a"}])
