"""Which words a corrector's pairs teach, and which parts of a pair may be swapped."""

import json
import random

import numpy as np
import pytest

from pgn_fairseq.data.augmentation.swaps import ValueSwaps, WordSwaps, swapped
from pgn_fairseq.data.corpus import HeldTexts, Split, full_pairs
from pgn_fairseq.data.defaults.editing import kept_words, respelled_share, respellings
from pgn_fairseq.data.defaults.profile import CorpusProfile
from pgn_fairseq.text.edits import KeptWords
from pgn_fairseq.text.symbols import EOS, SPECIAL_WORDS
from pgn_fairseq.text.tokenizers.base import TextOptions
from pgn_fairseq.text.tokenizers.word import WordTokenizer
from pgn_fairseq.text.vocabulary import Lexicon

RNG = random.Random(0)
NAMES = ["".join(RNG.choices(["an", "me", "lo", "ka", "ri", "su", "to"], k=3)) for _ in range(200)]
SLIPS = {"tmrw": "tomorrow", "u": "you", "idk": "i do not know", "sooo": "so"}
CORRECTED = [(f"we all said {old} to them", f"we all said {new} to them") for old, new in SLIPS.items()]


def profile(pairs, writes_json=False):
    tokenizer = WordTokenizer(TextOptions(reads_plainly=True, writes_json=writes_json))
    lexicon = Lexicon(SPECIAL_WORDS)
    split = Split(
        HeldTexts([[*lexicon.ids(tokenizer.encode(source)), EOS] for source, _ in pairs]),
        HeldTexts([[*lexicon.ids(tokenizer.encode_target(target)), EOS] for _, target in pairs]),
    )
    return CorpusProfile(split, full_pairs(split, ""), lexicon.all_words(), tokenizer)


def hiding(replace):
    return [
        (f"we all met {name} at the old inn", f"we all met {replace(name)} at the old inn") for name in NAMES
    ]


def all_swapped(corpus, make_swaps):
    lexicon = Lexicon(list(dict.fromkeys(token for pair in corpus.tokens for side in pair for token in side)))
    pairs = [tuple(tuple(lexicon.ids(side)) for side in pair) for pair in corpus.tokens]
    swaps, rng = make_swaps(pairs, lexicon), np.random.default_rng(0)
    return [
        tuple(
            corpus.tokenizer.decode(lexicon.words(ids))
            for ids in swapped(pair, swaps.slots(pair, rng), 0.7, rng)
        )
        for pair in pairs
    ]


def with_values_swapped(pairs):
    texts = all_swapped(profile([(source, json.dumps(target)) for source, target in pairs], True), ValueSwaps)
    return [(source, json.loads(target)) for source, target in texts]


def test_one_example_makes_a_respelling_known():
    assert respellings(profile(CORRECTED)) == {old: tuple(new.split()) for old, new in SLIPS.items()}


@pytest.mark.parametrize(
    "replace", [lambda _: "", lambda _: "NAME", lambda name: name[0], lambda _: RNG.choice(NAMES)]
)
def test_names_that_are_removed_shortened_or_exchanged_are_no_respellings(replace):
    assert not respellings(profile(hiding(replace)))


def test_a_corrector_that_hides_names_too_learns_only_its_respellings():
    assert respellings(profile(CORRECTED + hiding(lambda _: "NAME"))).keys() == SLIPS.keys()


def test_words_are_droppable_if_often_dropped_and_no_check_is_made_where_new_words_are():
    fillers = [(f"so um {name} went to the inn", f"so {name} went to the inn") for name in NAMES]
    assert kept_words(profile(fillers)) == KeptWords(0, ["um"])
    assert (
        kept_words(
            profile(
                [(f"we met {n} x{n}{k} at the inn", f"we met {n} at the inn") for k, n in enumerate(NAMES)]
            )
        )
        is None
    )


def test_the_respelled_share_is_that_of_the_changed_words():
    assert respelled_share(profile(CORRECTED)) == 1
    assert respelled_share(profile(CORRECTED + hiding(lambda _: "NAME"))) == pytest.approx(4 / 204)


def test_a_swapped_word_brings_its_correction():
    corpus = profile(CORRECTED * 10)
    pairs = all_swapped(corpus, lambda pairs, lexicon: WordSwaps(respellings(corpus), pairs, lexicon))
    assert len(set(pairs)) > 30
    assert all(
        target == " ".join(SLIPS.get(word, word) for word in source.split()) for source, target in pairs
    )


def test_in_a_compound_a_swapped_word_stays_as_it_is():
    corpus = profile([*CORRECTED, *[("we-all", "we-all")] * 20])
    pairs = all_swapped(corpus, lambda pairs, lexicon: WordSwaps(respellings(corpus), pairs, lexicon))[4:]
    assert len(set(pairs)) > 5 and all(source == target for source, target in pairs)


def test_copied_values_are_swapped_on_both_sides_within_their_key():
    pairs = [(f"take {n} to {name} now", {"to": {"who": [name]}, "n": n}) for n, name in enumerate(NAMES)]
    swapped_pairs = with_values_swapped(pairs)
    assert sum(new != old for new, old in zip(swapped_pairs, pairs, strict=True)) > 150
    for source, target in swapped_pairs:
        assert source == f"take {target['n']} to {target['to']['who'][0]} now"


def test_a_value_that_decides_another_comes_only_with_the_same_answer():
    land = {name: "north" if n % 2 else "south" for n, name in enumerate(NAMES)}
    pairs = [(f"w{n} fly to {name}", {"city": name, "land": land[name]}) for n, name in enumerate(NAMES)]
    swapped_pairs = with_values_swapped(pairs)
    assert swapped_pairs != pairs
    assert all(target["land"] == land[target["city"]] for _, target in swapped_pairs)


@pytest.mark.parametrize(
    "derive", [lambda a, b: a + b, lambda a, b: a < b, lambda a, b: "up" if a < b else "down"]
)
def test_values_that_decide_another_together_stay(derive):
    numbers = [RNG.sample(range(10, 30), 2) for _ in range(100)]
    pairs = [(f"from {a} to {b}", {"a": a, "b": b, "result": derive(a, b)}) for a, b in numbers]
    assert with_values_swapped(pairs) == pairs


def test_a_value_that_stands_twice_stays():
    pairs = [(f"{n} Main Apt {n}", {"number": n, "flat": n}) for n in range(50)]
    assert with_values_swapped(pairs) == pairs
