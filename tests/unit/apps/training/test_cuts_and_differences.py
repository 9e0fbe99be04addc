"""What --min-confidence would keep, and how a wrong output is marked."""

import numpy as np
import pytest

from pgn_fairseq.apps.training.report_figures import marked_difference
from pgn_fairseq.apps.training.thresholds import confidence_thresholds


def test_a_cut_keeps_what_its_least_confidence_would_and_never_a_null():
    cuts = confidence_thresholds([0.5, 0.9004, None, 0.5, 0.0002], [0.5, 1, 0.75, 0.75, 0])
    assert [cut[:3] for cut in cuts.rows] == [(0.9, 1, 1), (0.5, 3, 0.75), (0, 5, 0.6)]
    assert cuts.without_confidence == 1


def test_ten_right_of_ten_do_not_prove_more_than_72_percent():
    assert confidence_thresholds([0.9] * 10, [1] * 10).rows[0].interval == pytest.approx(
        (0.7225, 1), abs=1e-4
    )


def test_a_confidence_that_is_noise_is_seldom_said_to_help():
    rng = np.random.default_rng(0)
    trials = [(rng.random(50).tolist(), rng.integers(2, size=50).tolist()) for _ in range(40)]
    assert sum(confidence_thresholds(*trial).helpful is not None for trial in trials) <= 4


def test_the_helpful_cut_is_where_the_wrong_outputs_start():
    cuts = confidence_thresholds([n / 50 for n in range(50)], [n >= 15 for n in range(50)])
    assert cuts.helpful[:3] == (0.3, 35, 1)


@pytest.mark.parametrize(
    ("output", "reference", "marked"),
    [
        ("gingest", "gingst", ("ging<del>e</del>st", "gingst")),
        (
            "a cat <b> sat",
            "a car <b> sat",
            ("a <del>cat</del> &lt;b&gt; sat", "a <ins>car</ins> &lt;b&gt; sat"),
        ),
        ("cafe", "cafe\u0301", ("caf<del>e</del>", "caf<ins>e\u0301</ins>")),
        ("", "&", ("", "<ins>&amp;</ins>")),
    ],
)
def test_letters_are_marked_in_a_word_and_words_in_a_sentence(output, reference, marked):
    assert marked_difference(output, reference) == marked
