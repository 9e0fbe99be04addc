"""`pgn score` on files."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from pgn_fairseq.cli.main import main

KEYS = ("rouge1", "rouge2", "rougeL", "rougeLsum", "bleu", "chrf")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("out.txt").write_text("a b c d <n> e f\nw x y z\n")
    Path("first.txt").write_text("a b c d <n> e f\nnothing alike\n")
    Path("second.txt").write_text("\nw x y z\n")
    rows = [
        {"text": "a b! c d? e f! g h", "gold": ["other words", "a b c d\ne f"]},
        {"text": "w x y k", "gold": ["w x y z"]},
    ]
    Path("test.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def report_of(capsys, flags):
    assert main(["score", "out.txt", "--json", *flags.split()]) == 0
    return json.loads(capsys.readouterr().out)


def test_each_reference_file_adds_a_reference(capsys):
    assert report_of(capsys, "--reference first.txt")["rouge1"] == 50
    both = report_of(capsys, "--reference first.txt --reference second.txt")
    assert [both[key] for key in KEYS] == pytest.approx([100] * 6)


def test_a_list_in_a_field_is_several_references(capsys):
    report = report_of(capsys, "--reference test.jsonl --reference-field gold")
    assert [report[key] for key in KEYS] == pytest.approx([100] * 6)


def test_source_adds_the_baseline_and_novel_ngrams(capsys):
    report = report_of(
        capsys, "--reference test.jsonl --reference-field gold --source test.jsonl --source-field text"
    )
    assert report["lead3"]["rouge1"] == (100 + 75) / 2
    assert report["novel_ngrams"]["output"]["1"] == 10  # Only "z", of ten words.


def test_lowercase_makes_bleu_ignore_case(capsys):
    Path("upper.txt").write_text("A B C D E F\nW X Y Z\n")
    assert report_of(capsys, "--reference upper.txt")["bleu"] == 0
    assert report_of(capsys, "--reference upper.txt --lowercase")["bleu"] == pytest.approx(100)


def test_encoding_applies_to_references_while_outputs_stay_utf8(capsys):
    Path("out.txt").write_text("grüße\n", encoding="utf-8")
    Path("old.txt").write_text("grüße\n", encoding="latin-1")
    assert report_of(capsys, "--reference old.txt --encoding latin-1")["rouge1"] == 100


def test_outputs_may_be_a_field_of_a_table(capsys):
    Path("out.jsonl").write_text('{"id": 1, "best": "a b c d e f"}\n{"id": 2, "best": ""}\n')
    assert main(["score", "out.jsonl", "--output-field", "best", "--reference", "first.txt", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["rouge1"] == 50


def test_piped_outputs_give_a_table_with_settings_and_never_import_torch():
    script = "import sys; from pgn_fairseq.cli.main import main; main(); assert 'torch' not in sys.modules"
    command = [sys.executable, "-c", script, "score", "-", "--reference", "first.txt", "--source", "out.txt"]
    lines = subprocess.check_output(command, input=Path("out.txt").read_text(), text=True).splitlines()
    assert lines[1].split()[:4] == ["ROUGE-1", "50.00", "0.00-100.00", "50.00"]
    assert "stemmed" in lines[1]
    assert "tok:13a" in lines[5]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("out.txt --reference short.txt", "out.txt has 2 texts but short.txt has 1"),
        ("out.txt --reference first.txt --source short.txt", "out.txt has 2 texts but short.txt has 1"),
        ("empty.txt --reference first.txt", "empty.txt"),
        ("out.txt --reference absent.txt", "absent.txt"),
        ("out.txt --reference test.jsonl --reference-field summary", "gold"),
        ("out.txt --reference first.txt --source-field text", "needs --source"),
        ("- --reference -", "standard input"),
    ],
)
def test_bad_input_gets_a_message_and_no_scores(capsys, arguments, message):
    Path("short.txt").write_text("one line\n")
    Path("empty.txt").touch()
    assert main(["score", *arguments.split()]) == 1
    printed = capsys.readouterr()
    assert message in printed.err
    assert not printed.out
