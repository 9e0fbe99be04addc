"""`pgn train` for real: from a workbook to a model that is served without torch."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time

import pytest
from commands import TINY, refusal, run, start
from demo_corpus import make_pairs
from filelock import FileLock

import pgn_fairseq
from pgn_fairseq.data.corpus.folder import PreparedFolder
from pgn_fairseq.decoding.backends.checkpoint import Checkpoint
from pgn_fairseq.scoring.measures import JobMetric

openpyxl = pytest.importorskip("openpyxl")

PAIRS = make_pairs(400, 0)
FLAGS = "--embed-dim 16 --hidden-dim 16 --batch-size 40 --lr 0.02 --warmup-updates 10 --max-epoch 2"
WITHOUT_TORCH = """
import sys
sys.modules.update(torch=None, numba=None, fairseq=None)
from fastapi.testclient import TestClient
import pgn_fairseq
from pgn_fairseq.apps.cli import main
from pgn_fairseq.apps.serving.server import Limits, create_app

assert main(["view", sys.argv[1], "--output", sys.argv[2]]) == 0
with TestClient(create_app(pgn_fairseq.load(sys.argv[1]), Limits())) as client:
    print(client.post("/generate", json={"texts": [sys.argv[3]]}).text)
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    place, book = tmp_path_factory.mktemp("train"), openpyxl.Workbook()
    for row in [("text", "summary"), *PAIRS]:
        book.active.append(row)
    book.save(place / "pairs.xlsx")
    command = f"pgn train {place}/pairs.xlsx --out {place}/run --pretrained-encoder none -- {FLAGS}"
    return place / "run", command, run(command)


def test_it_prints_its_commands_and_a_line_an_epoch_and_keeps_fairseqs_log_in_a_file(trained):
    folder, _, finished = trained
    commands = re.findall(r"^\$ (pgn \w+|fairseq-train)", finished.out, re.MULTILINE)
    assert commands == ["pgn prepare", "fairseq-train", "pgn tune", "pgn export"]
    assert re.findall(r"^epoch (\d): training loss .*, validation loss", finished.out, re.MULTILINE) == [
        "1",
        "2",
    ]
    assert "| INFO |" in (folder / "train.log").read_text() and "| INFO |" not in finished.log


def test_the_job_is_told_and_its_metric_picks_the_checkpoint(trained):
    folder, _, finished = trained
    stored = Checkpoint.read(folder / "checkpoint_best.pt")
    assert (stored.spec.job, stored.state["cfg"]["checkpoint"]["best_checkpoint_metric"]) == (
        "exact",
        "exact",
    )
    assert "The job is exact, since" in finished.out and finished.out.count(", exact match ") >= 2


def test_the_report_has_the_exported_models_score_on_the_test_split(trained):
    folder = trained[0]
    sources, references = map(list, zip(*PreparedFolder(folder / "data").examples("test"), strict=True))
    model = pgn_fairseq.load(folder / "model")
    metric = JobMetric(model.spec.job, references).measure(model.generate(sources), references)
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert f"On 20 test texts, {metric.settings} is {metric.value:.1f}" in page
    assert "exact match against epoch" in page and page.count("<article") == 9


def test_an_export_that_lost_its_list_of_files_is_made_again(trained, tmp_path):
    folder = shutil.copytree(trained[0], tmp_path / "run")
    (folder / "model/export.json").unlink()
    assert pgn_fairseq.train(PAIRS, folder, fairseq_flags=FLAGS, tell=print).generate([PAIRS[0][0]])


def test_a_score_that_stays_at_zero_does_not_stop_a_model_whose_loss_falls(notes, tmp_path):
    flags = f"--eval-exact --patience 1 --max-epoch 4 --lr 0.001 --warmup-updates 1 --save-dir {tmp_path}"
    finished = run(f"fairseq-train {notes} {TINY} {flags} --coverage-weight 0")
    assert finished.logged("valid", "exact") == pytest.approx([0] * 4, abs=1e-6)
    assert (tmp_path / "checkpoint_best.pt").read_bytes() == (tmp_path / "checkpoint_last.pt").read_bytes()


def test_short_epochs_get_more_patience_where_a_score_decides(notes, tmp_path):
    flags = "--eval-rouge --best-checkpoint-metric rouge2L --stop-time-hours 1e-9 --batch-size 2"
    run(f"fairseq-train {notes} {TINY} {flags} --save-dir {tmp_path}")
    settings = Checkpoint.read(tmp_path / "checkpoint_best.pt").state["cfg"]["checkpoint"]
    assert settings["patience"] == 16  # An epoch is 19 updates, so these are the first 300.


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGKILL, -signal.SIGKILL), (signal.SIGTERM, 143), (signal.SIGINT, 130)]
)
def test_a_signal_ends_fairseq_too_and_leaves_the_checkpoint_whole(trained, tmp_path, number, status):
    folder = shutil.copytree(trained[0], tmp_path / "run")
    (folder / "train.log").unlink()
    command = trained[1].replace(f"--out {trained[0]}", f"--out {folder}")
    process = start(f"{command} --max-epoch 500", tmp_path)
    while not (folder / "train.log").exists() or "Start iterating" not in (folder / "train.log").read_text():
        assert process.is_alive()
        time.sleep(0.05)
    os.kill(process.pid, number)
    process.join()
    assert process.exitcode == status and "Traceback" not in (tmp_path / "2").read_text()
    FileLock(folder / "checkpoints/training.lock").acquire(timeout=5).lock.release()
    assert Checkpoint.read(folder / "checkpoints/checkpoint_last.pt").spec.vocabulary


def test_python_carries_on_the_same_run_and_returns_its_model(trained):
    folder, said = trained[0], []
    model = pgn_fairseq.train(PAIRS, folder, pretrained_encoder=None, fairseq_flags=FLAGS, tell=said.append)
    assert "$" not in "".join(said)
    assert model.generate([PAIRS[0][0]]) == pgn_fairseq.load(folder / "model").generate([PAIRS[0][0]])
    with pytest.raises(pgn_fairseq.PgnError, match="fairseq_flags"):
        pgn_fairseq.train(PAIRS, folder, max_epoch=3)


def test_a_refusal_of_fairseq_train_comes_through_as_one_line(trained):
    assert "hidden_dim = 16" in refusal(f"{trained[1]} --hidden-dim 8 --max-epoch 3")


def test_the_model_is_viewed_and_served_without_torch(trained, tmp_path):
    model, text = trained[0] / "model", PAIRS[0][0]
    command = [sys.executable, "-c", WITHOUT_TORCH, model, tmp_path / "trace.html", text]
    (served,) = json.loads(subprocess.check_output(command, input=text, encoding="utf-8"))["results"]
    (expected,) = pgn_fairseq.load(model).results([text])
    assert (served["text"], served["confidence"]) == (expected.text, expected.confidence)
    assert text.split()[-1].strip(".") in (tmp_path / "trace.html").read_text(encoding="utf-8")
