from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import tiny
import torch
from fairseqs_search import fairseqs_search
from hypothesis import given
from hypothesis import strategies as st
from tiny import PAIRS, V, as_batch, backend, configs, network, pairs, source

from pgn_fairseq.decoding.rules.repeats import no_repeats
from pgn_fairseq.decoding.search import Query, beam_search
from pgn_fairseq.model.kernels import FastOperators
from pgn_fairseq.model.loss import shift_right
from pgn_fairseq.scoring.units import ngrams
from pgn_fairseq.settings.search import SearchSettings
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
    unkpen=st.sampled_from([-1.0, 0.0, 1.0, torch.inf]),
    temperature=st.sampled_from([1.0, 1.0, 0.5]),
)
SHORT = SearchSettings(beam=3, max_len_b=12)
SOURCES = [source(text) for text, _ in PAIRS]


def fast(**config):
    return network(FastOperators, **config).eval()


def search(settings, sources=SOURCES, networks=None, prefixes=None, **options):
    rules = [no_repeats(settings.no_repeat_ngram_size)] if settings.no_repeat_ngram_size else []
    jobs = [Query(of_source, rules, prefixes[n] if prefixes else ()) for n, of_source in enumerate(sources)]
    return beam_search.search(backend(*networks or [fast()]), jobs, settings, **options)


def outputs(found):
    return [[(hypothesis.ext_ids, hypothesis.score) for hypothesis in each] for each in found]


def assert_same(found, expected):
    assert found == [
        [(ids, pytest.approx(score, abs=1e-4)) for ids, score in of_source] for of_source in expected
    ]


@torch.no_grad()
def full_pass(net, of_source, ext_ids):
    encoded = net.encode(as_batch(of_source))
    decoded = net.decode(shift_right(encoded.ext_ids.new_tensor([ext_ids])), encoded)
    return tiny.log_probs(net, decoded, encoded)[0].cpu(), decoded


@given(configs, pairs, searches, st.integers(1, 2))
def test_it_finds_what_fairseqs_generator_finds_with_the_plain_network(config, pairs, settings, members):
    sources = [source([*text, 4]) for text, _ in pairs[:3]]
    ours = search(settings, sources, [fast(seed=n, **config) for n in range(members)])
    plain = [network(seed=n, **config).eval() for n in range(members)]
    assert_same(outputs(ours), [fairseqs_search(plain, of_source, settings) for of_source in sources])


@given(pairs, searches, st.sampled_from([{}, {"sampling": True}, {"diversity_rate": 0.5}]))
def test_alone_equals_batched(pairs, settings, strategy):
    settings = replace(settings, coverage_penalty=0.1, **strategy)
    sources = [source(text) for text, _ in pairs]
    assert_same(
        outputs(search(settings, sources)),
        [outputs(search(settings, [of_source]))[0] for of_source in sources],
    )


@given(searches)
def test_the_length_of_the_list_changes_nothing(settings):
    settings = replace(settings, end_margin=1.5)
    expected = outputs(search(settings))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(beam_search, "_LONGEST_LIST", 1)
        assert_same(outputs(search(settings)), expected)


@pytest.mark.parametrize("members", [1, 2])
def test_a_shortlist_scores_only_its_words_and_the_sources_own(members):
    net, of_source = fast(), source([11, 4, 20, 11])
    ((found, *_),) = search(replace(SHORT, shortlist=7, min_len=9), [of_source], [net] * members)
    ids = found.ext_ids
    assert all(word < 7 or word in of_source.ext_ids for word in ids)
    with torch.no_grad():
        encoded = net.encode(as_batch(of_source))
        decoded = net.decode(shift_right(encoded.ext_ids.new_tensor([ids])), encoded)
        features, gate = tiny.read_out(net, decoded, encoded)
        logits = features @ net.output_table.t()
        logits[..., 7:] = -torch.inf
        expected = tiny.extended_log_probs(logits, gate, decoded.attention, encoded.ext_ids)[
            0, range(len(ids)), ids
        ]
    assert found.log_probs == pytest.approx(expected.tolist(), abs=1e-4)


def test_beam_one_is_greedy_whatever_margin_was_trained():
    settings = replace(SHORT, min_len=0, end_margin=50).overridden(beam=1)
    for of_source, ((ids, _),) in zip(SOURCES, outputs(search(settings)), strict=True):
        log_probs, _ = full_pass(fast(), of_source, ids)
        log_probs[:, [BOS, PAD, UNK]] = -torch.inf
        assert tuple(log_probs.argmax(1).tolist()[:12]) == ids[:12]


def test_a_model_ensembled_with_itself_equals_the_model():
    assert_same(outputs(search(SHORT, networks=[fast(), fast()])), outputs(search(SHORT)))


@pytest.mark.parametrize("size", [1, 2, 3])
def test_no_ngram_repeats_copied_words_included(size):
    def written(blocked):
        settings = replace(SHORT, min_len=8, copy_bias=5, no_repeat_ngram_size=blocked)
        return [ids for of_source in outputs(search(settings)) for ids, _ in of_source]

    def repeats(ids):
        return len(set(ngrams(ids, size))) < len(ngrams(ids, size))

    assert any(map(repeats, written(0)))
    assert not any(map(repeats, written(size))) and max(map(max, written(size))) >= V


@pytest.mark.parametrize("strategy", [{}, {"sampling": True}, {"diverse_beam_groups": 3}])
def test_every_input_gets_an_output_though_the_rules_leave_no_word(strategy):
    for found in search(replace(SHORT, no_repeat_ngram_size=1, min_len=250, max_len_b=250, **strategy)):
        ids = found[0].ext_ids
        assert len(ids) == len(set(ids)) > 8 and ids[-1] == EOS and found[0].cut_short


@pytest.mark.parametrize("kind", ["average", "wu"])
def test_a_score_is_the_rescored_output_after_the_penalties(kind):
    settings = replace(SHORT, length_penalty=kind, lenpen=0.7, coverage_penalty=0.3, end_margin=2, min_len=4)
    for of_source, found in zip(SOURCES, search(settings), strict=True):
        for hypothesis in found:
            ids = hypothesis.ext_ids
            log_probs, decoded = full_pass(fast(), of_source, ids)
            expected = log_probs[range(len(ids)), ids].tolist()
            assert hypothesis.log_probs == pytest.approx(expected, abs=1e-4)
            divisor = (len(ids) if kind == "average" else (5 + len(ids)) / 6) ** 0.7
            excess = (decoded.attention.sum(1) - 1).relu().sum().item()
            assert hypothesis.score == pytest.approx(sum(expected) / divisor - 0.3 * excess, abs=1e-4)


def test_each_words_case_is_the_likeliest_after_the_case_before_it():
    net = fast()
    net.casing.after.data *= 20
    for of_source, found in zip(SOURCES, search(replace(SHORT, min_len=6), networks=[net]), strict=True):
        hypothesis = found[0]
        _, decoded = full_pass(net, of_source, hypothesis.ext_ids)
        best = decoded.case_logits[0, 1:].argmax(-1)
        assert best[range(len(best)), (0, *hypothesis.cases[:-1])].tolist() == list(hypothesis.cases)


def test_margin_and_copy_bias_move_length_and_copying():
    def words(**changes):
        return np.concatenate([of_source[0][0] for of_source in outputs(search(replace(SHORT, **changes)))])

    assert len(words(end_margin=-5)) < len(words(end_margin=5))
    assert (words(copy_bias=-9, min_len=9) >= V).sum() == 0 < (words(copy_bias=9, min_len=9) >= V).sum()


def test_length_limits_are_for_each_sentence_and_an_empty_one_gives_nothing():
    settings = replace(SHORT, min_len=99, max_len_a=1.0, max_len_b=1)
    best = [of_source[0] for of_source in search(settings, [source([4] * 3), source([]), source([4] * 9)])]
    assert [(len(hypothesis.ext_ids) - 1, hypothesis.cut_short) for hypothesis in best] == [
        (5, True),
        (0, False),
        (11, True),
    ]


def test_an_output_starts_with_its_prefix_and_never_holds_unk():
    prefixes = [(V + 1, V + 1), (6,), ()]
    for prefix, of_source in zip(prefixes, outputs(search(SHORT, prefixes=prefixes)), strict=True):
        assert all(ids[: len(prefix)] == prefix and ids[-1] == EOS and UNK not in ids for ids, _ in of_source)


def test_a_prefix_that_ends_is_only_scored():
    ids = (V + 1, 5, UNK, *[4] * 20, EOS)
    (((found, score),),) = outputs(search(SHORT, SOURCES[:1], prefixes=[ids]))
    expected = full_pass(fast(), SOURCES[0], ids)[0][range(len(ids)), ids].mean().item()
    assert (found, score) == (ids, pytest.approx(expected, abs=1e-4))


@pytest.mark.parametrize("limit", [{}, {"sampling_topk": 2}, {"sampling_topp": 0.5}, {"temperature": 0.5}])
def test_samples_follow_the_models_probabilities(limit):
    settings = SearchSettings(beam=1000, sampling=True, min_len=0, max_len_b=1, **limit)
    drawn = Counter(ids[0] for ids, _ in outputs(search(settings, SOURCES[:1]))[0])
    probs = (full_pass(fast(), SOURCES[0], [EOS])[0][0] / settings.temperature).exp()
    probs[[BOS, PAD, UNK]] = 0
    ranked, words = (probs / probs.sum()).sort(descending=True)
    kept = limit.get("sampling_topk", int((ranked.cumsum(0) < limit.get("sampling_topp", 2)).sum()) + 1)
    expected = dict(zip(words.tolist(), (ranked[:kept] / ranked[:kept].sum()).tolist(), strict=False))
    assert drawn.keys() <= {word for word, share in expected.items() if share}
    assert {word: drawn[word] / 1000 for word in expected} == pytest.approx(expected, abs=0.05)


def test_the_seed_decides_the_samples():
    first, again, other = (outputs(search(replace(SHORT, sampling=True, seed=seed))) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    "strategy", [{"diverse_beam_groups": 3, "diverse_beam_strength": 9}, {"diversity_rate": 9}]
)
def test_diverse_search_spreads_the_outputs(strategy):
    def starts(**changes):
        found = outputs(search(replace(SHORT, min_len=8, max_len_b=8, **changes)))
        return sum(len({ids[0] for ids, _ in of_source}) for of_source in found)

    assert starts() < starts(**strategy) == 9
