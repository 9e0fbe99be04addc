from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tiny import PAIRS, V, batch, configs, network, pairs
from torch.testing import assert_close

from pgn_fairseq.kernels.network import FastPointerGenerator
from pgn_fairseq.network.loss import shift_right
from pgn_fairseq.plugin.dictionary import OpenDictionary
from pgn_fairseq.plugin.sampling import FairseqSearch
from pgn_fairseq.scoring.ngrams import ngrams
from pgn_fairseq.search.beam import beam_search
from pgn_fairseq.search.forced import follow
from pgn_fairseq.spec.search import SearchSettings
from pgn_fairseq.text.symbols import BOS, EOS, PAD, UNK

searches = st.builds(
    SearchSettings,
    beam=st.integers(1, 4),
    min_len=st.integers(0, 3),
    max_len_a=st.sampled_from([0.0, 0.5]),
    max_len_b=st.integers(3, 7),
    no_repeat_ngram_size=st.sampled_from([0, 2, 3]),
    lenpen=st.sampled_from([0.0, 1.0, 2.0]),
    copy_bias=st.sampled_from([0.0, 2.0]),
    unkpen=st.sampled_from([0.0, torch.inf]),
)
SHORT = SearchSettings(beam=3, max_len_b=12)
SOURCES = batch(PAIRS)[0]


def fast(**config):
    return network(FastPointerGenerator, **config).eval()


def assert_same(found, expected):
    assert [[h.ext_ids.tolist() for h in own] for own in found] == [
        [h.ext_ids.tolist() for h in own] for own in expected
    ]
    scores = [[h.score for own in each for h in own] for each in (found, expected)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-4)


@given(configs, pairs, searches, st.integers(1, 2))
def test_it_finds_what_fairseqs_generator_finds_with_the_plain_network(config, pairs, settings, members):
    sources = batch([([*source, 4], []) for source, _ in pairs[:3]])[0]
    ours = beam_search([fast(seed=n, **config) for n in range(members)], sources, settings)
    plain = [network(seed=n, **config).eval() for n in range(members)]
    assert_same(ours, FairseqSearch(OpenDictionary())(plain, sources, settings, None))


@given(pairs, searches)
def test_alone_equals_batched(pairs, settings):
    net, settings = fast(), replace(settings, coverage_penalty=0.1, end_margin=1)
    alone = [beam_search([net], batch([pair])[0], settings)[0] for pair in pairs]
    assert_same(beam_search([net], batch(pairs)[0], settings), alone)


def test_beam_one_is_greedy_whatever_margin_was_trained():
    net, settings = fast(), replace(SHORT, min_len=0, end_margin=50).overridden(beam=1)
    for pair in PAIRS:
        source = batch([pair])[0]
        output, encoded = beam_search([net], source, settings)[0][0].ext_ids, net.encode(source)
        log_probs = net.log_probs(net.decode(shift_right(output[None]), encoded), encoded)[0]
        log_probs[:, [BOS, PAD, UNK]] = -torch.inf
        assert log_probs.argmax(1)[:12].equal(output[:12])


def test_a_model_ensembled_with_itself_equals_the_model():
    assert_same(beam_search([fast(), fast()], SOURCES, SHORT), beam_search([fast()], SOURCES, SHORT))


@pytest.mark.parametrize("size", [1, 2, 3])
def test_no_ngram_repeats_copied_words_included(size):
    def outputs(blocked):
        settings = replace(SHORT, min_len=8, copy_bias=5, no_repeat_ngram_size=blocked)
        return [h.ext_ids.tolist() for own in beam_search([fast()], SOURCES, settings) for h in own]

    def repeats(ids):
        return len(set(ngrams(ids, size))) < len(ngrams(ids, size))

    assert any(map(repeats, outputs(0)))
    assert not any(map(repeats, outputs(size))) and max(map(max, outputs(size))) >= V


@pytest.mark.parametrize("kind", ["average", "wu"])
def test_a_score_is_the_rescored_output_after_the_penalties(kind):
    net = fast()
    settings = replace(SHORT, length_penalty=kind, lenpen=0.7, coverage_penalty=0.3, end_margin=2, min_len=4)
    for source, hypotheses in zip(SOURCES, beam_search([net], SOURCES, settings), strict=True):
        for ids, log_probs, score in hypotheses:
            followed = follow([net], source[source != PAD], ids)
            assert_close(log_probs, followed.log_probs, rtol=1e-4, atol=1e-4)
            divisor = (len(ids) if kind == "average" else (5 + len(ids)) / 6) ** 0.7
            excess = (followed.attention.sum(0) - 1).relu().sum()
            assert score == pytest.approx((log_probs.sum() / divisor - 0.3 * excess).item(), abs=1e-4)


def test_margin_and_copy_bias_move_length_and_copying():
    def words(**changes):
        found = beam_search([fast()], SOURCES, replace(SHORT, **changes))
        return torch.cat([hypotheses[0].ext_ids for hypotheses in found])

    assert len(words(end_margin=-5)) < len(words(end_margin=5))
    assert (words(copy_bias=-9, min_len=9) >= V).sum() == 0 < (words(copy_bias=9, min_len=9) >= V).sum()


def test_length_limits_are_for_each_sentence_and_an_empty_one_gives_nothing():
    sources = batch([([4] * 3, []), ([], []), ([4] * 9, [])])[0]
    found = beam_search([fast()], sources, replace(SHORT, min_len=99, max_len_a=1.0, max_len_b=1))
    assert [len(hypotheses[0].ext_ids) - 1 for hypotheses in found] == [5, 0, 11]


def test_an_output_starts_with_its_prefix_and_never_holds_unk():
    sources, targets = batch([([20, 4], [20, 20, 5]), ([21], [6, 21, 7])])
    for prefix, hypotheses in zip(
        targets, beam_search([fast()], sources, SHORT, targets[:, :2]), strict=True
    ):
        for ids, _, _ in hypotheses:
            assert ids[:2].equal(prefix[:2]) and ids[-1] == EOS and UNK not in ids
