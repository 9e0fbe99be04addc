"""Which commands take a GPU, and how processes share a batch. The GPU is a pretended one."""

import logging
import sys
from pathlib import Path

import pytest
import torch
from fairseq import options
from places import FIXTURES

import pgn_fairseq
import pgn_fairseq.plugin
from pgn_fairseq.apps import training
from pgn_fairseq.apps.cli import generate, main
from pgn_fairseq.apps.training import fairseq_process
from pgn_fairseq.apps.training.training_log import read_events
from pgn_fairseq.plugin.patches import commands
from pgn_fairseq.progress import EVENTS_VARIABLE

CHECKPOINT, PREPARED = FIXTURES / "v1" / "checkpoint.pt", FIXTURES / "v1" / "prepared"
EXPORTED = FIXTURES / "int8" / "exported"
ON_GPU = "pgn: decoding on the GPU (Pretended 100)"


@pytest.fixture(autouse=True)
def moves(scratch, monkeypatch):
    """The devices that networks are sent to. They stay on the CPU."""
    devices = []
    monkeypatch.setattr(sys, "argv", ["fairseq"])
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Pretended 100")
    monkeypatch.setattr(torch.nn.Module, "to", lambda self, device: devices.append(device) or self)
    monkeypatch.setattr(generate, "_TEXTS_WORTH_A_GPU", 3)
    monkeypatch.setattr(generate, "_CHARACTERS_WORTH_A_GPU", 100)
    yield devices
    commands.changes.close()


@pytest.mark.parametrize(
    "model, texts, flags, takes_gpu",
    [
        (CHECKPOINT, ["a b"] * 2, "", False),
        (CHECKPOINT, ["a b"] * 4, "", True),
        (CHECKPOINT, ["a b " * 30], "", True),
        (CHECKPOINT, ["a b"] * 4, "--device cpu", False),
        (EXPORTED, ["a b"] * 4, "", False),
    ],
)
def test_generate_takes_a_gpu_for_a_checkpoint_and_enough_text(moves, capsys, model, texts, flags, takes_gpu):
    Path("in.txt").write_text("".join(f"{text}\n" for text in texts))
    assert main(f"generate {model} --input in.txt --output out.txt --max-len-b 3 {flags}".split()) == 0
    assert ("cuda" in moves) == (ON_GPU in capsys.readouterr().err) == takes_gpu
    assert Path("out.txt").read_text().splitlines() == pgn_fairseq.load(model).generate(texts, max_len_b=3)


@pytest.mark.parametrize("flags, takes_gpu", [("", True), ("--device cpu", False)])
@pytest.mark.parametrize(
    "command", [f"serve {CHECKPOINT} --port 0", f"tune {CHECKPOINT} {PREPARED} --output x.pt"]
)
def test_serve_and_tune_take_one_unless_told_otherwise(moves, monkeypatch, capsys, command, flags, takes_gpu):
    def stop(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("pgn_fairseq.apps.serving.server.serve", stop)
    monkeypatch.setattr("pgn_fairseq.apps.tuning.Validator", stop)
    monkeypatch.setattr(logging.getLogger("pgn_fairseq"), "setLevel", id)  # It would outlast this test.
    assert main(f"{command} {flags}".split()) == 130
    assert ("cuda" in moves) == (ON_GPU in capsys.readouterr().err) == takes_gpu


def test_load_keeps_the_cpu_unless_asked_and_an_export_always(moves):
    pgn_fairseq.load(CHECKPOINT)
    pgn_fairseq.load(EXPORTED, "auto")
    assert moves == ["cpu"]
    pgn_fairseq.load(CHECKPOINT, "auto")
    assert moves == ["cpu", "cuda"]


def test_a_full_gpu_is_an_error_only_if_it_was_named(monkeypatch, capsys):
    def move(network, device):
        if device == "cuda":
            raise torch.OutOfMemoryError("CUDA out of memory.\nSome advice.")
        return network

    monkeypatch.setattr(torch.nn.Module, "to", move)
    assert pgn_fairseq.load(CHECKPOINT, "auto").generate(["a b"])
    assert "on the CPU, since the GPU cannot be used (CUDA out of memory.)\n" in capsys.readouterr().err
    with pytest.raises(pgn_fairseq.PgnError, match="cuda cannot be used"):
        pgn_fairseq.load(CHECKPOINT, "cuda")


@pytest.mark.parametrize("flags, device", [("", "auto"), ("--cpu", "cpu")])
def test_pgn_train_tunes_where_it_trains(monkeypatch, flags, device):
    def tune(*_, device, **__):
        raise RuntimeError(f"tuning on {device}")

    for step in ("prepare", "resolve_job", "resolve_encoder", "train"):
        monkeypatch.setattr(training._Steps, step, lambda *_, **__: None)
    monkeypatch.setattr("pgn_fairseq.apps.tuning.tune", tune)
    with pytest.raises(RuntimeError, match=f"tuning on {device}"):
        pgn_fairseq.train([("a", "b")], "run", fairseq_flags=flags)


def settled(data, processes, flags=""):
    words = f"{data} --arch pgn_gru --distributed-world-size {processes} {flags}"
    return options.parse_args_and_arch(options.get_training_parser(), words.split())


@pytest.mark.parametrize(
    "flags, said", [("", ["training on 1 GPU; --cpu would keep it on the CPU"]), ("--cpu", [])]
)
def test_pgn_train_says_that_it_trains_on_a_gpu(notes, tmp_path, monkeypatch, flags, said):
    events, told = tmp_path / "events", []
    events.touch()
    monkeypatch.setenv(EVENTS_VARIABLE, str(events))
    settled(notes, 1, flags)
    fairseq_process.show_progress(read_events(events.read_text().splitlines()), None, told.append)
    assert told == said


@pytest.mark.parametrize("arch, batch_size", [("pgn_gru", 8), ("pgn_gru_paper", 16)])
def test_eight_processes_share_the_default_batch_and_keep_the_schedule(notes, arch, batch_size):
    one, eight = (settled(notes, processes, f"--arch {arch} --eval-rouge") for processes in (1, 8))
    assert one.batch_size == 8 * eight.batch_size == batch_size
    for name in ("lr", "warmup_updates", "coverage_start_update", "patience"):
        assert getattr(one, name) == getattr(eight, name)
    assert settled(notes, 32, f"--arch {arch}").batch_size == 1
    assert settled(notes, 8, f"--arch {arch} --batch-size 6").batch_size == 6


@pytest.mark.parametrize("given, expected", [("", 2), ("batch_size", 8)])
def test_resuming_on_more_processes_shares_a_batch_that_was_not_given(given, expected):
    state = torch.load(CHECKPOINT)
    state["cfg"]["dataset"]["batch_size"], state["cfg"]["task"]["given_flags"] = 8, given
    torch.save(state, "start.pt")
    assert settled(PREPARED, 4, "--restore-file start.pt").batch_size == expected
