"""`pgn generate` on tables, with an echo in place of the model."""

import argparse
import csv
import datetime
import gzip
import io
import json
import os
import re
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import openpyxl
import pandas
import pyarrow
import pyarrow.parquet
import pytest
from echo import EchoBackend
from echo import echo as echoing_model
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from openpyxl.styles import Font
from openpyxl.worksheet.table import Table
from places import FIXTURES, ROOT
from saving import parquet, table, xlsx

from pgn_fairseq.apps.cli import generate as command
from pgn_fairseq.apps.cli import main
from pgn_fairseq.apps.cli.shared import input_texts
from pgn_fairseq.data.tables.reading import read_texts
from pgn_fairseq.decoding.model import Model
from pgn_fairseq.errors import PgnError
from pgn_fairseq.text.tokenizers.base import TextOptions
from pgn_fairseq.text.tokenizers.word import WordTokenizer

TABLES = FIXTURES / "tables"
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
    monkeypatch.setattr(command, "load", lambda *_: SimpleNamespace(source_fields=(), results=echo))


def generate(name, content, output, flags="", status=0):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    assert main(["generate", "model", "--input", name, "--output", output, *flags.split()]) == status
    return Path(output)


def generate_from(fixture, output, flags="", status=0):
    return generate(fixture, (TABLES / fixture).read_bytes(), output, flags, status)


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
    code = "import sys; from pgn_fairseq.apps.cli import generate"
    code += "; from pgn_fairseq.data.tables.reading import read_texts"
    code += "; list(read_texts('in.txt')); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pyarrow", "openpyxl", "tqdm", "torch"} & set(loaded)


def saved(book):
    book.save(content := io.BytesIO())
    return content.getvalue()


def with_edited_sheet(content, edit):
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(edited := io.BytesIO(), "w") as new:
        for part in old.namelist():
            new.writestr(
                part, edit(old.read(part).decode()) if "sheet1.xml" in part[-10:] else old.read(part)
            )
    return edited.getvalue()


def test_a_filter_takes_in_the_new_columns():
    path = generate_from("filtered.xlsx", "out.xlsx")
    assert openpyxl.load_workbook(path).active.auto_filter.ref == "A1:E3"
    assert b"'Sheet'!$A$1:$E$3" in zipfile.ZipFile(path).read("xl/workbook.xml")


def test_an_excel_table_takes_in_the_new_columns():
    excel_table = openpyxl.load_workbook(generate_from("with-table.xlsx", "out.xlsx")).active.tables["T"]
    assert excel_table.ref == excel_table.autoFilter.ref == "A1:E3"
    assert [(c.id, c.name) for c in excel_table.tableColumns] == list(enumerate(["id", "source", *NEW], 1))


def test_the_totals_of_an_excel_table_get_no_output():
    book = openpyxl.load_workbook(
        io.BytesIO(xlsx(Data=[["May"], ["text", "two\nlines"], ["a", 1], ["Sum", 1]]))
    )
    book.active.add_table(Table(displayName="T", ref="A2:B4", totalsRowCount=1))
    sheet = openpyxl.load_workbook(generate("in.xlsx", saved(book), "out.xlsx")).active
    assert [cell.value for cell in sheet["C"]] == [None, "output", "A", None]
    assert (sheet.tables["T"].ref, sheet.tables["T"].column_names[1]) == ("A2:E4", "two\nlines")


def test_an_excel_table_that_cannot_grow_is_refused(capsys):
    book = openpyxl.load_workbook(TABLES / "with-table.xlsx")
    book.active["D2"] = "a note"
    assert not generate("in.xlsx", saved(book), "out.xlsx", status=1).exists()
    assert 'the table "T" cannot take new columns' in capsys.readouterr().err


def test_new_columns_are_visible_among_hidden_ones():
    hidden = '<cols><col min="1" max="2" width="9"/><col min="3" max="16384" width="0" hidden="1"/></cols>'
    content = with_edited_sheet(
        INPUTS["in.xlsx"], lambda xml: xml.replace("<sheetData", hidden + "<sheetData")
    )
    groups = openpyxl.load_workbook(generate("in.xlsx", content, "out.xlsx")).active.column_dimensions
    assert [(group.min, group.max) for group in groups.values() if group.hidden] == [(3, 3), (7, 16384)]
    assert [groups[letter].width for letter in "ADEF"] == [9, 50, 15, 15]


def test_outputs_stand_beside_a_merged_range():
    sheet = openpyxl.load_workbook(generate_from("merged.xlsx", "out.xlsx")).active
    assert [cell.value[:6] for cell in sheet["F"]] == ["output", "THERE ", "WE HAV"]
    assert str(sheet.merged_cells) == "B3:E3"
    book = openpyxl.load_workbook(io.BytesIO(xlsx(Data=[["May"], ["id", "text"], [1, "a"]])))
    book.active.merge_cells("A1:H1")
    assert rows_of(generate("in.xlsx", saved(book), "out.xlsx"))[2][:3] == [1, "a", "A"]


def test_a_formula_whose_value_is_empty_is_not_overwritten():
    formula = '<c r="C2" t="str"><f>""</f><v></v></c></row></sheetData>'
    content = with_edited_sheet(
        xlsx(Data=[["id", "text"], [1, "a"]]), lambda xml: xml.replace("</row></sheetData>", formula)
    )
    assert rows_of(generate("in.xlsx", content, "out.xlsx"))[1][:4] == [1, "a", '=""', "A"]


def test_a_sheet_may_have_a_prefix_and_no_positions():
    def edit(xml):
        return re.sub(r"(</?)(?=\w)", r"\1x:", re.sub(r' r="\w+"', "", xml)).replace("xmlns=", "xmlns:x=")

    content = with_edited_sheet(xlsx(Data=[["id", "text"], [1, "a"]]), edit)
    rows = rows_of(generate("in.xlsx", content, "out.xlsx"))
    assert rows == [["id", "text", *NEW], [1, "a", "A", 0.25, None]]


def test_an_uncomputed_formula_comes_back_as_its_text(capsys):
    rows = rows_of(generate_from("uncomputed.xlsx", "out.jsonl"))
    assert [(row[0], row[2]) for row in rows[1:]] == [('=B2&" world"', ""), ("=) thanks for the help", "")]
    assert "row 2 has a formula without a value" in capsys.readouterr().err


def test_json_keeps_its_row_keys_and_outer_fields():
    keyed, split, wrapped = (
        json.loads(generate_from(f"{name}.json", "out.json").read_text())
        for name in ("keyed", "split", "wrapped")
    )
    assert list(keyed) == ["ticket-17", "ticket-42"] and keyed["ticket-42"]["output"].startswith("WE HAVE")
    assert (split["index"], split["columns"]) == (["t17", "t42"], ["source", "n", *NEW])
    assert (wrapped["version"], wrapped["meta"]) == ("1.0", {"by": "me"})
    assert list(wrapped["data"][1]) == ["id", "source", *NEW]
    shard = generate_from("split.json", "out.json", "--num-shards 2 --shard-id 1")
    assert json.loads(shard.read_text()) == split | {"index": ["t42"], "data": split["data"][1:]}


def test_other_formats_keep_row_keys_and_outer_fields_as_columns():
    assert [row[0] for row in rows_of(generate_from("keyed.json", "out.csv"))] == [
        "index",
        "ticket-17",
        "ticket-42",
    ]
    assert [row[0] for row in rows_of(generate_from("split.json", "out.xlsx"))] == ["index", "t17", "t42"]
    assert rows_of(generate_from("wrapped.json", "out.jsonl"))[2][2:4] == ["1.0", {"by": "me"}]
    rows = rows_of(generate("in.json", '{"k": {"text": "a", "index": 7}}', "out.jsonl"))
    assert rows[1][:3] == ["k", "a", 7]


@pytest.mark.parametrize("orient", ["split", "index", "columns", "table"])
def test_pandas_reads_back_its_layout(orient):
    frame = pandas.DataFrame({"text": ["a", "b"], "n": [1, 2]}, index=["x", "y"])
    back = pandas.read_json(generate("in.json", frame.to_json(orient=orient), "out.json"), orient=orient)
    assert back[["text", "n", "output"]].to_dict() == frame.assign(output=["A", "B"]).to_dict()


def test_a_repeated_key_is_refused(capsys):
    assert not generate("in.json", '{"k": {"text": "a"}, "k": {"text": "b"}}', "out.json", status=1).exists()
    assert 'the key "k" twice' in capsys.readouterr().err


def test_json_is_valid_and_keeps_its_digits():
    line = '{"text": "a", "n": [Infinity, -Infinity, NaN, 1e400, 1.50, 0.12345678901234567890123]}'
    assert '"n": ["inf", "-inf", null, 1e400, 1.50, 0.12345678901234567890123]' in (
        generate("in.jsonl", line, "out.jsonl").read_text()
    )


def test_a_date_above_a_number_is_text_in_parquet():
    rows = rows_of(generate_from("mixed-column.xlsx", "out.parquet"))
    assert [row[1:3] for row in rows[1:]] == [["2024-05-03", "09:30:00"], ["2019", "930"]]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([1.5, True], ["1.5", "true"]),
        ([[1.5], [True]], ["[1.5]", "[true]"]),
        ([{"k": 1.5}, {"k": True}], ['{"k": 1.5}', '{"k": true}']),
        ([0.5, 2**53 + 1], ["0.5", "9007199254740993"]),
        ([1, 2**53 + 1], [1, 2**53 + 1]),
        ([1, 1.5], [1.0, 1.5]),
    ],
)
@pytest.mark.parametrize("group_rows", [1, 2])
def test_parquet_converts_no_value_to_anothers_type(monkeypatch, cells, expected, group_rows):
    monkeypatch.setattr("pgn_fairseq.data.tables.formats.parquet._GROUP_ROWS", group_rows)
    content = json.dumps([{"text": "a", "n": cell} for cell in cells])
    assert [row[1] for row in rows_of(generate("in.json", content, "out.parquet"))[1:]] == expected


def run_with_copying_model(arguments, first=""):
    """In a process of its own, which runs the statement `first` before the command."""
    code = f"""
import resource, sys
from types import SimpleNamespace
from pgn_fairseq.apps.cli import generate, main
def results(texts, **_):
    return (SimpleNamespace(text=text, confidence=None, warnings=[]) for text in texts)
generate.load = lambda *_: SimpleNamespace(source_fields=(), results=results)
{first}
sys.exit(main(["generate", "model", *{arguments.split()!r}]))
"""
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    return subprocess.run([sys.executable, "-B", "-c", code], capture_output=True, text=True, env=environment)


def test_nanoseconds_pass_through_without_pandas():
    stored = pyarrow.parquet.read_table(TABLES / "nanoseconds.parquet")
    stored = stored.append_column(
        "inner", pyarrow.array([[1]] * len(stored), pyarrow.list_(pyarrow.timestamp("ns")))
    )
    pyarrow.parquet.write_table(stored, "in.parquet")
    Path("pandas.py").write_text("raise ImportError")
    assert run_with_copying_model("--input in.parquet --output out.parquet").returncode == 0
    assert pyarrow.parquet.read_table("out.parquet").select(stored.column_names) == stored


def test_times_that_python_cannot_hold_become_text():
    columns = {
        "text": ["a"],
        "at": pyarrow.array([1], pyarrow.timestamp("ns")),
        "clock": pyarrow.array([1], pyarrow.time64("ns")),
        "took": pyarrow.array([1], pyarrow.duration("ns")),
        "far": pyarrow.array([3_000_000], pyarrow.date32()),
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), content := io.BytesIO())
    assert rows_of(generate("in.parquet", content.getvalue(), "out.xlsx"))[1][1:5] == [
        "1970-01-01 00:00:00.000000001", "00:00:00.000000001", "1 ns", "10183-09-21",
    ]  # fmt: skip


def test_a_sheet_gets_text_where_a_cell_would_change_the_value():
    day, noon = datetime.datetime(1900, 1, 1), datetime.time(12)
    record = {
        "text": "a_x000D_\1",
        "old": datetime.date(1899, 12, 31),
        "day": day.date(),
        "at": day,
        "noon": noon,
    }
    record |= {"inf": float("inf"), "long": 10**16, "yes": True}
    path = generate("in.parquet", parquet([record]), "out.xlsx")
    assert rows_of(path)[1][1:8] == ["1899-12-31", day, day, noon, "inf", "10000000000000000", True]
    assert list(read_texts(path)) == [record["text"]]


def test_text_stays_text_in_a_csv():
    rows = rows_of(generate_from("formula-text.jsonl", "out.csv"))
    assert [row[:2] for row in rows[1:]] == [
        ['\'=HYPERLINK("x","y")', '\'=HYPERLINK("X","Y")'],
        ["'- buy milk", "'- BUY MILK"],
    ]
    rows = rows_of(generate("in.jsonl", '{"text": "-1.5", "=name": -2, "b": "-", "c": "\\t@a"}', "out.tsv"))
    assert (rows[0][1], rows[1][:5]) == ("'=name", ["-1.5", "-2", "-", "'\t@a", "-1.5"])


def test_a_csvs_own_cells_are_not_guarded_and_its_outputs_score_as_written(capsys):
    rows = rows_of(generate("in.csv", "text,summary\n+a1,+A1\n@a1,@A1\n", "out.csv"))
    assert [row[:3] for row in rows[1:]] == [["+a1", "+A1", "'+A1"], ["@a1", "@A1", "'@A1"]]
    assert main(["score", "out.csv", "--reference", "in.csv", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["chrf"] == 100


@pytest.mark.parametrize(("name", "output"), [("in.csv", "out.xlsx"), ("in.xlsx", "out.xlsx")])
def test_a_full_disk_gives_one_message(name, output):
    rows = [["text"], *([f"{number**9:x}"] for number in range(3000))]
    Path(name).write_bytes(xlsx(Data=rows) if name == "in.xlsx" else table(rows).encode())
    limit = "resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))"
    finished = run_with_copying_model(f"--input {name} --output {output}", limit)
    assert (finished.returncode, finished.stderr.splitlines()[1:]) == (
        1,
        [f"pgn: error: {output}: File too large"],
    )
    assert os.listdir() == [name]


def test_the_source_flag_can_be_repeated(capsys):
    flags = "--source-field prefix --source-field input_text"
    assert (
        rows_of(generate_from("task-column.csv", "out.csv", flags))[2][3]
        == "SUBJECT ␟ DER HUND SCHLÄFT IM PARK."
    )
    assert main(["score", "out.csv", "--reference", "out.csv", "--json", *flags.split()]) == 0
    assert "are the references of" not in capsys.readouterr().err  # Two tasks are two examples.


@pytest.mark.parametrize("name", ["generate", "view"])
def test_a_model_of_several_fields_needs_no_flag(name, monkeypatch):
    tokenizer = WordTokenizer(TextOptions(source_fields=("task", "text")))
    model = Model(replace(echoing_model().spec, tokenizer=tokenizer.settings()), EchoBackend())
    monkeypatch.setattr(f"pgn_fairseq.apps.cli.{name}.load", lambda *_: model)
    Path("in.csv").write_text("text,id,task\nDogs,7,shout\n")
    assert main([name, "model", "--input", "in.csv", "--output", "out"]) == 0
    assert "shout ␟ Dogs" in re.sub("<.*?>", "", Path("out").read_text(encoding="utf-8"))


def stored_texts(name, content, stored_fields, flag=None):
    Path(name).write_text(content)
    args = argparse.Namespace(input=name, encoding="utf-8", source_field=flag, no_header=False)
    return list(input_texts(args, stored_fields))


def test_a_models_stored_fields_choose_the_columns():
    content = "May\ntext;Task;story\na;b;c\n"
    assert stored_texts("in.csv", content, ["task", "text"]) == ["b ␟ a"]
    assert stored_texts("in.csv", content, ["story"]) == ["c"]
    assert stored_texts("in.csv", content, ["task", "text"], flag=["story"]) == ["c"]
    assert stored_texts("in.txt", "text,task\n", ["task", "text"]) == ["text,task"]
    assert stored_texts("in.jsonl", '{"summary": {"en": "a"}, "text": "b"}', ["summary.en"]) == ["a"]
    assert stored_texts("in.tsv", "It rained.\tIt stopped.\n", ["2", "1"]) == ["It stopped. ␟ It rained."]


def test_only_a_single_stored_field_may_be_missing():
    for stored in ["article"], ["1"]:
        assert stored_texts("in.csv", "id,text\n7,a\n", stored) == ["a"]
    with pytest.raises(PgnError, match=r'no column "task".*reads "task" and "text". Give --source-field'):
        stored_texts("in.csv", "id,text\n7,a\n", ["task", "text"])


@pytest.mark.parametrize("flags", ["", "--output-field prediction --reference-field target"])
def test_objects_can_be_scored(capsys, flags):
    record = {"prediction": {"intent": "play", "n": 1}, "text": "a", "target": {"intent": "play", "n": 1}}
    Path("in.jsonl").write_text(json.dumps(record))
    Path("out.txt").write_text('{"intent": "play", "n": 1}\n')
    assert main(["score", "in.jsonl", "--reference", "in.jsonl", "--json", *flags.split()]) == 0
    assert json.loads(capsys.readouterr().out)["chrf"] == 100
    assert main(["score", "out.txt", "--reference", "in.jsonl", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["chrf"] == 100
