import math

import pytest
import tiny
import torch
from hypothesis import given
from tiny import PAIRS, V, batch, configs, network, pairs
from torch import tensor
from torch.testing import assert_close

from pgn_fairseq.data.augmentation import Augmentation
from pgn_fairseq.decoding.search import Query
from pgn_fairseq.decoding.search.beam_search import search
from pgn_fairseq.model.attention import attention_weights, coverage_before, coverage_loss, reweighed
from pgn_fairseq.model.copying import extend, unknown_as_unk
from pgn_fairseq.model.kernels import FastOperators
from pgn_fairseq.model.loss import TokenLosses, shift_right, token_losses
from pgn_fairseq.model.memory import NEVER, all_ages, memory_bias
from pgn_fairseq.model.operators import Operators
from pgn_fairseq.model.paper import PaperNetwork
from pgn_fairseq.model.tensors import SourceBatch
from pgn_fairseq.settings.model_spec import ModelSpec
from pgn_fairseq.settings.network import AugmentationConfig, NetworkConfig
from pgn_fairseq.settings.search import SearchSettings
from pgn_fairseq.text.symbols import EOS, PAD, UNK


def full_pass(net, source, target):
    encoded = net.encode(source)
    return tiny.log_probs(net, net.decode(shift_right(target), encoded), encoded)


def test_a_word_is_generated_or_copied_or_both():
    probs = tiny.extended_log_probs(
        vocab_logits=tensor([[[0.0, 0.0]]]),
        gate=tensor([[math.log(0.8 / 0.2)]]),
        attention=tensor([[[0.25, 0.5, 0.25]]]),
        source_ext_ids=tensor([[2, 1, 2]]),
    ).exp()
    generated, both, copied_twice = 0.8 * 0.5, 0.8 * 0.5 + 0.2 * 0.5, 0.2 * (0.25 + 0.25)
    assert_close(probs, tensor([[[generated, both, copied_twice, 0, 0]]]))


def test_coverage_counts_earlier_steps_only():
    attention = tensor([[[0.75, 0.25], [0.5, 0.5], [0.0, 1.0]]])
    assert_close(coverage_before(attention), tensor([[[0, 0], [0.75, 0.25], [1.25, 0.75]]]))
    assert_close(coverage_loss(attention), tensor([[0, 0.5 + 0.25, 0 + 0.75]]))


def test_coverage_turns_attention_away_and_padding_gets_none():
    weights = attention_weights(
        queries=torch.zeros(1, 1, 1),
        keys=torch.zeros(1, 3, 1),
        coverage=tensor([[[1.0, 0.0, 0.0]]]),
        source_mask=tensor([[True, True, False]]),
        w_c=tensor([-math.atanh(0.5)]),
        v=tensor([2 * math.log(3)]),
    )
    assert_close(weights, tensor([[[0.25, 0.75, 0]]]))


def test_the_loss_weighs_its_terms():
    losses = TokenLosses(
        nll=tensor([2.0]),
        uniform=tensor([10.0]),
        coverage=tensor([0.5]),
        case=tensor([0.0]),
        p_gen=tensor([1]),
    )
    assert [losses.total(0, weight).item() for weight in (0, 1, 2)] == [2, 2.5, 3]
    assert losses.total(0.25, 0).item() == 0.75 * 2 + 0.25 * 10
    assert losses._replace(case=tensor([1.5])).total(0, 0).item() == 3.5


def test_unknown_words_get_ids_of_their_own_example():
    source, target = tensor([[50, 4, 60, 50], [60, EOS, PAD, PAD]]), tensor([[60, 50, 70], [60, 50, 5]])
    assert extend(source, source, 10).tolist() == [[10, 4, 12, 10], [10, EOS, PAD, PAD]]
    assert extend(target, source, 10).tolist() == [[12, 10, UNK], [10, UNK, 5]]


@given(configs, pairs)
def test_probabilities_sum_to_one_and_the_loss_is_the_gold_words(config, pairs):
    net, (source, targets) = network(**config), batch(pairs)
    target = targets.ext_ids
    log_probs, real = full_pass(net, source, target), target != PAD
    assert_close(log_probs.exp().sum(-1)[real], torch.ones_like(log_probs[real][:, 0]))
    gold = unknown_as_unk(target, V) if config["no_copy"] else target
    if config["no_copy"]:
        log_probs = full_pass(net, source, gold)
    assert_close(token_losses(net, source, targets).nll, -log_probs.gather(2, gold[..., None])[real][:, 0])


@given(configs, pairs)
def test_padded_equals_alone(config, pairs):
    net = network(**config)
    alone = zip(*(token_losses(net, *batch([pair])) for pair in pairs), strict=True)
    assert_close(list(token_losses(net, *batch(pairs))), list(map(torch.cat, alone)), rtol=1e-4, atol=1e-4)


@given(configs, pairs)
def test_stepwise_equals_the_full_pass(config, pairs):
    net, (source, (target, _)) = network(**config), batch(pairs)
    encoded = net.encode(source)
    state, steps = net.start(encoded), []
    for previous in shift_right(target).split(1, dim=1):
        decoded, state = net.step(previous, encoded, state)
        steps.append(tiny.log_probs(net, decoded, encoded))
    real = target != PAD
    assert_close(torch.cat(steps, 1)[real], full_pass(net, source, target)[real], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("operators", [Operators, FastOperators])
def test_the_papers_network_trains_and_decodes_by_itself_as_ours_does_without_additions(operators):
    net = network(no_selective_read=True, no_word_memory=True, no_case_copy=True, no_literal_kinds=True)
    paper = PaperNetwork(net.config, V, operators()).to(tiny.DEVICE)
    paper.load_state_dict(net.state_dict())
    sources, targets = batch(PAIRS)
    found = []
    for each, inputs in ((net, sources), (paper, SourceBatch(sources.ext_ids))):
        loss = token_losses(each, inputs, targets).total(0.1, 1)
        queries = [Query(tiny.source(text)) for text, _ in PAIRS]
        best = [outputs[0] for outputs in search(tiny.backend(each), queries, SearchSettings(max_len_b=6))]
        gradients = torch.autograd.grad(loss, list(each.parameters()))
        found.append((loss, gradients, [(output.ext_ids, output.score) for output in best]))
    assert_close(*found, rtol=1e-3, atol=1e-4)


def test_every_weight_gets_a_gradient_from_the_likelihood_alone():
    net = network(layers=2, pretrained_encoder="some")
    net.w_c.data.zero_()
    token_losses(net, *batch(PAIRS)).total(0, 0).backward()
    assert [name for name, weight in net.named_parameters() if not weight.grad.any()] == []


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize("gate", [-100.0, 100.0])
def test_a_saturated_gate_gives_a_finite_loss_and_a_gradient_that_frees_it(gate, half):
    net, (source, target) = network(), batch([*PAIRS, ([], [])])
    net.gate.bias.data.fill_(gate)
    with torch.autocast(source.ext_ids.device.type, enabled=half):
        loss = token_losses(net, source, target).total(0.1, 1)
    loss.backward()
    assert loss.isfinite() and all(weight.grad.isfinite().all() for weight in net.parameters())
    assert net.gate.bias.grad.item() * math.copysign(1, gate) > 1


def test_selective_read_adds_the_mean_state_of_the_previous_words_positions():
    net, (source, _) = network(), batch([([20, 21, 20], [])])
    encoded, previous = net.encode(source), source.ext_ids.new_tensor([[V, 5]])
    added = net.decode(previous, encoded).inputs - net.embed(previous)
    assert_close(added[0, 0], net.read(encoded.states[0, [0, 2]].mean(0)))
    assert not added[0, 1].any()


def test_hiding_draws_word_types_from_seed_update_and_example():
    words = torch.arange(1000).repeat(2, 2)

    def draw(examples=(7, 8), seed=1, update=5):
        spec = ModelSpec(
            NetworkConfig(), ["word"] * 1000, tiny.VOCABULARY.tokenizer.settings(), SearchSettings()
        )
        augmentation = Augmentation(AugmentationConfig(word_hiding=0.25), spec, seed)
        return tensor(augmentation.hidden_words(words.numpy(), examples, update))

    hidden = draw()
    assert 0.2 < hidden.float().mean() < 0.3
    assert hidden[:, :1000].equal(hidden[:, 1000:])
    assert not hidden[:, :24].any()  # Control symbols, and the commonest 2%.
    assert draw(examples=(8, 9))[0].equal(hidden[1])
    assert not any(map(torch.equal, (hidden[1], draw(seed=2)[0], draw(update=6)[0]), [hidden[0]] * 3))


def test_a_hidden_word_is_unknown_in_source_and_target_alike():
    source, hidden = tensor([[4, 5, 4]]), tensor([[True, False, True]])
    assert extend(source, source, 10, hidden).tolist() == [[10, 5, 10]]
    assert extend(tensor([[5, 4, 6]]), source, 10, hidden).tolist() == [[5, 10, 6]]


def test_a_written_word_is_remembered_at_every_position_that_holds_it():
    source, written = tensor([7, 5, 7, 6]), tensor([[7, 6, 9]])
    ages = all_ages(written[:, :, None] == source)
    assert ages.tolist() == [[[0, NEVER, 0, NEVER], [1, NEVER, 1, 0], [2, NEVER, 2, 1]]]


def test_the_memory_weighs_written_recent_following_and_both():
    age = tensor([[[0, NEVER, 0, 1]]])
    each = [memory_bias(weights[None, None], age)[0, 0] for weights in torch.eye(4)]
    assert_close(torch.stack(each), tensor([[1, 0, 1, 1], [1, 0, 1, 0.7], [0, 1, 0, 1], [0, 0, 0, 1]]))


def test_the_memory_multiplies_the_attention_and_padding_still_gets_none():
    bias, mask = tensor([[[math.log(3), 0, 50]]]), tensor([[True, True, False]])
    assert_close(reweighed(tensor([[[0.5, 0.5, 0]]]), bias, mask), tensor([[[0.75, 0.25, 0]]]))


def test_the_case_loss_is_that_of_the_word_before_given_the_case_before_that():
    net, (sources, targets) = network(), batch([([4, 5], [5, 6, 7])])
    for weight in net.casing.parameters():
        weight.data.zero_()
    net.casing.after.data[1, 2] = math.log(5)  # Words 5 and 6 have the cases 1 and 2.
    assert_close(token_losses(net, sources, targets).case.cpu(), tensor([4, 4, 8 / 5, 4]).log())
