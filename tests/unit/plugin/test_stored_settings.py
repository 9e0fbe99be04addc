"""Every stored search setting reaches the search unchanged, by whichever way a text comes in."""

import io
import shlex
import sys
from dataclasses import fields, replace
from pathlib import Path

import pytest
from fairseq.models import BaseFairseqModel
from fairseq_cli import generate, interactive, validate
from places import FIXTURES
from serving_kit import ask, serving

import pgn_fairseq
import pgn_fairseq.plugin
from pgn_fairseq.apps.cli import main as pgn
from pgn_fairseq.decoding import token_search
from pgn_fairseq.decoding.backends.checkpoint import Checkpoint, task_state, write_checkpoint
from pgn_fairseq.decoding.export import export
from pgn_fairseq.plugin.patches import commands
from pgn_fairseq.settings.model_spec import Calibration
from pgn_fairseq.settings.search import SearchSettings

DATA = FIXTURES / "v3/prepared"
TEXT = "Acme has hired Noor."
COMMON = SearchSettings(
    truncate_source_at=9, truncate_side="start", sentences_at_once=2, beam=4, shortlist=9, min_len=2,
    max_len_a=0.5, max_len_b=7, no_repeat_ngram_size=2, from_source="numbers", keep="literals", ban=("a b",),
    prefix="Noor", min_confidence=0.1, lenpen=0.5, length_penalty="wu", end_margin=1.5, coverage_penalty=0.1,
    copy_bias=0.5, unkpen=3.0, temperature=2.0, seed=7, min_len_share=0.5, repeats_follow_source=True,
    most_copies=3, kept_kinds=("date",),
)  # fmt: skip
STORED = {
    "greedy": replace(COMMON, beam=1),
    "sampling": replace(COMMON, sampling=True, sampling_topk=3, sampling_topp=0.9),
    "groups": replace(COMMON, diverse_beam_groups=2, diverse_beam_strength=0.25),
    "siblings": replace(COMMON, diversity_rate=0.5),
}


def fairseq_command(module, flags):
    def run(checkpoint, monkeypatch):
        monkeypatch.setattr(
            sys, "argv", ["fairseq", *shlex.split(f"{DATA} --path {checkpoint} --cpu {flags}")]
        )
        module.cli_main()

    return run


def over_http(checkpoint, monkeypatch):
    with serving(pgn_fairseq.load(checkpoint)) as port:
        assert ask(port, {"texts": [TEXT]})[0] == 200


ENTRY_POINTS = {
    "fairseq-generate": fairseq_command(generate, ""),
    "fairseq-interactive": fairseq_command(interactive, "--input in.txt"),
    "fairseq-validate": fairseq_command(validate, "--eval-bleu"),
    "from_pretrained": lambda path, _: BaseFairseqModel.from_pretrained(".", path).translate(TEXT),
    "load": lambda path, _: pgn_fairseq.load(path).generate([TEXT]),
    "export": lambda path, _: export(path, "model") or pgn_fairseq.load("model").generate([TEXT]),
    "pgn generate": lambda path, _: pgn(["generate", path, "--input", "in.txt", "--output", "out.txt"]),
    "pgn view": lambda path, _: pgn(["view", path, "--input", "in.txt", "--output", "out.html"]),
    "pgn serve": over_http,
}


def test_the_cases_cover_every_setting():
    for setting in fields(SearchSettings):
        assert any(getattr(stored, setting.name) != setting.default for stored in STORED.values()), (
            setting.name
        )


@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
@pytest.mark.parametrize("name", STORED)
def test_the_search_gets_the_stored_settings(scratch, monkeypatch, name, entry_point):
    stored = Checkpoint.read(FIXTURES / "v3/checkpoint.pt")
    spec = replace(stored.spec, search=STORED[name], confidence=Calibration(1.0, {}, {}))
    write_checkpoint(stored.state | {"task_state": task_state(spec, stored.encoder)}, "tuned.pt")
    Path("in.txt").write_text(f"{TEXT}\n")
    seen, search = set(), token_search.search

    def watched(backend, queries, settings, *rest):
        seen.add(settings)
        return search(backend, queries, settings, *rest)

    monkeypatch.setattr(token_search, "search", watched)
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding="utf-8"))
    try:
        ENTRY_POINTS[entry_point]("tuned.pt", monkeypatch)
    finally:
        commands.changes.close()
    assert seen == {STORED[name]}
