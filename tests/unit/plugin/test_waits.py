"""What an update asks of a GPU, counted on torch's meta device. Its tensors have shapes and no values."""

import shlex
import sys
from collections import Counter
from types import SimpleNamespace

import pytest
import torch
from conftest import prepare
from fairseq import optim, options, tasks, utils
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.logging import metrics
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import pgn_fairseq.plugin  # noqa: F401
from pgn_fairseq.model import kernels
from pgn_fairseq.plugin.patches import commands

SHORT, LONG = 0, 1  # The pairs whose targets have 3 and 9 words.
READS_VALUES = {"_local_scalar_dense", "nonzero", "masked_select", "equal", "is_nonzero"}


class Dispatched(TorchDispatchMode):
    """Counts the operators, and notes those that would wait for the device."""

    def __init__(self):
        super().__init__()
        self.operators, self.waits = Counter(), []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        name, kwargs = operator.overloadpacket.__name__, kwargs or {}
        self.operators[name] += 1
        if name in READS_VALUES and args[0].is_meta:
            pytest.fail(f"{name} waits for the device")
        if name == "_to_copy" and kwargs.get("device", args[0].device) != args[0].device:
            if args[0].is_meta:
                self.waits.append("fetch")
                return torch.zeros(args[0].shape)
            if not kwargs.get("non_blocking"):
                self.waits.append("send")
        if name in ("index", "index_put_") and args[0].is_meta:
            self.waits += ["send" for index in args[1] if index is not None and index.is_cpu]
        return operator(*args, **kwargs)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    pairs = [("a b c Zed", " ".join(["a", "Zed", "c"] * repeats)) for repeats in (1, 3)]
    return prepare(tmp_path_factory.mktemp("waits") / "data", train=pairs, valid=pairs)


@pytest.fixture
def training(data, scratch, monkeypatch):
    """Builds the parts of a training on a device. Its `update` does what fairseq's trainer does with them."""
    monkeypatch.setattr(sys, "argv", ["fairseq"])

    def build(device, flags=""):
        words = f"{data} --arch pgn_gru --embed-dim 8 --hidden-dim 8 --cpu --coverage-start-update 0 {flags}"
        args = options.parse_args_and_arch(options.get_training_parser(), shlex.split(words))
        cfg = convert_namespace_to_omegaconf(args)
        task = tasks.setup_task(cfg.task)
        model, criterion = task.build_model(cfg.model).to(device), task.build_criterion(cfg.criterion)
        task.load_dataset("train", combine=True)
        parts = SimpleNamespace(cfg=cfg, task=task, model=model)
        parts.optimizer = optim.build_optimizer(cfg.optimizer, list(model.network.parameters()))

        def learn(example):
            pairs, optimizer = task.dataset("train"), parts.optimizer
            sample = pairs.collater([pairs[example]])
            sample = utils.apply_to_sample(lambda tensor: tensor.to(device, non_blocking=True), sample)
            optimizer.zero_grad()
            _, size, logged = task.train_step(sample, model, criterion, optimizer, 5)
            optimizer.multiply_grads(1 / size)
            optimizer.clip_grad_norm(cfg.optimization.clip_norm)
            task.optimizer_step(optimizer, model, 5)
            return logged

        def update(*examples):
            with Dispatched() as dispatched, metrics.aggregate(new_root=True):
                task.reduce_metrics([learn(example) for example in examples], criterion)
            return dispatched

        parts.learn, parts.update = learn, update
        learn(LONG)  # The first update also makes the optimizer's state.
        return parts

    yield build
    commands.changes.close()


@pytest.fixture
def meta_as_gpu(monkeypatch):
    """A GPU runs each GRU and each Triton kernel in one call. Here those calls compute nothing."""
    pytest.importorskip("triton")
    from pgn_fairseq.model.kernels import gpu_scan

    def run_gru(gru, inputs, initial):
        assert isinstance(inputs, torch.Tensor), "packing makes a copy for each step"
        used = sum(part.sum() for part in (inputs, initial, *gru.parameters()) if part is not None)
        return used.expand(*inputs.shape[:2], gru.hidden_size * (1 + gru.bidirectional)), None

    monkeypatch.setattr(torch.nn.GRU, "forward", run_gru)
    monkeypatch.setattr(type(gpu_scan._forward), "run", lambda *_, **__: None)
    monkeypatch.setattr("pgn_fairseq.model.kernels.proven_kernel", lambda *_: gpu_scan.attend_all)
    monkeypatch.setattr(kernels, "suits_triton", lambda values: True)
    monkeypatch.setitem(torch.optim.Adam._init_group.__globals__, "_device_dtype_check_for_fused", id)


@pytest.mark.parametrize("flags", ["", "--arch pgn_gru_paper"])
def test_an_update_waits_once_and_its_operators_do_not_grow_with_the_target(training, meta_as_gpu, flags):
    run = training("meta", flags)
    short, long = run.update(SHORT), run.update(LONG)
    assert short.operators == long.operators
    assert long.waits == run.update(SHORT, LONG).waits == ["fetch"]


def test_they_do_not_grow_on_a_cpu_either(training):
    run = training("cpu", "--clip-norm 0")
    assert run.update(SHORT).operators == run.update(LONG).operators


@pytest.mark.parametrize("flags", ["", "--no-copy --min-pairs 3"])
def test_the_cursor_that_the_host_works_out_gives_the_loss_of_the_plain_equations(
    training, monkeypatch, flags
):
    run = training("cpu", f"{flags} --lr 0")
    assert run.model.network.cursor is not None
    from_host = run.learn(LONG)["loss"]
    monkeypatch.setattr("pgn_fairseq.plugin.network_inputs.all_fits", lambda *_: torch.empty(0))
    assert run.learn(LONG)["loss"] == from_host


def test_the_count_sees_the_loop_that_stands_in_for_the_kernels(training, meta_as_gpu, monkeypatch):
    monkeypatch.setattr("pgn_fairseq.model.kernels.proven_kernel", lambda *_: None)
    run = training("meta")
    short, long = run.update(SHORT), run.update(LONG)
    assert long.operators["tanh"] > short.operators["tanh"] and long.waits == ["fetch"]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_cuda_itself_sees_no_wait_before_the_logging(training):
    run = training("cuda")
    torch.cuda.set_sync_debug_mode("error")
    try:
        run.learn(SHORT)
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("max_norm, factor", [(0, 1), (2.5, 0.5), (10, 1)])
def test_a_gpu_clips_as_a_cpu_does(training, monkeypatch, max_norm, factor):
    run = training("cpu")
    run.optimizer.zero_grad()
    first, second = run.model.network.v, run.model.network.w_c
    # Each has 64 numbers, so their norms are 3 and 4.
    first.grad = torch.full_like(first, 3 / 8)
    second.grad = torch.full_like(second, 4 / 8)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    assert run.optimizer.clip_grad_norm(max_norm) == 5
    assert (first.grad.norm(), second.grad.norm()) == (3 * factor, 4 * factor)


def test_under_amp_an_overflow_leaves_the_average_alone_and_nobody_reads_the_scale(training, monkeypatch):
    monkeypatch.setattr(torch.cuda.amp, "GradScaler", lambda **given: torch.amp.GradScaler("cpu", **given))
    monkeypatch.delattr(torch.amp.GradScaler, "get_scale")
    run = training("cpu")
    run.optimizer = optim.AMPOptimizer.build_optimizer(run.cfg, list(run.model.network.parameters()))
    weight, mean = run.model.network.v, run.model.average.v
    for gradient, share in ((torch.inf, 0), (1.0, 9 / 14)):
        mean.zero_()
        run.optimizer.zero_grad()
        run.optimizer.backward(gradient * weight.sum())
        run.task.optimizer_step(run.optimizer, run.model, 5)
        assert_close(mean, share * weight)
