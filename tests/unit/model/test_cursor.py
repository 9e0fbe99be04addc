"""The cursor's equations, worked by hand. Fits are written in eighths."""

import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import tensor

from pgn_fairseq.model import cursor
from pgn_fairseq.model.kernels import cursor as kernel
from pgn_fairseq.text.symbols import EOS, PAD


def follow(source, output, padding=0):
    """The fit after each word, and the place that each was copied from. The kernel must agree."""
    ids = tensor([[*source, EOS, *[PAD] * padding]])
    holds = tensor([[EOS, *output]])[..., None] == ids[:, None]
    fits = cursor.all_fits(holds, ids != PAD)
    assert kernel.all_fits(holds, ids != PAD).equal(fits)
    copied = cursor.copied_from(fits[:, :-1], holds)[0, 1:]
    places = [int(row.float().argmax()) if row.any() else None for row in copied]
    return (8 * fits[0, 1:, : len(source) + 1]).tolist(), places


def test_a_match_raises_the_next_place_and_each_skipped_word_costs_an_eighth():
    fits, places = follow([5, 5, 6], [5, 9, 5, 6])
    assert fits == [
        [8, 7, 6, 5],
        [4, 8, 7, 6],  # 8 + 4 and 7 + 4 arrive after the two fives, and then 4 is taken from all.
        [4, 8, 7, 6],  # The source has no 9.
        [0, 4, 8, 7],
        [0, 0, 4, 8],
    ]
    assert places == [0, None, 1, 2]


def test_a_repeated_word_is_taken_from_the_place_that_the_output_has_reached():
    assert follow([7, 5, 6, 8, 7, 9], [7, 5, 6, 8, 7])[1] == [0, 1, 2, 3, 4]
    assert follow([7, 5, 6, 8, 7, 9], [5, 6, 20, 7])[1] == [1, 2, None, 4]


@given(st.lists(st.integers(4, 6), min_size=1, max_size=300), st.integers(0, 3))
def test_in_a_plain_copy_only_the_next_place_fits_best_whatever_repeats_and_padding(source, padding):
    fits, places = follow(source, source, padding)
    assert places == list(range(len(source)))
    assert (tensor(fits) == 8).equal(torch.eye(len(source) + 1, dtype=torch.bool))


@given(st.lists(st.integers(4, 9), max_size=30), st.lists(st.integers(4, 10), max_size=30), st.integers(0, 3))
def test_padding_changes_nothing_whatever_is_written(source, output, padding):
    assert follow(source, output, padding) == follow(source, output)


def test_the_bias_weighs_the_fit_the_best_fit_and_the_place_after_the_copied_one():
    fit, copied = tensor([[[0.5, 1, 0.875]]]), tensor([[[False, True, False]]])
    each = [cursor.cursor_bias(weights[None, None], fit, copied)[0, 0].tolist() for weights in torch.eye(3)]
    assert each == [[0.5, 1, 0.875], [0, 1, 0], [0, 0, 1]]
