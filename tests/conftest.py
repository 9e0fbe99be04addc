from pathlib import Path

import pytest
import torch
from browsing import browser, show, visit  # noqa: F401
from commands import TINY, run
from demo_corpus import make_pairs
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")
torch.set_num_threads(1)

ODD_WORDS = ["Zsófia", "O'Keeffe-Ruiz", "3.5km", "नमस्ते", "𠮷", "👩‍🔬", "<s>", "</s>", "<pad>", "<unk>"]


def prepare(folder, flags="", **splits):
    arguments = []
    for name, pairs in splits.items():
        arguments.append(f"--{name}")
        for side, texts in zip(("src", "tgt"), zip(*pairs, strict=True), strict=True):
            arguments.append(f"{folder}.{name}.{side}")
            Path(arguments[-1]).write_text("".join(f"{text}\n" for text in texts), encoding="utf-8")
    run(f"pgn prepare {' '.join(arguments)} --out {folder} --workers 1 {flags}")
    return folder


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def notes(tmp_path_factory):
    """A prepared folder on which an epoch is 5 updates."""
    splits = {"train": make_pairs(37, 0), "valid": make_pairs(7, 1), "test": make_pairs(21, 2)}
    return prepare(tmp_path_factory.mktemp("notes") / "data", **splits)


@pytest.fixture(scope="session")
def half_trained(notes):
    """A checkpoint that is unsure enough for every search flag to matter."""
    flags = "--job summary --max-epoch 8 --lr 0.02 --warmup-updates 10"
    run(f"fairseq-train {notes} {TINY} {flags} --save-dir {notes}.run")
    return Path(f"{notes}.run/checkpoint_last.pt")


@pytest.fixture(scope="session")
def cached_kernels(notes, tmp_path_factory):
    """For tests that compare bits. A process that compiles the kernels rounds unlike one that loads them."""
    run(
        f"fairseq-train {notes} {TINY} --cpu --max-update 1 --save-dir {tmp_path_factory.mktemp('compiling')}"
    )
