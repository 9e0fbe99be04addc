"""The Triton kernels: on a GPU where there is one, and else in Triton's interpreter."""

import logging
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec
from types import SimpleNamespace

import pytest
import torch
from tiny import DEVICE, PAIRS, batch, network
from torch.testing import assert_close

from pgn_fairseq.limits import MAX_SOURCE_TOKENS
from pgn_fairseq.model import kernels
from pgn_fairseq.model.attention import all_attention_weights
from pgn_fairseq.model.kernels import FastOperators, gpu
from pgn_fairseq.model.loss import token_losses

GPU_SCAN = "pgn_fairseq.model.kernels.gpu_scan"
KERNELS = ("_forward", "_energy_gradients", "_key_gradients", "_step_gradients")
# On Linux the `dev` extra brings Triton, so there its absence is a failure.
needs_triton = pytest.mark.skipif(sys.platform != "linux" and not find_spec("triton"), reason="no Triton")
needs_gpu = pytest.mark.skipif(DEVICE == "cpu", reason="too slow for the interpreter")


@pytest.fixture(scope="module")
def with_triton():
    """Calls a function where kernels can run. The interpreter must be chosen before Triton is imported."""
    if DEVICE == "cuda":
        yield lambda function, *arguments: function(*arguments)
        return
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, initializer=choose_the_interpreter) as worker:
        yield lambda function, *arguments: worker.submit(function, *arguments).result()


def choose_the_interpreter():
    assert "triton" not in sys.modules, "importing the package must not import Triton"
    os.environ["TRITON_INTERPRET"] = "1"


def errors_of_the_kernels(dtype, width, lengths, steps):
    from pgn_fairseq.model.kernels.gpu_scan import attend_all

    return gpu.relative_errors(attend_all, torch.device(DEVICE), dtype, width, lengths, steps)


@needs_triton
@pytest.mark.parametrize(
    "dtype, width, lengths, steps",
    [
        (torch.float32, 1, (3, 1, 7), (5, 2, 1)),
        (torch.float32, 131, (33, 6), (2, 3)),  # Three tiles of columns, the last one partly filled.
        (torch.float32, 5, (530,), (3,)),  # Past the end of every kind of tile along the source.
        (torch.float16, 64, (9, 32), (4, 3)),
        pytest.param(torch.float32, 512, (400, 123) * 4, (100, 57) * 4, marks=needs_gpu),
        pytest.param(torch.float16, 512, (400, 123) * 4, (100, 57) * 4, marks=needs_gpu),
        pytest.param(torch.float32, 64, (MAX_SOURCE_TOKENS + 1, 9), (3, 4), marks=needs_gpu),
    ],
)
def test_attention_and_gradients_equal_the_plain_equations(with_triton, dtype, width, lengths, steps):
    errors = with_triton(errors_of_the_kernels, dtype, width, lengths, steps)
    assert all(error < (1e-4 if dtype == torch.float32 else 1e-3) for error in errors.values()), errors


def loss_and_gradients(net, precision="fp32"):
    with torch.autocast(DEVICE, torch.float16, enabled=precision == "amp"):
        loss = token_losses(net.half() if precision == "fp16" else net, *batch(PAIRS)).total(0.1, 1)
    gradients = torch.autograd.grad(loss, list(net.parameters()))
    return loss.item(), torch.cat([gradient.flatten().float().cpu() for gradient in gradients]).numpy()


def through_the_kernels(precision):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernels, "suits_numba", lambda values: False)
        patch.setattr(kernels, "suits_triton", lambda values: True)
        patch.delattr("pgn_fairseq.model.kernels.all_attention_weights")  # So it cannot fall back.
        return loss_and_gradients(network(FastOperators, attention_dim=5), precision)


@needs_triton
@pytest.mark.parametrize("precision, tolerance", [("fp32", 1e-4), ("amp", 0.02), ("fp16", 0.02)])
def test_a_network_passes_the_trial_and_gets_the_plain_gradients(with_triton, precision, tolerance):
    loss, gradients = with_triton(through_the_kernels, precision)
    plain_loss, plain_gradients = loss_and_gradients(network(attention_dim=5))
    assert loss == pytest.approx(plain_loss, rel=tolerance)
    assert ((gradients - plain_gradients) ** 2).sum() < tolerance**2 * (plain_gradients**2).sum()


@needs_triton
@pytest.mark.parametrize("capability, dtype, width", [(80, torch.float32, 100), (90, torch.float16, 512)])
def test_the_kernels_compile_as_they_are_launched(monkeypatch, tmp_path, capability, dtype, width):
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource
    from triton.runtime.jit import mangle_type

    from pgn_fairseq.model.kernels import gpu_scan

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    binaries = []

    def compile_only(kernel, *arguments, grid, warmup, **options):
        values = dict(zip(kernel.arg_names, arguments, strict=True))
        constants = {name: value for name, value in values.items() if name.isupper()}
        types = {name: "constexpr" if name in constants else mangle_type(values[name]) for name in values}
        compiled = triton.compile(
            ASTSource(kernel, types, constants), GPUTarget("cuda", capability, 32), options
        )
        binaries.append(compiled.asm["cubin"])

    for kernel in (getattr(gpu_scan, name) for name in KERNELS):
        monkeypatch.setattr(kernel, "run", partial(compile_only, kernel))
    gpu.relative_errors(gpu_scan.attend_all, torch.device("cpu"), dtype, width)
    assert len(binaries) == len(KERNELS) and all(binaries)


def without_coverage(queries, keys, target_mask, source_mask, w_c, v):
    return all_attention_weights(queries, keys, target_mask, source_mask, 0 * w_c, v)


def with_a_bad_gradient(factor, queries, keys, *rest):
    keys = keys.clone()
    keys.register_hook(lambda gradient: factor * gradient)
    return all_attention_weights(queries, keys, *rest)


def that_cannot_compile(*_):
    raise RuntimeError("Failed to find C compiler.")


@pytest.fixture
def untried(monkeypatch):
    monkeypatch.setattr(kernels, "suits_numba", lambda values: False)
    monkeypatch.setattr(kernels, "suits_triton", lambda values: True)
    monkeypatch.setattr(gpu, "_failed_devices", set())
    gpu.proven_kernel.cache_clear()
    yield
    gpu.proven_kernel.cache_clear()


@pytest.mark.parametrize(
    "kernel, reason",
    [
        (None, "cannot run (ModuleNotFoundError"),
        (that_cannot_compile, "cannot run (RuntimeError: Failed to find C compiler.)"),
        (without_coverage, "differ from the plain equations (attention, "),
        (partial(with_a_bad_gradient, 1.01), "differ from the plain equations (key gradient)"),
        (partial(with_a_bad_gradient, torch.nan), "differ from the plain equations (key gradient)"),
    ],
)
def test_a_kernel_that_fails_its_trial_is_reported_once_and_the_loop_takes_over(
    untried, monkeypatch, caplog, kernel, reason
):
    if kernel is None:
        monkeypatch.delitem(sys.modules, GPU_SCAN, raising=False)
        monkeypatch.setitem(sys.modules, "triton", None)
    else:
        monkeypatch.setitem(sys.modules, GPU_SCAN, SimpleNamespace(attend_all=kernel))
    with caplog.at_level(logging.WARNING):
        for width in (64, 64, 5):
            found = loss_and_gradients(network(FastOperators, attention_dim=width))
            assert_close(found, loss_and_gradients(network(attention_dim=width)), rtol=1e-3, atol=1e-4)
    (message,) = caplog.messages
    assert reason in message


def test_a_cpu_never_asks_for_triton(monkeypatch):
    monkeypatch.delattr("pgn_fairseq.model.kernels.proven_kernel")
    monkeypatch.setattr(kernels, "suits_numba", lambda values: False)
    sources, targets = (type(side)(*(part.cpu() for part in side)) for side in batch(PAIRS))
    assert token_losses(network(FastOperators).cpu(), sources, targets).nll.isfinite().all()


def test_the_trial_runs_once_even_in_validation_and_draws_none_of_the_runs_random_numbers(
    untried, monkeypatch
):
    calls = []

    def kernel(*inputs):
        calls.append(inputs)
        return all_attention_weights(*inputs)

    monkeypatch.setitem(sys.modules, GPU_SCAN, SimpleNamespace(attend_all=kernel))
    net, state = network(FastOperators), torch.get_rng_state()
    with torch.no_grad():
        for _ in range(2):
            token_losses(net, *batch(PAIRS))
    assert len(calls) == 1 + 2 and torch.get_rng_state().equal(state)
