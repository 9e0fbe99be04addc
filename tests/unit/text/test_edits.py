"""What became of each word of a source."""

from itertools import chain

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgn_fairseq.text.edits import KeptWords, edited_field, replacements

words = st.lists(st.sampled_from(["a", "ab", "b", "cab", "you", "u"]), max_size=12)


@pytest.mark.parametrize(
    "source, output, expected",
    [
        ("idk u um ok", "i don't know you ok", "i don't know|you||ok"),
        ("wat r u doin", "what are you doing", "what|are|you|doing"),
        ("go home", "please go home now", "please go|home now"),
        ("4 4 4 1", "4 1", "4|||1"),
    ],
)
def test_each_word_gets_what_stands_in_its_place(source, output, expected):
    assert "|".join(map(" ".join, replacements(source.split(), output.split()))) == expected


@given(words.filter(bool), words)
def test_the_replacements_join_to_the_output(source, output):
    assert list(chain(*replacements(source, output))) == output


@pytest.mark.parametrize(
    "field, source, output, lost",
    [
        (0, "my pin is 4 4 4 4 1", "my pin is 4 4 4 1", ["4"]),
        (0, "um r u Some one", "Are you someone?", []),
        (0, "we met at noon today", "we met", ["at", "noon", "today"]),
        (1, "long ago ␟ where is the inn", "where is inn", ["the"]),
        (None, "100 Main St um 100", '{"number": 100, "street": "Main St"}', ["100"]),
        (None, "Elm St, Elm Grove", '{"place": ["Elm Grove"], "street": "elm st"}', []),
    ],
)
def test_a_word_is_lost_if_it_is_neither_kept_nor_replaced_nor_droppable(field, source, output, lost):
    assert KeptWords(field, ["um"]).lost(source, output) == lost


def test_the_edited_field_is_the_one_that_makes_most_of_the_target():
    assert edited_field([("c u at the inn at 5", "see you at the inn at 5")]) == 0
    assert edited_field([("we found a red inn ␟ where is it now", "where is it now then")]) == 1
    assert edited_field([("Ann said that Bo has left the inn at last", "Bo has left")]) is None
    assert edited_field([("", "")]) is None
