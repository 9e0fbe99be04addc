"""Stored checkpoints keep opening, and others get one clear message."""

import json
import os
import shutil
from pathlib import Path

import pytest
import torch
from commands import TINY, refusal, run
from places import FIXTURES

import pgn_fairseq

VERSIONS = sorted(FIXTURES.glob("v*"))
pytestmark = pytest.mark.usefixtures("scratch")


@pytest.mark.parametrize("version", VERSIONS, ids=lambda path: path.name)
def test_a_stored_checkpoint_gives_its_stored_output_and_trains_on(version):
    expected = json.loads((version / "outputs.json").read_text(encoding="utf-8"))
    results = pgn_fairseq.load(version / "checkpoint.pt").results(expected)
    for (text, score), result in zip(expected.values(), results, strict=True):
        assert result.outputs[0] == (text, pytest.approx(score, abs=1e-4))
    generated = run(f"fairseq-generate {version}/prepared --path {version}/checkpoint.pt")
    shared = [
        pair for pair in zip(generated.lines("S"), generated.lines("D"), strict=True) if pair[0] in expected
    ]
    assert shared and all(output == expected[source][0] for source, output in shared)
    shutil.copy(version / "checkpoint.pt", "checkpoint_last.pt")
    sizes = "--embed-dim 8 --hidden-dim 6 --min-pairs 1"
    resumed = run(f"fairseq-train {version}/prepared {TINY} {sizes} --save-dir . --max-update 151")
    assert resumed.logged("train", "num_updates") == [151]


class MakesFolder:
    def __reduce__(self):
        return os.mkdir, ("made",)


def changed(state, part, **values):
    return {**state, part: {**state[part], **values}}


DAMAGE = {
    "foreign": (lambda state: {"weights": torch.zeros(1)}, "not a pgn_fairseq checkpoint"),
    "code": (lambda state: {**state, "extra": MakesFolder()}, "not a pgn_fairseq checkpoint"),
    "newer": (lambda state: changed(state, "task_state", pgn_format_version=99), "Upgrade pgn_fairseq"),
    "words": (lambda state: changed(state, "task_state", vocabulary=["a"]), "is damaged"),
    "shape": (lambda state: changed(state, "model", **{"average.v": torch.zeros(1)}), "do not fit"),
    "nan": (lambda state: changed(state, "model", **{"average.v": torch.zeros(12) / 0}), "not finite"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_bad_checkpoint_is_named_with_the_reason_and_runs_no_code(kind):
    damage, reason = DAMAGE[kind]
    torch.save(damage(torch.load(VERSIONS[0] / "checkpoint.pt")), "bad.pt")
    for command in ("pgn generate", f"fairseq-generate {VERSIONS[0]}/prepared --path"):
        message = refusal(f"{command} bad.pt", stdin="text")
        assert "bad.pt" in message and reason in message
    assert not Path("made").exists()


@pytest.mark.parametrize("command", ["pgn generate", f"fairseq-validate {VERSIONS[0]}/prepared --path"])
def test_a_cut_checkpoint_is_named(command):
    Path("cut.pt").write_bytes((VERSIONS[0] / "checkpoint.pt").read_bytes()[:5000])
    assert "cut.pt is cut short" in refusal(f"{command} cut.pt")


@pytest.mark.parametrize("command", ["pgn generate", f"fairseq-generate {VERSIONS[0]}/prepared --path"])
def test_a_checkpoint_with_part_of_a_tensor_zeroed_is_refused(command):
    content = (VERSIONS[0] / "checkpoint.pt").read_bytes()
    weights = torch.load(VERSIONS[0] / "checkpoint.pt")["model"]["average.embedding"].numpy().tobytes()[:64]
    Path("bad.pt").write_bytes(content.replace(weights, bytes(64)))
    assert "bad.pt is damaged (its content does not match its checksum)" in refusal(f"{command} bad.pt")
