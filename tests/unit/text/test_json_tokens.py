"""JSON targets as structure."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st
from tiny import backend, network

from pgn_fairseq.decoding.model import Model
from pgn_fairseq.model.kernels import FastOperators
from pgn_fairseq.scoring.exact import is_valid_json
from pgn_fairseq.settings.model_spec import ModelSpec
from pgn_fairseq.settings.search import SearchSettings
from pgn_fairseq.text.literals import KINDS
from pgn_fairseq.text.symbols import SPECIAL_WORDS
from pgn_fairseq.text.tokenizers.base import TextOptions
from pgn_fairseq.text.tokenizers.word import WordTokenizer

TOKENIZER = WordTokenizer(TextOptions(reads_plainly=True, literals=KINDS, writes_json=True))
words = st.sampled_from(["a", "Zoë", '"', "\\", "{", "12 500", "<}>", "中"])
strings = st.lists(words, max_size=3).map(" ".join)
values = st.recursive(
    strings | st.integers(-99, 999) | st.sampled_from([1.5, True, False, None]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(strings, inner, max_size=3),
    max_leaves=8,
)
EXAMPLE = {"intent": "Play", "Room 2": {"n": 2, "live": True}, "tags": ["hip hop", {"n": 1}]}


@settings(max_examples=200)
@given(st.dictionaries(strings, values, max_size=4))
def test_any_object_comes_back_as_json_dumps_writes_it(value):
    tokens = TOKENIZER.encode_target(json.dumps(value, indent=1))
    assert " ".join(tokens).split() == tokens
    assert TOKENIZER.decode(tokens) == json.dumps(value, ensure_ascii=False)


def keys_of(value):
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return set(value if isinstance(value, dict) else ()).union(*map(keys_of, items))


def test_a_network_that_writes_at_random_writes_valid_json_with_known_keys():
    tokens = TOKENIZER.encode_target(json.dumps(EXAMPLE))
    vocabulary = [*SPECIAL_WORDS, *dict.fromkeys(TOKENIZER.read(token, True).word for token in tokens)]
    net = network(FastOperators, vocab_size=len(vocabulary)).eval()
    search = SearchSettings(beam=100, sampling=True, temperature=5.0, max_len_b=12)
    model = Model(ModelSpec(net.config, vocabulary, TOKENIZER.settings(), search), backend(net))
    (result,) = model.results(['play "x": {it} \\ <"new":"> at 12 500'], nbest=100)
    texts = [output.text for output in result.outputs]
    assert all(map(is_valid_json, texts))
    assert set().union(*(keys_of(json.loads(text)) for text in texts)) == keys_of(EXAMPLE)
