"""Ways into the plugin that need a process of their own."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
from commands import TINY, run
from places import ROOT
from torch.testing import assert_close

pytestmark = pytest.mark.usefixtures("scratch")

CONFIG = """
common: {{user_dir: {root}/pgn_fairseq, cpu: true}}
task: {{data: {data}}}
model: {{_name: pgn_gru, embed_dim: 16, hidden_dim: 16}}
optimization: {{max_update: 3, clip_norm: 0.0}}
"""

IMPORTED_FIRST = """
import sys
import pgn_fairseq
assert "fairseq" not in sys.modules
from fairseq import options, tasks
parse = options.parse_args_and_arch
del sys.modules["pgn_fairseq"]
import pgn_fairseq
assert options.parse_args_and_arch is parse and "pgn_seq2seq" not in tasks.TASK_REGISTRY
parser = options.get_training_parser()
args = options.parse_args_and_arch(parser)
print(args.task, args.criterion)
"""


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=300)


@pytest.mark.usefixtures("cached_kernels")
def test_hydra_train_gives_the_run_and_the_refusals_of_fairseq_train(notes, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # As `run` has. Other threads would sum in another order.
    Path("run.yaml").write_text(CONFIG.format(root=ROOT, data=notes))
    hydra = [
        Path(sys.executable).with_name("fairseq-hydra-train"),
        "--config-dir",
        ".",
        "--config-name",
        "run",
    ]
    hydra.append("hydra.run.dir=.")
    finished = python(*hydra, "optimization.lr=[0.25]")  # fairseq's default, but not ours.
    assert not finished.returncode, finished.stderr[-4000:]
    run(f"fairseq-train {notes} {TINY} --cpu --max-update 3 --clip-norm 0 --lr 0.25 --save-dir flags")
    ours, theirs = (torch.load(f"{name}/checkpoint_last.pt") for name in ("flags", "checkpoints"))
    assert_close(theirs["model"], ours["model"], rtol=0, atol=0)
    assert theirs["task_state"] == ours["task_state"]
    refused = python(*hydra, "optimization.sentence_avg=true")
    assert refused.returncode and "--sentence-avg cannot work" in refused.stderr
    assert "Traceback" not in refused.stderr


def test_a_plain_import_changes_nothing_and_user_dir_still_works_after_it(notes):
    finished = python("-c", IMPORTED_FIRST, notes, "--arch", "pgn_gru", "--user-dir", "pgn_fairseq")
    assert finished.stdout.split()[-2:] == ["pgn_seq2seq", "pgn_loss"], finished.stderr
