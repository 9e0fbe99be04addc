"""`pgn score` on files."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from places import FIXTURES

from pgn_fairseq.apps.cli import main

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


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ("predictions.jsonl --reference predictions.jsonl", 'output is field "prediction"'),
        ("numbered-references.out.txt --reference numbered-references.jsonl", '"summary2" and "summary3"'),
        (
            "numbered-references.out.txt"
            + "".join(f" --reference numbered-references.jsonl --reference-field summary{n}" for n in "123"),
            'target is field "summary1"',
        ),
        (
            "tab-references.out.txt --reference tab-references.tsv --reference-field 1 --reference-field 2",
            "1 and 2",
        ),
        (
            "row-references.out.txt --reference row-references.csv --reference-field ref",
            "15 rows are the references of 6",
        ),
        ("row-references.out.txt --reference row-references.csv --source row-references.csv", "of 6 sources"),
        ("each-row.txt --reference row-references.csv --reference-field ref", "of 6 sources"),
        ("each-row.txt --reference renamed.csv", "of 6 sources"),
    ],
)
def test_all_references_are_used_and_the_choice_is_told(capsys, arguments, told):
    shutil.copytree(FIXTURES / "tables", ".", dirs_exist_ok=True)
    outputs = Path("row-references.out.txt").read_text().splitlines(keepends=True)
    Path("each-row.txt").write_text("".join(line * n for line, n in zip(outputs, [2, 3] * 3, strict=True)))
    Path("renamed.csv").write_text(Path("row-references.csv").read_text().replace("mr,ref", "facts,wording"))
    assert main(["score", "--json", *arguments.split()]) == 0
    printed = capsys.readouterr()
    assert [json.loads(printed.out)[key] for key in KEYS] == pytest.approx([100] * 6)
    assert told in printed.err


def test_rows_of_one_category_are_not_pooled(capsys):
    Path("kinds.csv").write_text("kind,summary\nnews,w x y z\nnews,a b c d e f\n")
    assert report_of(capsys, "--reference kinds.csv")["rouge1"] == 0


def test_records_on_one_line_keep_their_own_references(capsys):
    Path("cr.jsonl").write_bytes(
        b'{"text": "s", "summary": "w x y z"}\r{"text": "t", "summary": "a b c d e f"}\r'
    )
    assert report_of(capsys, "--reference cr.jsonl")["rouge1"] == 0


def test_blank_last_lines_and_separate_accents_change_nothing(capsys):
    Path("out.txt").write_text("caf\u00e9 b c d\n", encoding="utf-8")
    Path("mac.txt").write_text("cafe\u0301 b c d\n\n \n", encoding="utf-8")
    report = report_of(capsys, "--reference mac.txt")
    assert [report[key] for key in KEYS] == pytest.approx([100] * 6)


def test_an_empty_row_is_no_example(capsys):
    Path("gap.csv").write_text("text,summary\ns,a b c d e f\n,\nt,w x y z\n")
    assert report_of(capsys, "--reference gap.csv")["rouge1"] == 100
    Path("out.txt").write_text("a b c d e f\n\nw x y z\n")
    report = report_of(capsys, "--reference gap.csv --source gap.csv")
    assert (report["rouge1"], report["examples"]) == (100, 2)


def test_the_targets_of_a_prepared_folder_hold_all_references(capsys):
    assert main(["prepare", *["--train", "test.jsonl", "--valid", "test.jsonl", "--out", "data"]]) == 0
    capsys.readouterr()
    report = report_of(capsys, "--reference data/valid.target.txt --source data/valid.source.txt")
    assert [report[key] for key in KEYS] == pytest.approx([100] * 6)


def test_lists_can_be_sentences(capsys):
    assert report_of(capsys, "--reference test.jsonl --join-lists")["rouge1"] == pytest.approx(
        (600 / 7 + 100) / 2
    )


def test_exact_match_and_character_errors_take_the_nearest_reference(capsys):
    Path("out.txt").write_text("gingest\nHaus\nlief\n")
    Path("a.txt").write_text("gingst\nhaus\nrannte\n")
    Path("b.txt").write_text("\n\nlief\n")
    report = report_of(capsys, "--reference a.txt --reference b.txt")
    assert (report["exact"], report["cer"]) == pytest.approx((100 / 3, 100 * (1 + 1 + 0) / (6 + 4 + 4)))
    assert "valid_json" not in report and "field_f1" not in report
    report = report_of(capsys, "--reference a.txt --reference b.txt --lowercase")
    assert (report["exact"], report["cer"]) == pytest.approx((200 / 3, 100 / 14))


@pytest.mark.parametrize(
    ("output", "exact", "valid_json", "field_f1"),
    [
        ('{"b":[2,3],  "a":1}', 100, 100, 100),
        ('{"a": 1, "b": [3, 2]}', 0, 100, 100),
        ('{"a": true, "b": [2, 3]}', 0, 100, 100 * 2 * 2 / (3 + 3)),
        ('{"a": 1}', 0, 100, 100 * 2 * 1 / (1 + 3)),
        ('{"a": 1, "a": 1, "b": [2, 3]}', 0, 0, 0),
        ('{"a": 1, "b": [2, 3]', 0, 0, 0),
    ],
)
def test_json_is_scored_by_its_values(capsys, output, exact, valid_json, field_f1):
    Path("out.txt").write_text(f"{output}\n")
    Path("nested.jsonl").write_text('{"source": "s", "target": {"a": 1, "b": [2, 3]}}\n')
    report = report_of(capsys, "--reference nested.jsonl")
    assert [report[key] for key in ("exact", "valid_json", "field_f1")] == pytest.approx(
        [exact, valid_json, field_f1]
    )
    assert main(["score", "out.txt", "--reference", "nested.jsonl"]) == 0
    assert capsys.readouterr().out.splitlines()[1].startswith("exact match")


def test_two_systems_are_compared(capsys):
    flags = "--compare first.txt --reference test.jsonl"
    assert [report_of(capsys, flags)["rouge1"][key] for key in ("a", "b", "difference")] == [100, 50, 50]
    assert main(["score", "out.txt", *flags.split()]) == 0
    assert "A - B" in capsys.readouterr().out


def test_piped_outputs_give_a_table_with_settings_and_never_import_torch():
    script = "import sys; from pgn_fairseq.apps.cli import main; main(); assert 'torch' not in sys.modules"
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
        ("test.jsonl --reference test.jsonl", "Say which to read with --output-field"),
        ("out.txt --reference tabs.tsv", "once for each column of references"),
        ("out.txt --reference tabs.txt", "has fields on every line"),
        ("nbest.txt --reference short.txt", "has fields on every line"),
        ("out.txt --reference error.csv", "line 3 has the spreadsheet error #N/A"),
        ("out.txt --compare short.txt --reference first.txt", "short.txt has 1"),
        ("- --reference -", "standard input"),
    ],
)
def test_bad_input_gets_a_message_and_no_scores(capsys, arguments, message):
    Path("short.txt").write_text("one line\n")
    Path("empty.txt").touch()
    Path("nbest.txt").write_text('{"text": "a", "nbest": [{"text": "a"}]}\n')
    Path("error.csv").write_text("summary\na\n#N/A\n")
    for name in ("tabs.tsv", "tabs.txt"):
        Path(name).write_text("It rained.\tRain fell.\nIt stopped.\tRain ended.\n")
    assert main(["score", *arguments.split()]) == 1
    printed = capsys.readouterr()
    assert message in printed.err
    assert not printed.out
