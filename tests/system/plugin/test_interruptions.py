import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from commands import TINY, refusal, run, start
from conftest import prepare
from demo_corpus import make_pairs
from torch.testing import assert_close

pytestmark = pytest.mark.usefixtures("scratch")
ON_CPU = f"{TINY} --cpu --warmup-updates 5"  # A GPU's sums come in no fixed order.


def weights(folder, name="last"):
    return torch.load(f"{folder}/checkpoint_{name}.pt", weights_only=True)["model"]


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.mark.usefixtures("cached_kernels")
def test_resuming_equals_not_stopping_on_either_side_of_the_coverage_switch(notes):
    command = f"fairseq-train {notes} {ON_CPU} --coverage-start-update 7"
    run(f"{command} --max-update 13 --save-dir straight")
    for stop in (3, 5, 7, 9, 13, 13):
        run(f"{command} --max-update {stop} --save-dir stopped")
    assert_close(weights("stopped"), weights("straight"), rtol=0, atol=0)


def test_patience_and_the_best_score_survive(notes):
    command = f"fairseq-train {notes} {ON_CPU} --lr 1e-9 --no-coverage --patience 3"
    first = run(f"{command} --max-epoch 3")
    second = run(f"{command} --max-epoch 9")
    assert second.logged("valid", "best_loss") == first.logged("valid", "loss")[:1]
    assert run(f"{command} --max-epoch 9").logged("valid", "loss") == []


@pytest.mark.usefixtures("cached_kernels")
def test_after_twenty_kills_the_same_command_has_made_the_same_model(notes, tmp_path_factory):
    command = (
        f"fairseq-train {notes} {ON_CPU} --max-update 90 --save-interval-updates 1 --keep-interval-updates 1"
    )
    run(f"{command} --save-dir straight")
    rng, during_saves = random.Random(1), 0
    for kills in range(20):
        process = start(f"{command} --save-dir killed", tmp_path_factory.mktemp("streams"))
        for _ in range(rng.randint(1, 5)):  # Wait for some files, and stop in the middle of the last.
            seen = set(Path("killed").glob(f".*.{process.pid}.partial"))
            while process.is_alive() and set(Path("killed").glob(f".*.{process.pid}.partial")) <= seen:
                time.sleep(0.0005)
        time.sleep(rng.random() * 0.05 * (kills % 2))
        process.kill()
        process.join()
        assert process.exitcode in (0, -signal.SIGKILL)
        during_saves += any(Path("killed").glob(f".*.{process.pid}.partial"))
        for path in Path("killed").glob("*.pt"):
            torch.load(path, weights_only=True)
    run(f"{command} --save-dir killed")
    assert during_saves and not list(Path("killed").glob("*.partial"))
    for name in ("last", "best"):
        assert_close(weights("killed", name), weights("straight", name), rtol=0, atol=0)


def test_a_second_training_in_one_folder_is_refused_and_ctrl_c_ends_the_first_quietly(notes, tmp_path):
    process = start(f"fairseq-train {notes} {ON_CPU} --max-epoch 999", tmp_path)
    while process.is_alive() and not Path("checkpoints/checkpoint_last.pt").exists():
        time.sleep(0.01)
    os.kill(process.pid, signal.SIGSTOP)
    try:
        assert "another training" in refusal(f"fairseq-train {notes} {ON_CPU} --max-epoch 2")
    finally:
        os.kill(process.pid, signal.SIGINT)
        os.kill(process.pid, signal.SIGCONT)
    process.join()
    assert process.exitcode and "Traceback" not in Path("2").read_text()


def test_a_full_disk_divergence_and_other_data_leave_the_checkpoints_alone(notes):
    run(f"fairseq-train {notes} {ON_CPU} --max-epoch 1")
    before, more = contents("checkpoints"), f"{ON_CPU} --max-epoch 2"
    assert "make room" in refusal(f"fairseq-train {notes} {more}", file_size=50_000)
    assert "diverged" in refusal(f"fairseq-train {notes} {more} --reset-optimizer --lr 1e38")
    other = prepare("other", train=make_pairs(37, 9), valid=make_pairs(7, 1))
    assert "another vocabulary" in refusal(f"fairseq-train {other} {more}")
    assert "same --layers" in refusal(f"fairseq-train {notes} {more} --layers 2")
    assert contents("checkpoints") == before


def test_two_processes_share_the_default_batch_and_equal_one_and_validate_and_resume(notes):
    flags = f"{notes} {ON_CPU} --eval-rouge --batch-size-valid 3 --optimizer pgn_adagrad"
    one = run(f"fairseq-train {flags} --max-epoch 3 --batch-size 4 --update-freq 2 --save-dir one")
    tools = Path(sys.executable).parent
    launch = f"{tools}/torchrun --standalone --nproc-per-node 2 --no-python {tools}/fairseq-train {flags}"
    for limit in ("--max-update 4", "--max-epoch 3"):
        command = f"{launch} --user-dir pgn_fairseq --save-dir two {limit}"
        finished = subprocess.run(command.split(), capture_output=True, text=True, timeout=300)
        assert not finished.returncode, finished.stderr[-4000:]
    assert_close(weights("two"), weights("one"))
    # One process, whose default batch is 8 pairs, also makes 5 updates an epoch.
    assert torch.load("two/checkpoint_last.pt")["optimizer_history"][-1]["num_updates"] == 3 * 5
    assert (
        one._replace(out=finished.stdout, err="").logged("valid", "rouge")[-1]
        == one.logged("valid", "rouge")[-1]
    )
