import os
import subprocess
import sys
from itertools import accumulate

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tiny import DEVICE, PAIRS, batch, configs, network, pairs
from torch.testing import assert_close

from pgn_fairseq.model import kernels, memory
from pgn_fairseq.model.kernels import FastOperators, gpu, products, softmax
from pgn_fairseq.model.kernels.buffers import empty
from pgn_fairseq.model.kernels.dropout import Dropout
from pgn_fairseq.model.loss import token_losses


def loss_and_gradients(net, examples):
    loss = token_losses(net, *examples).total(0.1, 1)
    return [loss, *torch.autograd.grad(loss, list(net.parameters()))]


def assert_agree(plain, fast, examples, tolerance=1e-4):
    expected, found = (loss_and_gradients(net, examples) for net in (plain, fast))
    names = ["loss", *dict(plain.named_parameters())]
    for name, a, b in zip(names, expected, found, strict=True):
        # Some gradients are zero on paper, and only rounding in fact.
        assert (a - b).norm() <= tolerance * a.norm() + 1e-6, name


@given(configs, pairs, st.integers(1, 3), st.booleans())
def test_loss_and_gradients_equal_the_plain_networks(config, pairs, threads, onednn):
    torch.set_num_threads(threads)
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(products, "USE_ONEDNN", onednn and torch.backends.mkldnn.is_available())
            assert_agree(network(**config), network(FastOperators, **config), batch(pairs))
    finally:
        torch.set_num_threads(1)


def test_they_do_when_vocabulary_and_products_come_in_several_parts(monkeypatch):
    monkeypatch.setattr(products, "_LARGEST_RESULT", 100)
    size = 2 * softmax.CHUNK + 7
    examples = batch([([5, 3000, 9000], [3000, 9000, size - 1]), ([2048] * 40, [2047, 2048])], size)
    plain, fast = network(vocab_size=size), network(FastOperators, vocab_size=size)
    assert_agree(plain, fast, examples)


@given(configs, pairs)
def test_the_path_for_other_devices_agrees(config, pairs):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernels, "suits_numba", lambda values: False)
        plain, fast = network(**config), network(FastOperators, **config)
        # cuDNN's GRU for unpacked texts is itself less exact: on an H100 by 1.2e-4 of a gradient.
        if DEVICE == "cuda":
            assert_agree(plain, fast, batch(pairs), tolerance=1e-3)
        patch.setattr(torch.backends.cudnn, "enabled", False)
        assert_agree(plain, fast, batch(pairs))


@pytest.mark.parametrize("directions", [1, 2])
def test_the_gru_without_packing_gives_the_same_states_and_last_states(directions):
    gru = torch.nn.GRU(3, 5, batch_first=True, bidirectional=directions == 2).to(DEVICE)
    inputs, initial = torch.randn(3, 4, 3, device=DEVICE), torch.randn(directions, 3, 5, device=DEVICE)
    mask = (torch.arange(4) < torch.tensor([[2], [4], [1]])).to(DEVICE)
    assert_close(
        gpu.run_gru(gru, inputs, mask, initial), network().operators.run_gru(gru, inputs, mask, initial)
    )


def test_all_ages_are_those_of_single_steps():
    holds = torch.rand(3, 70, 9, generator=torch.Generator().manual_seed(0)) < 0.02
    stepwise = list(accumulate(holds.unbind(1), memory.aged, initial=torch.full((3, 9), memory.NEVER)))
    assert (stepwise[-1] == memory.NEVER).any()
    assert memory.all_ages(holds).equal(torch.stack(stepwise[1:], 1))


def test_the_loop_for_other_devices_keeps_no_tensor_for_each_pair_of_tokens(monkeypatch):
    monkeypatch.setattr(kernels, "suits_numba", lambda values: False)
    monkeypatch.setattr(kernels, "suits_triton", lambda values: False)
    plain, fast = network(hidden_dim=32), network(FastOperators, hidden_dim=32)
    assert_agree(plain, fast, batch(PAIRS))

    def bytes_kept(net):
        kept = {}

        def note(tensor):
            kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor

        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            token_losses(net, *batch([([5] * 200, [6] * 200)]))
        return sum(kept.values())

    assert bytes_kept(fast) < 4 * 200 * 200 * 64 / 2 < bytes_kept(plain)


@pytest.mark.skipif(torch.cuda.is_available(), reason="bf16 products are for the CPU")
def test_bf16_changes_the_result_but_little():
    plain, fast = network(), network(FastOperators)
    fast.operators.product_dtype = torch.bfloat16
    assert_agree(plain, fast, batch(PAIRS), tolerance=0.05)
    assert abs(token_losses(plain, *batch(PAIRS)).nll - token_losses(fast, *batch(PAIRS)).nll).max() > 1e-4


@given(st.integers(1, 5), st.integers(8, 700), st.integers(1, 8))
def test_the_searchs_softmax_and_top_words_are_torchs(rows, words, count):
    logits = 20 * torch.randn(rows, words, generator=torch.Generator().manual_seed(words))
    assert_close(softmax.log_normalizer(logits), logits.logsumexp(1))
    assert_close(softmax.best_words(logits, count), tuple(logits.topk(count)))


def test_a_buffer_is_reused_only_after_its_last_view_has_gone():
    view = empty(7_000_003)[:1]
    address = view.data_ptr()
    other = empty(7_000_003)
    assert other.data_ptr() != address
    del view
    assert empty(7_000_003).data_ptr() == address


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_stays_flat_over_products_of_many_shapes():
    code = (
        "import torch\n"
        "from pgn_fairseq.model.kernels.products import onednn_product\n"
        "for rows in range(800, 200, -1):\n"
        "    onednn_product(torch.ones(rows, 128), torch.ones(128, 768))\n"
        "    print(int(open('/proc/self/statm').read().split()[1]) // 256)"
    )
    settings = {name: value for name, value in os.environ.items() if "CACHE_CAPACITY" not in name}
    megabytes = subprocess.check_output([sys.executable, "-c", code], env=settings).split()
    assert int(megabytes[-1]) - int(megabytes[100]) < 40


def test_kernels_run_where_nothing_can_be_cached(tmp_path):
    code = (
        "import numba.core.caching as caching, torch\n"
        "def refuse(self): raise PermissionError\n"
        "caching._CacheLocator.ensure_cache_path = refuse\n"
        "from pgn_fairseq.model.kernels.softmax import log_normalizer\n"
        "assert log_normalizer(torch.zeros(1, 1)) == 0"
    )
    subprocess.run([sys.executable, "-c", code], env={**os.environ, "HOME": str(tmp_path)}, check=True)


@pytest.mark.parametrize("share", [0.1, 0.5])
def test_dropout_drops_its_share_independently_and_the_gradient_follows(share):
    torch.manual_seed(0)
    values = torch.ones(50, 40, 101, requires_grad=True)
    first, second = Dropout.apply(values, share), Dropout.apply(values, share)
    assert_close(first.unique(), torch.tensor([0, 1 / (1 - share)]))
    assert torch.autograd.grad(first.sum(), values)[0].equal(first)
    for other in (second, first.roll(1, 1), first.roll(1, 2)):
        assert ((first == 0) & (other == 0)).float().mean().item() == pytest.approx(share**2, abs=0.004)
