import json
import re
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pgn_fairseq.errors import PgnError
from pgn_fairseq.text.lines import from_line, to_line
from pgn_fairseq.text.normalization import ODD_SPACES
from pgn_fairseq.text.symbols import SPECIAL_WORDS
from pgn_fairseq.text.tokenizers import tokenizer_from_settings
from pgn_fairseq.text.tokenizers.base import TextOptions
from pgn_fairseq.text.tokenizers.space import SpaceTokenizer
from pgn_fairseq.text.tokenizers.subword import train_sentencepiece
from pgn_fairseq.text.tokenizers.word import WordTokenizer

NAMES = ["Zsófia", "O'Keeffe-Ruiz", "3.5km", "नमस्ते", "𠮷", "👩‍🔬"]
AWKWARD = [
    *NAMES,
    *SPECIAL_WORDS,
    *["<n>", "<sp>", "<U+00A0>", "\\<s>", "\r\n", "🇩🇪", "1️⃣"],
    *" \n\r\t\0\xa0\u2028\u200d\u0301\ufe0f￭▁▅.,-1a中ーไั©",
]
texts = st.lists(st.sampled_from(AWKWARD) | st.text(max_size=3), max_size=12).map("".join)
seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)

WORD = WordTokenizer()
PIECES = train_sentencepiece(["The cat sat on the mat.", "The dog sat on the log, too."] * 5, TextOptions())
every_tokenizer = pytest.mark.parametrize("tokenizer", [WORD, SpaceTokenizer(), PIECES], ids=lambda t: t.name)


def tidy(text):
    return "\n".join(re.sub(" +", " ", line).strip(" ") for line in text.replace("\r\n", "\n").split("\n"))


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("(Hi, Zoë!)", "(￭ Hi ￭, Zoë ￭! ￭)"),
        ("It's 3.5km, or 1,000 steps at 10:30.", "It ￭'￭ s 3.5km ￭, or 1,000 steps at 10:30 ￭."),
        ("1990-95", "1990 ￭-￭ 95"),
        ("用 GPU算。好", "用 <sp> GPU 算 ￭。￭ 好"),
        ("コーヒー", "コ ー ヒ ー"),
        ("กัน", "กั น"),
        ("नमस्ते, 한국어", "नमस्ते ￭, 한국어"),
        ("ok👩‍🔬🇩🇪🇫🇷", "ok ￭ 👩‍🔬 ￭ 🇩🇪 ￭ 🇫🇷"),
        ("a\xa0b", "a <U+00A0> b"),
        ("one\r\ntwo", "one <n> two"),
    ],
)
def test_word_tokens(text, tokens):
    assert WORD.encode(text) == tokens.split(" ")


@pytest.mark.parametrize("word", ["Zsófia", "3.5km", "नमस्ते", "𠮷", "👩‍🔬"])
@pytest.mark.parametrize("frame", ["{}", "a {} b", "({})", '"{}."', "中{}文", "x\t{}\xa0y", "🙂{}🙂"])
def test_a_word_has_one_form_wherever_it_stands(word, frame):
    assert word in WORD.encode(frame.format(word))


@pytest.mark.parametrize("tokenizer", [WORD, PIECES], ids=lambda t: t.name)
@seeded
@given(text=texts)
def test_decoding_gives_the_text_back(tokenizer, text):
    assert tokenizer.decode(tokenizer.encode(text)) == tidy(text)


@seeded
@given(text=texts)
def test_space_tokenizer_gives_the_words_back(text):
    tokenizer = SpaceTokenizer()
    expected = "\n".join(" ".join(line.split()) for line in text.split("\n"))
    assert tokenizer.decode(tokenizer.encode(text)) == expected


@every_tokenizer
@seeded
@given(text=texts)
def test_tokens_hold_no_whitespace_and_only_newlines_become_symbols(tokenizer, text):
    tokens = tokenizer.encode(text)
    assert " ".join(tokens).split() == tokens
    assert not set(tokens) & set(SPECIAL_WORDS)
    assert tokens.count("<n>") == text.count("\n")


@every_tokenizer
@pytest.mark.parametrize("word", [*NAMES, *SPECIAL_WORDS, "<n>"])
def test_names_and_tags_survive(tokenizer, word):
    assert tokenizer.decode(tokenizer.encode(f"ask {word} now")) == f"ask {word} now"


@every_tokenizer
@seeded
@given(tokens=st.lists(st.sampled_from([*AWKWARD, "", "￭.", "(￭", "￭￭", "<U+D800>"]), max_size=8))
def test_any_tokens_can_be_decoded_piece_by_piece(tokenizer, tokens):
    pieces = tokenizer.pieces(tokens)
    assert len(pieces) == len(tokens)
    assert "".join(pieces) == tokenizer.decode(tokens)


def test_a_piece_includes_its_space():
    assert WORD.pieces(["Hi", "￭,", "<unk>", "<n>", "Bye"]) == ["Hi", ",", " <unk>", "\n", "Bye"]


def test_odd_spaces_are_all_that_python_splits_at():
    assert set(ODD_SPACES + " \n") == {chr(code) for code in range(0x3100) if chr(code).isspace()}


@every_tokenizer
def test_settings_rebuild_the_tokenizer(tokenizer):
    stored = json.loads(json.dumps(tokenizer.settings()))
    assert tokenizer_from_settings(stored).encode("The Zoë cat.") == tokenizer.encode("The Zoë cat.")
    assert tokenizer_from_settings({**stored, "lowercase": True}).encode("ZOË") == tokenizer.encode("zoë")


@pytest.mark.parametrize(
    "stored",
    [
        None,
        {},
        {"name": ["word"], "lowercase": False},
        {"name": "word", "lowercase": "no"},
        {"name": "moses", "lowercase": False},
        {"name": "sentencepiece", "lowercase": False},
        *({"name": "sentencepiece", "lowercase": False, "model": model} for model in (7, "", "é", "AAAA")),
    ],
)
def test_damaged_settings_are_refused(stored):
    with pytest.raises(PgnError, match="tokenizer"):
        tokenizer_from_settings(stored)


def test_sentencepiece_learns_pieces_and_learns_the_same_again():
    assert len(PIECES.encode("The cat sat on the mat.")) < len("Thecatsatonthemat.")
    again = train_sentencepiece(
        ["The cat sat on the mat.", "The dog sat on the log, too."] * 5, TextOptions()
    )
    assert again.settings() == PIECES.settings()


@pytest.mark.parametrize("corpus", [["a"], ["".join(map(chr, range(0x4E00, 0x5E00)))], ["x" * 9000]])
def test_sentencepiece_fits_any_small_corpus(corpus):
    tokenizer = train_sentencepiece(corpus, TextOptions())
    assert tokenizer.decode(tokenizer.encode(corpus[0] + "\ud83d")) == corpus[0] + "\ud83d"


def test_sentencepiece_size_must_hold_the_characters():
    with pytest.raises(PgnError, match="at least 8"):
        train_sentencepiece(["abc def"], TextOptions(), size=3)


def test_line_breaks_are_written_as_a_tag():
    assert to_line("One.\nTwo.") == "One. <n> Two."
    assert from_line("<n> a <n> <n> b<n>c <n>") == "\na\n\nb<n>c\n"


@seeded
@given(text=texts)
def test_a_line_is_one_line_for_any_reader(text):
    assert len((to_line(text) + "\n").splitlines()) == 1


@seeded
@given(text=st.text("ab \n", max_size=12))
def test_a_line_gives_its_text_back(text):
    assert from_line(to_line(text)) == text


def test_tokenizing_and_preparing_import_nothing_heavy():
    code = (
        "import sys; from pgn_fairseq.text.tokenizers import tokenizer_from_settings as build;"
        "build({'name': 'word', 'lowercase': False});"
        "assert 'numpy' not in sys.modules;"
        "import pgn_fairseq.data.preparing.prepare;"
        "assert not {'torch', 'fairseq', 'sentencepiece', 'pyarrow', 'openpyxl'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
