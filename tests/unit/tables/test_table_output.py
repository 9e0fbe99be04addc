"""`pgn generate` on tables, with an echo in place of the model."""

import csv
import datetime
import gzip
import io
import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from openpyxl.styles import Font
from places import FIXTURES
from saving import parquet, table, xlsx

from pgn_fairseq.cli import generate as command
from pgn_fairseq.cli.main import main
from pgn_fairseq.corpus import read_texts

RECORDS = [{"id": "007", "text": 'a "b",\nc', "n": 1.5}, {"id": None, "text": "é odd", "n": None}]
ROWS = [list(RECORDS[0]), *(list(record.values()) for record in RECORDS)]
NEW = ["output", "confidence", "warnings"]
INPUTS = {
    "in.csv": table(ROWS).encode(),
    "in.tsv": table(ROWS, delimiter="\t").encode(),
    "in.jsonl": "".join(json.dumps(record) + "\n" for record in RECORDS).encode(),
    "in.parquet": parquet(RECORDS),
    "in.xlsx": xlsx(Data=ROWS),
}


def echo(texts, **_):
    for text in texts:
        output = SimpleNamespace(text=text.upper(), score=-1.0)
        warnings = ["short_input", "unknown_words"] * ("odd" in text)
        yield SimpleNamespace(
            text=output.text, outputs=[output], truncated=False, confidence=0.25, warnings=warnings
        )


@pytest.fixture(autouse=True)
def _echo_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(command, "load", lambda *_: SimpleNamespace(results=echo))


def generate(name, content, output, flags="", status=0):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    assert main(["generate", "model", "--input", name, "--output", output, *flags.split()]) == status
    return Path(output)


def rows_of(path):
    """As other programs read them."""
    if path.suffix == ".xlsx":
        return [list(row) for row in openpyxl.load_workbook(path).worksheets[0].values]
    if path.suffix in (".csv", ".tsv"):
        with path.open(encoding="utf-8", newline="") as file:
            return list(csv.reader(file, delimiter="," if path.suffix == ".csv" else "\t"))
    if path.suffix == ".parquet":
        records = pyarrow.parquet.read_table(path).to_pylist()
    else:
        text = path.read_text(encoding="utf-8")
        records = json.loads(text) if path.suffix == ".json" else list(map(json.loads, text.splitlines()))
    return [list(records[0]), *(list(record.values()) for record in records)]


@pytest.mark.parametrize("name", INPUTS)
@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "json", "parquet", "xlsx"])
def test_every_cell_comes_back_beside_its_output(name, suffix):
    def spelled(row):
        return [" ".join(cell) if isinstance(cell, list) else str(cell or "") for cell in row]

    rows = rows_of(generate(name, INPUTS[name], f"out.{suffix}"))
    assert list(map(spelled, rows)) == [
        ["id", "text", "n", *NEW],
        ["007", 'a "b",\nc', "1.5", 'A "B",\nC', "0.25", ""],
        ["", "é odd", "", "É ODD", "0.25", "short_input unknown_words"],
    ]
    if "sv" not in name + suffix:
        assert (rows[1][2], rows[1][4], rows[2][0]) == (1.5, 0.25, None)


def test_a_csv_keeps_its_titles_empty_rows_separator_and_mark():
    content = "\ufeffMay\r\n\r\nid;text\r\n1; a\r\n;\r\n\r\n2;b\r\n"
    assert generate("in.csv", content, "out.csv").read_bytes().decode() == (
        "\ufeffMay\r\n\r\nid;text;output;confidence;warnings\r\n"
        "1; a;A;0.25;\r\n;;;;\r\n;;;;\r\n2;b;B;0.25;\r\n"
    )


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.lists(st.text("a \"',;\t\r\né", max_size=5), min_size=2, max_size=2), min_size=1, max_size=4)
)
def test_any_cells_of_a_csv_come_back(rows):
    rows = [["note", "text"], *rows]
    assert [row[:2] for row in rows_of(generate("in.csv", table(rows), "out.csv"))] == rows


def test_a_table_without_a_header_gets_none():
    content = "It rained.\tx\nIt stopped.\ty\n"
    assert rows_of(generate("in.tsv", content, "out.tsv"))[0] == ["It rained.", "x", "IT RAINED.", "0.25", ""]
    assert rows_of(generate("in.tsv", content, "out.jsonl"))[0] == ["1", "2", *NEW]


def test_a_workbook_keeps_all_but_the_new_cells():
    book, content = openpyxl.Workbook(), io.BytesIO()
    day = datetime.datetime(2020, 1, 2)
    for row in ["May"], [], ["text", "day", "sum"], ["a & <b>", day, "=1+2"], [], ["c", None, 7]:
        book.active.append(row)
    for cell in "C3", "E4", "H4":
        book.active[cell].font = Font(bold=True)
    book.create_sheet("Notes").append(["kept"])
    book.save(content)
    with zipfile.ZipFile(content) as saved, zipfile.ZipFile(computed := io.BytesIO(), "w") as copy:
        for part in saved.namelist():
            copy.writestr(part, re.sub(b"</f><v ?(/>|></v>)", b"</f><v>3</v>", saved.read(part)))
    path = generate("in.xlsx", computed.getvalue(), "out.xlsx")
    assert [row[:6] for row in rows_of(path)] == [
        ["May", *[None] * 5],
        [None] * 6,
        ["text", "day", "sum", *NEW],
        ["a & <b>", day, "=1+2", "A & <B>", 0.25, None],
        [None] * 6,
        ["c", None, 7, "C", 0.25, None],
    ]
    values = openpyxl.load_workbook(path, data_only=True, read_only=True)
    assert values.active["C4"].value == 3 and values["Notes"]["A1"].value == "kept"
    assert all(values.active[cell].font.bold for cell in ("C3", "D3", "H4"))


def test_parquet_keeps_its_types_in_every_shard():
    stored = pyarrow.table(
        {"text": ["a", "b", "c"], "n": pyarrow.array([1, 2, None], "int8"), "inner": [{"x": [1]}] * 3}
    )
    pyarrow.parquet.write_table(stored, content := io.BytesIO())
    shards = [
        generate("in.parquet", content.getvalue(), f"{n}.parquet", f"--num-shards 2 --shard-id {n}")
        for n in "01"
    ]
    joined = pyarrow.concat_tables(map(pyarrow.parquet.read_table, shards))
    assert joined.select(stored.column_names) == stored
    assert joined["output"].to_pylist() == ["A", "B", "C"]


def test_late_fields_and_mixed_types_are_kept():
    records = [{"text": "a", "n": 1}] * 30 + [{"text": "b", "n": "x", "late": {"k": [True]}}]
    assert rows_of(generate("in.json", json.dumps(records), "out.csv"))[-1][:3] == ["b", "x", '{"k": [true]}']
    rows = rows_of(generate("in.json", json.dumps(records), "out.parquet"))
    assert (rows[1][:3], rows[-1][:3]) == (["a", "1", None], ["b", "x", {"k": [True]}])


@pytest.mark.parametrize(
    ("name", "content"), [("in.txt", "=1+1\n"), ("in.xlsx", xlsx(Data=[["text"], [" =1+1"]]))]
)
def test_an_output_is_never_a_formula(name, content):
    sheet = openpyxl.load_workbook(generate(name, content, "out.xlsx")).active
    assert [cell.data_type for cell in sheet[2][:2]] == ["s", "s"] and sheet["B2"].value == "=1+1"
    assert rows_of(generate(name, content, "out.csv"))[1][1] == "'=1+1"


def test_a_taken_name_is_not_overwritten(capsys):
    rows = rows_of(generate("in.csv", "input,Output\na,mine\n", "out.jsonl"))
    assert rows == [["input", "Output", *(f"{name}_2" for name in NEW)], ["a", "mine", "A", 0.25, []]]
    assert "output_2" in capsys.readouterr().err


def test_a_written_table_can_be_scored(capsys):
    generate("in.csv", "text,summary\na b,A B\n,\nc d,x y\n", "out.xlsx")
    assert main(["score", "out.xlsx", "--reference", "out.xlsx", "--source", "out.xlsx", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["rouge1"] == 50


def test_plain_text_gives_the_json_of_the_flag():
    record = {"text": "A", "score": -1.0, "truncated": False, "confidence": 0.25, "warnings": []}
    record["nbest"] = [{"text": "A", "score": -1.0}]
    assert json.loads(generate("in.txt", "a\n", "out.jsonl").read_text()) == record
    assert json.loads(generate("in.csv", "text\na\n", "out.jsonl", "--json").read_text()) == record
    assert list(read_texts("out.jsonl")) == ["A"]


def test_plain_output_has_a_line_for_each_row_and_tells_the_column(capsys):
    path = generate("in.csv", (FIXTURES / "tables/blank-row.csv").read_bytes(), "out.txt.gz")
    assert [line[:5] for line in gzip.decompress(path.read_bytes()).splitlines()] == [b"VAN 0", b"", b"VAN 1"]
    assert capsys.readouterr().err == 'pgn: in.csv: source is column "text"\n'


def test_warnings_name_their_inputs_without_flooding(capsys):
    generate("in.txt", "a\n" + "odd\n" * 500, "out.txt")
    told = capsys.readouterr().err.splitlines()
    assert told[0] == "pgn: input 2: short_input, unknown_words"
    assert len(told) == 12 and "500 inputs in all: unknown_words" in told[-1]


def test_progress_is_shown_on_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    generate("in.txt", "a\nb\n", "out.txt")
    assert "0/2" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "output", "flags", "message"),
    [
        ("a\n", "out.xls", "", "not written"),
        ("a\n", "out.csv", "--json", "Leave out --json"),
        ("a\n", "out.csv", "--nbest 2", "needs --json"),
        ("a\n" + "b" * 40_000, "out.xlsx", "", "line 2: a sheet's cell holds at most 32,767"),
    ],
    ids=["xls", "json", "nbest", "long"],
)
def test_what_cannot_be_written_is_refused(capsys, content, output, flags, message):
    assert not generate("in.txt", content, output, flags, status=1).exists()
    assert message in capsys.readouterr().err


def test_plain_text_needs_no_heavy_library():
    Path("in.txt").write_text("a\n")
    code = "import sys; from pgn_fairseq.cli import generate; from pgn_fairseq.corpus import read_texts"
    code += "; list(read_texts('in.txt')); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pyarrow", "openpyxl", "tqdm", "ijson", "torch"} & set(loaded)
