"""Through the real commands and with default rules, small models get jobs with one answer right."""

import json
import random
from pathlib import Path

import pytest
from commands import run
from conftest import prepare
from hypothesis import given
from literal_kit import kinds_and_literals

import pgn_fairseq

TRAIN = "--arch pgn_gru --embed-dim 32 --hidden-dim 32 --log-format json"
QUICKLY = "--batch-size 24 --lr 0.015 --warmup-updates 20 --validate-interval 99 --save-interval 99"
MONTHS = ["January", "February", "March", "April"]


def made_up(rng):
    return "".join(rng.choice("bdklmnprst") + rng.choice("aeiou") for _ in range(3))


def trained(folder, updates, flags=""):
    limits = f"{QUICKLY} --max-update {updates}"
    finished = run(f"fairseq-train {folder}/data {TRAIN} {limits} --save-dir {folder} {flags}")
    return pgn_fairseq.load(folder / "checkpoint_last.pt"), finished


def greeting(name):
    return f"we hear that the guest is {name} today", f"welcome {name} to us"


@pytest.fixture(scope="module", params=["word", "sentencepiece"])
def greeters(request, tmp_path_factory):
    """A checkpoint and its export, which have seen only names."""
    folder, rng = tmp_path_factory.mktemp("greeter"), random.Random(0)
    pairs = [greeting(made_up(rng).title()) for _ in range(800)]
    prepare(folder / "data", f"--tokenizer {request.param}", train=pairs, valid=pairs[:7])
    model, _ = trained(folder, 100)
    run(f"pgn export {folder}/checkpoint_last.pt --output {folder}/exported")
    return model, pgn_fairseq.load(folder / "exported")


@given(kinds_and_literals)
def test_any_literal_put_in_a_names_place_comes_out_whole(greeters, drawn):
    source, target = greeting(drawn[1])
    assert [model.generate([source]) for model in greeters] == [[target], [target]]


def test_iso_dates_stay_in_pieces_where_the_targets_spell_them_out(tmp_path):
    def pair(year, month, day):
        return f"due on {year}-{month:02}-{day:02} at noon", f"{day} {MONTHS[month - 1]} {year}"

    rng = random.Random(0)
    pairs = [pair(rng.randint(1900, 2020), rng.randint(1, 4), rng.randint(1, 28)) for _ in range(1000)]
    prepare(tmp_path / "data", train=pairs, valid=pairs[:7])
    model, _ = trained(tmp_path, 180)
    assert model.generate([pair(2024, 3, 5)[0], pair(2031, 1, 17)[0]]) == ["5 March 2024", "17 January 2031"]


def test_objects_in_json_lines_are_learnt_with_their_lists_and_nesting(scratch):
    def record(rng):
        guests, room = [made_up(rng) for _ in range(rng.randint(1, 2))], rng.randint(1, 999)
        source = f"book room {room} for {' and '.join(guests)} please"
        return {"source": source, "target": {"place": {"room_no": room}, "guests": guests}}

    rng = random.Random(0)
    records = [record(rng) for _ in range(800)]
    Path("pairs.jsonl").write_text("\n".join(map(json.dumps, records)))
    run("pgn prepare --train pairs.jsonl --out data")
    model, finished = trained(Path(), 120, "--eval-exact")
    assert "job: exact (the targets are JSON objects)" in finished.log
    assert finished.logged("valid", "exact")[-1] == 100
    new = [record(rng) for _ in range(9)]
    assert list(map(json.loads, model.generate(row["source"] for row in new))) == [
        row["target"] for row in new
    ]


def test_word_forms_are_learnt_from_a_table_of_several_columns_which_needs_no_flag_later(scratch):
    def row(rng):
        lemma, case = made_up(rng), rng.choice(["DAT", "GEN"])
        return f"{lemma}\t{lemma}{'n' if case == 'DAT' else 's'}\tN;{case}\n"

    rng = random.Random(0)
    rows = [row(rng) for _ in range(1200)]
    Path("train.tsv").write_text("lemma\tform\ttags\n" + "".join(rows[9:]))
    Path("new.tsv").write_text("lemma\tform\ttags\n" + "".join(rows[:9]))
    fields = "--source-field lemma --source-field tags --target-field form"
    run(f"pgn prepare --train train.tsv {fields} --out data")
    model, _ = trained(Path(), 200)
    assert (model.tokenizer.name, model.spec.job) == ("char", "exact")
    assert run("pgn generate checkpoint_last.pt --input new.tsv").out.split() == [
        r.split()[1] for r in rows[:9]
    ]
    assert model.generate([{"tags": "N;GEN", "lemma": "bakimo"}]) == ["bakimos"]
