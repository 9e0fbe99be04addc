import json

import pytest
from commands import refusal, run
from conftest import prepare
from demo_corpus import make_pairs

import pgn_fairseq

pytestmark = pytest.mark.usefixtures("scratch")


def test_a_tuned_model_knows_its_confidence_and_can_leave_weak_outputs_empty(half_trained):
    pairs = make_pairs(40, 7)
    prepare("data", train=pairs, valid=pairs)
    printed = run(f"pgn tune {half_trained} data --output tuned.pt").out
    assert "on 40 validation texts" in printed and "confidence by quarter" in printed
    sources = [source for source, _ in make_pairs(9, 2)]
    expected = [result.confidence for result in pgn_fairseq.load("tuned.pt").results(sources)]
    least = sorted(expected)[4]
    lines = run(f"pgn generate tuned.pt --json --min-confidence {least}", "\n".join(sources)).out.splitlines()
    found = [
        (result["confidence"], not result["text"], "low_confidence" in result["warnings"])
        for result in map(json.loads, lines)
    ]
    assert (
        found == [(value, value < least, value < least) for value in expected] and 0 < min(expected) < least
    )


def test_too_few_texts_fit_no_confidence_and_a_wrong_split_is_named(half_trained, notes):
    assert "confidence is not fitted" in run(f"pgn tune {half_trained} {notes} --output tuned.pt").out
    assert pgn_fairseq.load("tuned.pt").spec == pgn_fairseq.load(half_trained).spec
    assert 'no split "dev"' in refusal(f"pgn tune {half_trained} {notes} --output t.pt --valid-subset dev")
