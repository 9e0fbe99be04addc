import bz2
import csv
import datetime
import gzip
import io
import json
import lzma
import sys
import zipfile

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st
from places import FIXTURES
from saving import parquet, table, xlsx
from xopen import xopen

from pgn_fairseq.data.preparing.pairs import read_pairs
from pgn_fairseq.data.tables.column_names import SOURCE, TARGET
from pgn_fairseq.data.tables.formats import json_values, workbook
from pgn_fairseq.data.tables.formats.text import references_from_line, references_to_line
from pgn_fairseq.data.tables.reading import open_table, read_references, read_texts
from pgn_fairseq.data.tables.selection import Field, Selection
from pgn_fairseq.data.tables.streams import Input
from pgn_fairseq.errors import PgnError
from pgn_fairseq.limits import MAX_NESTING_DEPTH, MAX_RECORD_CHARACTERS

TABLES = FIXTURES / "tables"
PAIRS = [
    ('Zoë said "no", twice.', "Zoë refused."),
    ("It rained; we left.\nIt cleared.", "007"),
    ("NA", "null"),
]
CLEAN = (
    'source,target\n"Zoë said ""no"", twice.",Zoë refused.\n"It rained; we left.\nIt cleared.",007\nNA,null\n'
)
RECORDS = [{"source": source, "target": target} for source, target in PAIRS]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
cells = st.text("ab \"',;|\t\n\\é中{[", min_size=1, max_size=8).map(lambda text: f"{text}x".strip())
tables = st.lists(st.tuples(cells, cells), min_size=1, max_size=5)


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    folder = tmp_path_factory.mktemp("readers")

    def write(name, content):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return folder / name

    return write


def pairs(*paths, source=None, target=None, encoding="utf-8", log=lambda _: None, **how):
    fields = Field.of(SOURCE, source, "--source-field"), Field.of(TARGET, target, "--target-field")
    files = [Input(str(path), encoding) for path in paths]
    return [(pair.source, *pair.targets) for pair in read_pairs(files, Selection(fields, log, **how))]


def zipped(**files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def tmx(*units):
    body = "".join(f"<tu>{unit}</tu>" for unit in units)
    return f'<?xml version="1.0"?><tmx><header srclang="de-DE"/><body>{body}</body></tmx>'


def chat(source, target):
    turns = [("system", "Be brief."), ("user", source), ("assistant", target)]
    return {"messages": [{"role": role, "content": text} for role, text in turns]}


def tf_example(**features):
    def field(number, content):
        assert len(content) < 128  # Its length fits one byte.
        return bytes([number << 3 | 2, len(content)]) + content

    entries = [
        field(1, name.encode()) + field(2, field(1, field(1, text))) for name, text in features.items()
    ]
    message = field(1, b"".join(field(1, entry) for entry in entries))
    return len(message).to_bytes(8, "little") + message


SAME_DATA = {
    "clean.csv": CLEAN,
    "windows.CSV": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old_mac.csv": CLEAN.replace("\n", "\r"),
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "packed.csv.xz": lzma.compress(CLEAN.encode()),
    "packed.jsonl.bz2": bz2.compress(LINES.encode()),
    "packed.zip": zipped(**{"in/pairs.csv": CLEAN, "__MACOSX/in/._pairs.csv": "x"}),
    "doubled_cr.csv": table([["source", "target"], *PAIRS], lineterminator="\r\r\n"),
    "pandas_names.csv": table([["", 0, 1], *((n, s, t) for n, (s, t) in enumerate(PAIRS))]),
    "semicolons.csv": table([["source", "target"], *PAIRS], delimiter=";"),
    "excel_hint.csv": "sep=;\n" + table([["source", "target"], *PAIRS], delimiter=";"),
    "titled.csv": "Our corpus, May\nTarget,\n\n" + CLEAN,
    "empty_rows.csv": table([[], ["source", "target"], ["", ""], *PAIRS[:2], [], [" "], PAIRS[2], []]),
    "untidy_names.csv": table([[" Target ", "ID", "SOURCE"], *((t, 1, s) for s, t in PAIRS)]),
    "row_ends.csv": table([["source", "target"], *((s, t, "") for s, t in PAIRS)]),
    "joined.csv": table([["source", "target"], PAIRS[0], ["\ufeffsource", "target"], *PAIRS[1:]]),
    "headless.csv": table(PAIRS),
    "half_known.csv": table([["", "summary", "Story"], *((0, t, s) for s, t in PAIRS)]),
    "quoted.tsv": table([["source", "target"], *PAIRS], delimiter="\t"),
    "unnamed_format.txt": table([["source", "target"], *PAIRS], delimiter="\t"),
    "array.json": json.dumps(RECORDS, indent=2),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}),
    "columns.json": json.dumps({"source": [s for s, _ in PAIRS], "target": [t for _, t in PAIRS]}),
    "split.json": json.dumps({"columns": ["source", "target"], "index": [0, 1, 2], "data": PAIRS}),
    "by_column.json": json.dumps({key: {n: r[key] for n, r in enumerate(RECORDS)} for key in RECORDS[0]}),
    "labelled.json": json.dumps(
        {key: dict(zip("xyz", texts, strict=True)) for key, *texts in zip(("de", "en"), *PAIRS, strict=True)}
    ),
    "by_index.json": json.dumps(dict(enumerate(RECORDS))),
    "credited.json": json.dumps({"source": "a wiki", "target": "pupils", "data": RECORDS}),
    "mails.json": json.dumps([{"from": "ann", **record} for record in RECORDS]),
    "turns.jsonl": "".join(json.dumps(chat(*pair)["messages"]) + "\n" for pair in PAIRS),
    "row_a_line.json": json.dumps(PAIRS).replace("], [", "],\n["),
    "schema.json": json.dumps({"schema": {"fields": [{"name": "source"}]}, "data": RECORDS}),
    "values.json": json.dumps(PAIRS),
    "headed_values.json": json.dumps([["source", "target"], *PAIRS], indent=1),
    "printed.json": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "list.jsonl": json.dumps(RECORDS),
    "chat.jsonl": "".join(json.dumps(chat(*pair)) + "\n" for pair in PAIRS),
    "chat.parquet": parquet([chat(*pair) for pair in PAIRS]),
    "memory.tmx": tmx(
        *(
            f'<tuv xml:lang="en"><seg>{t}</seg></tuv>'
            f'<tuv xml:lang="de-DE"><seg><bpt>&lt;b></bpt><hi>{s}</hi></seg></tuv>'
            for s, t in PAIRS
        )
    ),
    "lines.json": LINES,
    "spaced.jsonl": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
    "rows.jsonl": "".join(json.dumps(pair) + "\n" for pair in PAIRS),
    "sentences.jsonl": "".join(json.dumps({"src": s.split("\n"), "tgt": t}) + "\n" for s, t in PAIRS),
    "table.parquet": parquet(RECORDS),
    "book.xlsx": xlsx(Notes=[["By", "Ann"]], Data=[["Corpus"], [], ["Source", "Target"], *PAIRS]),
}


@pytest.mark.parametrize("name", SAME_DATA)
def test_every_form_gives_the_same_pairs(save, name):
    assert pairs(save(name, SAME_DATA[name])) == PAIRS


@pytest.mark.parametrize("name", ["clean.csv", "packed.csv.gz", "lines.json", "table.parquet", "book.xlsx"])
def test_a_table_is_read_from_standard_input(save, monkeypatch, name):
    with save(name, SAME_DATA[name]).open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        assert list(read_texts("-", "target")) == [target for _, target in PAIRS]


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@seeded
@given(rows=tables)
@example(rows=[("a", "b\n\tc")])
def test_what_the_csv_module_writes_is_read_back(save, separator, quoting, rows):
    if separator == "\t" and quoting == csv.QUOTE_MINIMAL:
        # Such a cell can give the same bytes as two rows of a TSV that was never quoted.
        assume(not any("\t" in cell and "\n" in cell for row in rows for cell in row))
    content = table([["source", "target"], *rows], delimiter=separator, quoting=quoting)
    assert pairs(save("any.csv", content)) == rows


@seeded
@given(rows=tables, indent=st.sampled_from([None, 1]), block=st.integers(1, 9))
def test_a_long_json_list_is_read_back_wherever_its_blocks_end(save, rows, indent, block):
    records = [
        {"n": -1.5e-30, "x": float("nan"), "source": source, "target": target} for source, target in rows
    ]
    rows, records = [*rows, ('a": NaN', ": NaN")], [*records, {"source": 'a": NaN', "target": ": NaN"}]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_values, "_BLOCK", block)
        patch.setattr(json_values, "MAX_RECORD_CHARACTERS", 300)  # The list is longer, and no record is.
        assert pairs(save("any.json", json.dumps(records * 9, indent=indent))) == rows * 9


@seeded
@given(
    lines=st.lists(st.text('a \r\t\0\x0c\x85\u2028"', max_size=4).map(lambda s: s.rstrip("\r")), max_size=5)
)
def test_text_is_read_line_for_line(save, lines):
    lines = ["A first line of NUL bytes would be taken for UTF-16.", *lines]
    for end in ("\n", "\r\n"):
        assert list(read_texts(save("any.txt", "".join(line + end for line in lines)))) == lines


def test_the_tag_is_a_line_break_in_text_files_only(save):
    assert list(read_texts(save("a.txt", "\ufeffa <n> b\n\nc"))) == ["a\nb", "", "c"]
    assert list(read_texts(save("a.csv", "text\na <n> b\n"))) == ["a <n> b"]


def test_one_column_keeps_its_empty_texts(save):
    assert list(read_texts(save("a.csv", table([["text"], ["a; b"], [""], ["c; d"]])))) == [
        "a; b",
        "",
        "c; d",
    ]


def test_a_list_is_several_references_but_one_text(save):
    path = save("a.jsonl", '{"source": "s", "target": "a", "references": ["a", "b"]}\n')
    assert list(read_references(path)) == list(read_references(path, "references")) == [["a", "b"]]
    assert list(read_references(path, "target")) == [["a"]]
    assert list(read_texts(path, "references")) == ["a\nb"]
    assert list(read_texts(path)) == ["s"]


def test_a_tsv_that_was_never_quoted_keeps_its_quotes(save):
    rows = [('"Open quote', "a"), ('shut quote"', "b"), ('"Hello," he said.', '"c"')]
    assert pairs(save("a.tsv", "source\ttarget\n" + "".join(f"{s}\t{t}\n" for s, t in rows))) == rows


def test_fields_by_number(save):
    rows = [[1, "Hund", "dog"], [2, "Katze", "cat"]]
    expected = [("dog", "Hund"), ("cat", "Katze")]
    assert pairs(save("a.csv", table(rows)), source="3", target="2") == expected
    assert pairs(save("a.csv", table([["id", "text", "summary"], *rows])), source="3", target="2") == expected


@pytest.mark.parametrize(
    ("name", "write"), [("a.jsonl", lambda rows: json.dumps(rows[0])), ("a.parquet", parquet)]
)
def test_inner_fields_have_dotted_names(save, name, write):
    path = save(name, write([{"id": 1, "translation": {"de": "Hund", "en": "dog"}}]))
    assert pairs(path, source="translation.en", target="translation.de") == [("dog", "Hund")]


def test_a_guess_is_told_and_holds_for_later_files(save):
    told = []
    first, second = save("1.csv", "de,en\nDas ist gut.,That is good.\n"), save("2.csv", "en,de\nYes.,Ja.\n")
    assert pairs(first, second, log=told.append) == [("Das ist gut.", "That is good."), ("Ja.", "Yes.")]
    assert told[1:] == [f'{first}: source is column "de", target is column "en"']


def test_numbers_stay_as_they_were_shown(save):
    assert pairs(save("a.jsonl", '{"source": 1.50, "target": NaN}')) == [("1.50",)]
    assert pairs(save("a.parquet", parquet([{"source": "a", "target": float("nan")}]))) == [("a",)]
    rows = [["source", "target"], [3.0, 0.1 + 0.2], [datetime.date(2020, 1, 2), "a_x000D_\nb"]]
    assert pairs(save("a.xlsx", xlsx(Data=rows))) == [("3", "0.3"), ("2020-01-02", "a\nb")]


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("quote-across-rows.tsv", 60), ("lone-cr.tsv", 60), ("pandas-split.json", 8),
        ("pandas-columns.json", 8), ("chat.jsonl", 60), ("memory.tmx", 60),
    ],
)  # fmt: skip
def test_ordinary_files_give_all_their_pairs(name, count):
    found = pairs(FIXTURES / "tables" / name)
    assert len(found) == count
    assert found[0] in [
        ("Der Hund schläft im Garten.", "The dog sleeps in the garden."),
        ("Van 0 took salt to the north depot.", "Salt goes north in van 0."),
    ]


def test_zstandard_is_read(tmp_path):
    with xopen(tmp_path / "a.csv.zst", "w", threads=0) as file:
        file.write(CLEAN)
    assert pairs(tmp_path / "a.csv.zst") == PAIRS


def test_the_fields_of_a_translation_memory_are_its_languages(save):
    memory = FIXTURES / "tables/memory.tmx"
    found = pairs(memory, memory, source="en", target="de")
    assert len(found) == 120 and found[0] == ("The dog sleeps in the garden.", "Der Hund schläft im Garten.")
    assert pairs(save("a.tmx", SAME_DATA["memory.tmx"]), source="de-DE") == PAIRS
    with pytest.raises(PgnError, match="is XML"):
        pairs(save("a.xml", memory.read_bytes()), save("b.xml", memory.read_bytes()))


@pytest.mark.parametrize("count", [1, 2])
def test_a_line_of_two_lists_is_one_record(save, count):
    path = save("a.jsonl", '[["s1","s2"],["t1","t2"]]\n' * count)
    assert pairs(path) == [("s1\ns2", "t1", "t2")] * count
    assert pairs(path, join_lists=True) == [("s1\ns2", "t1\nt2")] * count


def test_highlights_are_one_summary(save):
    assert pairs(save("a.jsonl", '{"article": "a", "highlights": ["b", "c"]}')) == [("a", "b\nc")]


def test_numbered_fields_are_alternatives_wherever_they_first_appear(save):
    records = [{"dialogue": "a", "Summary_1": "b"}] * 30 + [
        {"dialogue": "a", "summary_1": "b", "Summary_2": "c"}
    ]
    assert pairs(save("a.json", json.dumps(records)))[-2:] == [("a", "b"), ("a", "b", "c")]


def test_a_name_and_a_number_go_together(save):
    record = {"id": "1", "dialogue": "a", "gist": "b", "note": "c"}
    for path in save("a.jsonl", json.dumps(record)), save("a.csv", table([record, record.values()])):
        assert pairs(path, source="dialogue", target="3") == [("a", "b")]
        assert pairs(path, source="2", target=["gist", "4"]) == [("a", "b", "c")]


def test_a_header_is_never_decoded_unasked(save):
    assert len(list(read_texts(FIXTURES / "tables/unusual-header.csv", "2"))) == 2
    rows = [[7, "It rained."], [8, "It stopped."]]
    assert list(read_texts(save("a.csv", table([["No.", "Tale"], *rows])), "2")) == [row[1] for row in rows]
    assert list(read_texts(save("a.csv", table([["No.", "Tale"], *rows])))) == [row[1] for row in rows]
    for name in "Tale", "text":  # pandas leaves its index without a name.
        assert list(read_texts(save("a.csv", table([["", name], *rows])))) == [row[1] for row in rows]
    assert pairs(save("a.csv", ",de,en\n0,Ja.,Yes.\n1,Nein.,No.\n")) == [("Ja.", "Yes."), ("Nein.", "No.")]
    words = save("a.csv", "Hund,dog\nKatze,cat\n")
    with pytest.raises(PgnError, match=r"could be a header or data.*--no-header"):
        pairs(words, source="1", target="2")
    assert pairs(words, no_header=True) == [("Hund", "dog"), ("Katze", "cat")]


@pytest.mark.parametrize(("row", "text"), [([], ""), (["", ""], ""), (["id", "text"], "text")])
def test_every_row_before_the_last_text_gives_a_text(save, row, text):
    rows = [["id", "text"], [1, "a"], row, [2, "b"], [], ["", ""]]
    for path in save("a.csv", table(rows)), save("a.xlsx", xlsx(Data=rows)):
        assert list(read_texts(path)) == ["a", text, "b"]


@seeded
@given(
    st.lists(st.lists(st.sampled_from(["a", "<or>", "\\<or>", "b\nc"]), min_size=1).map(" ".join), max_size=3)
)
def test_alternatives_are_read_back_from_a_line(references):
    assert references_from_line(references_to_line(references)) == references


def test_story(save):
    path = save("a.story", "One.\r\n\r\n@home two.\n\n@highlight\n\nFirst\n\n@highlight\n\nSecond")
    assert pairs(path) == [("One.\n@home two.", "First\nSecond")]
    assert list(read_references(path)) == [["First\nSecond"]]


def test_tf_example_sentences_become_lines(save):
    chunk = tf_example(article="zoë <s> left .".encode(), abstract=b"<s> a . </s> <s> b . </s>")
    assert pairs(save("a.bin", chunk * 2), save("empty.bin", b"")) == [("zoë <s> left .", "a .\nb .")] * 2


def test_parallel_text(save):
    sources = save("a.de", "eins <n> zwei\r\n\nx\ry\n\n\n")
    targets = save("a.en.gz", gzip.compress(b"one\ntwo\nz"))
    assert pairs(sources, targets) == [("eins\nzwei", "one"), ("", "two"), ("x\ry", "z")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a\nb\nc\n", r"a\.de has 3 lines and .*a\.en has 2"),
        (b"a\rb\r", "CR alone"),
        ("ab\ncd\n".encode("utf-16-le"), "NUL.*--encoding"),
    ],
)
def test_bad_parallel_text(save, content, message):
    with pytest.raises(PgnError, match=message):
        pairs(save("a.de", content), save("a.en", "x\ny\n"))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_needs_the_flag(save, encoding):
    path = save("a.csv", CLEAN.encode(encoding))
    assert pairs(path, encoding=encoding) == PAIRS
    with pytest.raises(PgnError, match=r"a\.csv, line [12]: the byte 0x.. is not utf-8.*--encoding"):
        pairs(path)


def test_a_bad_byte_is_placed_on_its_line(save):
    with pytest.raises(PgnError, match="line 5001: the byte 0xe9"):
        list(read_texts(save("a.txt", "zoë\n".encode() * 5000 + b"caf\xe9\n")))


BAD_FILES = {
    "stray_comma.csv": ("source,target\na,b\nc, d,e\n", "line 3 has 3 cell.*header has 2"),
    "shifted.csv": ("source,target,note\na,b,\nc, d,e,\nf,g,\n", "line 3 has 4 cell.*header has 3"),
    "stray_break.csv": ("source,target\na,b\nc\nd,e\n", "line 3 has 1 cell"),
    "open_quote.csv": ('source,target\na,b\nc,"d\ne,f\n', "line 3: the row is not valid CSV"),
    "unclear.csv": ("id,text,title,summary\n1,a,b,c\n", "columns id, text, title, summary.*--source-field"),
    "twice.csv": ("source,Source,target\na,b,c\n", "2 columns called"),
    "words.csv": ("Hund,dog\nKatze,cat\n", "line 1 could be a header or data"),
    "numbered.csv": ("1,It rained.\n2,It stopped.\n", "no header.*numbers from 1"),
    "alone.de": ("Eins, zwei.\nDrei, vier.\n", "two text files"),
    "cut.csv.gz": (gzip.compress(CLEAN.encode())[:-12], "cut short"),
    "broken.jsonl": (LINES + '{"source": "a", "target": }\n' + LINES, "line 4: this is not valid JSON"),
    "cut.jsonl": (LINES + '{"source": "a\n' + LINES, "line 4: this is not valid JSON"),
    "cut.json": (json.dumps(RECORDS)[:-1], "ends before its list"),
    "lacking.jsonl": ('{"source": "a"}\n' + LINES, 'line 1: the record has no field "target"'),
    "half.jsonl": ('{"source": "\\ud83d", "target": "a"}', "line 1: .ud83d is half of a character"),
    "inner.jsonl": ('{"source": [{"a": 1}], "target": "a"}', "line 1: the field holds records"),
    "deep.jsonl": ('{"a":' * (MAX_NESTING_DEPTH + 1) + "1" + "}" * (MAX_NESTING_DEPTH + 1), "100 levels"),
    "deeper.json": ("[" * 100_000, "100 levels"),
    "cut.parquet": (parquet(RECORDS)[:-9], "not a whole Parquet file"),
    "cut.xlsx": (xlsx(Data=PAIRS)[:-30], "not a whole xlsx"),
    "two.xlsx": (xlsx(A=[["src", "tgt"]], B=[["src", "tgt"]]), "several possible sheets: A, B"),
    "two.zip": (zipped(a="a", b="b"), "only a whole zip of one file"),
    "cut.csv.xz": (lzma.compress(CLEAN.encode())[:-12], "cut short"),
    "garbled.csv.bz2": (bz2.compress(CLEAN.encode())[:20] + bytes(200), "cut short or damaged"),
    "python.jsonl": ("".join(f"{record}\n" for record in RECORDS), "line 1: this is a Python literal"),
    "comma.json": (json.dumps(RECORDS)[:-1] + ",]", "not valid JSON.*comma"),
    "ragged.json": ('{"columns": ["source", "target"], "data": [["a", "b", "c"]]}', "record 1 has 3 value"),
    "cut.tmx": (tmx("")[:-9], "not valid XML"),
    "cited.csv": ("abstract,title,references\na,b,c\n", "Say which to read with --source-field"),
    "old.xls": (b"\xd0\xcf", r"\.xls files are not read"),
    "cut.bin": ((tf_example(article=b"a", abstract=b"b") * 2)[:-1], "example 2 .*ends within it"),
    "garbled.bin": (tf_example(article=b"a").replace(b"\x07art", b"\x70art"), "1 is not a tf.Example"),
    "foreign.bin": (b"\xff" * 20, "example 1 is not a tf.Example"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_named_with_its_fault(save, name):
    content, message = BAD_FILES[name]
    with pytest.raises(PgnError, match=f"{name}.*{message}"):
        pairs(save(name, content))


def test_a_wrong_name_gets_the_real_ones(save):
    with pytest.raises(PgnError) as error:
        pairs(save("pairs.csv", "Corpus\nid,Text,Headline\n1,a,b\n"), source="article")
    assert str(error.value).endswith(
        'pairs.csv has no column "article"; its columns are id, Text, Headline. '
        "Choose one with --source-field."
    )


@pytest.mark.parametrize(
    ("name", "start", "unit"),
    [
        ("a.txt", "", "x"),
        ("a.csv", 'text\n"', "x" * 999 + "\n"),
        ("a.json", '[{"text": "', "x"),
        ("a.tmx", "<tmx><body><tu>", "x"),
        ("a.story", "", "x" * 999 + "\n"),
    ],
    ids=["line", "row", "value", "unit", "story"],
)
def test_an_endless_record_is_refused_without_reading_it_all(save, name, start, unit):
    block = gzip.compress((unit * (MAX_RECORD_CHARACTERS // len(unit))).encode(), 1)
    # Reading on to the end would find the damage there, and give another message.
    path = save(name + ".gz", gzip.compress(start.encode()) + block * 4 + b"damage")
    with pytest.raises(PgnError, match="longer than the limit"):
        list(read_texts(path))


@pytest.mark.parametrize(
    ("end", "message"),
    [
        ("", "not valid JSON"),
        (", {'a': 1}]", "Python literal"),
        (' {"a": 1}]', "no comma"),
        ("," + "[" * 101 + "]" * 102, "100 levels"),
        (', {"source": "a \\ud83d", "target": "b"}]', "half of a character"),
    ],
)
def test_a_fault_in_a_long_json_list_is_placed(save, monkeypatch, end, message):
    monkeypatch.setattr(json_values, "MAX_RECORD_CHARACTERS", 300)
    monkeypatch.setattr(json_values, "_BLOCK", 9)
    content = json.dumps(RECORDS * 30, indent=1).removesuffix("]") + end
    with pytest.raises(PgnError, match=f"record 9[01].*{message}"):
        pairs(save("a.json", content))


def test_a_workbook_is_measured_before_it_is_unpacked(save, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_WORKBOOK_BYTES", 1000)
    with pytest.raises(PgnError, match="limit of 1,000 bytes"):
        pairs(save("a.xlsx", xlsx(Data=PAIRS)))


@pytest.mark.parametrize(("name", "library"), [("table.parquet", "pyarrow"), ("book.xlsx", "openpyxl")])
def test_a_missing_reader_is_named(save, monkeypatch, name, library):
    monkeypatch.setitem(sys.modules, library, None)
    for module in "parquet", "workbook":  # They may have imported their libraries already.
        monkeypatch.delitem(sys.modules, f"pgn_fairseq.data.tables.formats.{module}", raising=False)
    with pytest.raises(PgnError, match=f"pip install {library}"):
        pairs(save(name, SAME_DATA[name]))


def test_a_stand_in_for_a_formulas_value_is_no_text(save):
    def faults(path):
        fields = Field.of(SOURCE, None, ""), Field.of(TARGET, None, "")
        return [(pair.source, pair.fault) for pair in read_pairs([Input(str(path))], Selection(fields))]

    for source, fault in faults(TABLES / "uncomputed.xlsx"):
        assert source == "" and "formula without a value" in fault
    with zipfile.ZipFile(TABLES / "uncomputed.xlsx") as archive:
        parts = {name: archive.read(name).replace(b' fullCalcOnLoad="1"', b"") for name in archive.namelist()}
    assert faults(save("computed.xlsx", zipped(**parts))) == [("0", None)] * 2
    assert faults(save("typed.xlsx", xlsx(Data=[["source", "target"], [0, "=A2"], [0, "a"]])))[1] == (
        "0",
        None,
    )


def test_a_memory_keeps_breaks_placeholders_and_variants():
    expected = [("Main Street London", "eins", "zwei"), ("Hello {0}, you have %d mails", "x")]
    assert pairs(TABLES / "codes.tmx") == pairs(TABLES / "codes.tmx", join_lists=True) == expected
    told = []
    assert pairs(TABLES / "codes.tmx", source="de", log=told.append)[0] == ("eins", "Main Street London")
    assert 'variants in "de", the first is the source' in told[-1]


@pytest.mark.parametrize(
    ("segment", "text"),
    [
        ("One. <ph>&lt;BR></ph> Two", "One. Two"),
        ('One.<ph type="pb"/>Two', "One. Two"),
        ("One.<ut>\\line </ut>Two", "One. Two"),
        ("One.<ept>&lt;/li></ept><bpt>&lt;li></bpt>Two", "One. Two"),
        ('one<ph x="1"/>two<ph>&lt;img src="a"/></ph>.', "one two."),
        ("<bpt>&lt;b></bpt>B<ept>&lt;/b></ept>old", "Bold"),
        ("<hi>A <ph>${name}</ph></hi> <ph>&amp;amp;</ph> <ut>%1$s</ut>", "A ${name} & %1$s"),
        ("Oak<ph>{\\footnote <sub>A tree.</sub>}</ph>.", "Oak."),
    ],
)
def test_codes_in_a_segment(save, segment, text):
    assert list(read_texts(save("a.tmx", tmx(f'<tuv xml:lang="de"><seg>{segment}</seg></tuv>')))) == [text]


def test_the_regions_of_a_named_language_are_its_variants(save):
    texts = {"de": "Farbe", "en-GB": "colour", "en-US": "color"}
    path = save("a.tmx", tmx("".join(f'<tuv xml:lang="{k}"><seg>{v}</seg></tuv>' for k, v in texts.items())))
    assert pairs(path, source="de", target="en") == [("Farbe", "colour", "color")]
    assert pairs(path, source="en-GB", target="en-US") == [("colour", "color")]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("set.de.sgm", (TABLES / "set.de.sgm").read_bytes(), "not read"),
        ("set.sgm.de", (TABLES / "set.de.sgm").read_bytes(), "markup"),
        ("page.html", "<!DOCTYPE html>\n<p>Hallo</p>\n", "markup"),
        ("film.srt", (TABLES / "film.srt").read_bytes(), "not read"),
        ("film.txt", (TABLES / "film.srt").read_bytes(), "time codes"),
        ("film.de", "WEBVTT\n\n00:01.000 --> 00:02.000\nHallo\n", "time codes"),
        ("de.po", '# A comment\nmsgid "Hello"\nmsgstr "Hallo"\n', "gettext"),
    ],
    ids=lambda value: value[:10],
)
def test_markup_and_time_codes_are_not_read_as_sentences(save, name, content, cause):
    path = save(name, content)
    for read in lambda: list(read_texts(path)), lambda: pairs(path, path):
        with pytest.raises(PgnError, match=f"{name}.*{cause}.*one a line"):
            read()


def test_sentences_with_tags_and_times_are_read(save):
    lines = ["<html>Save <b>all</b></html>", "<unk> left", "From 10:30 --> 11:00", "<2de> Hello"]
    assert list(read_texts(save("a.txt", "\n".join(lines)))) == lines


@pytest.mark.parametrize(
    "names", ["dev.src dev.ref0 dev.ref1", "src.txt ref.A.txt ref.B.txt", "a.orig a.simp.0 a.simp.1"]
)
def test_each_further_text_file_is_a_reference(save, names):
    contents = [(TABLES / f"dev.{ending}").read_bytes() for ending in ("src", "ref0", "ref1")]
    found = pairs(*map(save, names.split(), contents))
    assert [len(pair) for pair in found] == [3] * 40
    assert found[0] == (
        "Der Hund schläft im Park.",
        "A dog sleeps in the park.",
        "The dog sleeps in the park.",
    )


@pytest.mark.parametrize(
    "names", ["a.de a.en a.fr", "a.de a.en b.de b.en", "a.ref0 a.ref1 a.src", "1.txt 2.txt 3.txt"]
)
def test_other_text_files_are_references_only_if_the_flags_say_so(save, names):
    with pytest.raises(PgnError, match="cannot be read together"):
        pairs(*(save(name, "x\n") for name in names.split()))


def test_flags_name_the_endings_of_several_text_files(save):
    files = [save(f"a.{ending}", f"{ending}\n") for ending in ("ref0", "ref1", "src", "task")]
    assert pairs(*files, source=["task", "src"], target="ref") == [("task ␟ src", "ref0", "ref1")]
    with pytest.raises(PgnError, match=r"a\.ref0 has 1 and .*a\.ref1 has 2"):
        pairs(files[2], files[0], save("a.ref1", "x\ny\n"))


PARTS = [["id", "Text", "Task", "target"], [1, "a", "x", "t"], [2, "b", None, "t"], [3, " ", None, "t"]]
PART_RECORDS = [dict(zip(PARTS[0], row, strict=True)) for row in PARTS[1:]]
WITH_PARTS = {
    "parts.csv": table(PARTS),
    "parts.xlsx": xlsx(Data=PARTS),
    "parts.json": json.dumps(PART_RECORDS),
    "parts.parquet": parquet(PART_RECORDS),
}


@pytest.mark.parametrize("name", WITH_PARTS)
def test_several_columns_are_one_source_in_the_given_order(save, name):
    path = save(name, WITH_PARTS[name])
    assert pairs(path, source=["task", "2"]) == [("x ␟ a", "t"), ("␟ b", "t"), ("", "t")]
    selection = Selection((Field.of(SOURCE, ["task", "2"], "--source-field"),))
    open_table(Input(str(path)), selection)
    assert selection.source_fields == ("Task", "Text")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"a": "1", "b": "2"}\n{"a": "3"}\n', 'line 2: the record has no field "b"'),
        ("a.csv", "a,b\n1,2\n3\n4,5\n", "line 3 has 1 cell"),
    ],
)
def test_a_row_must_have_each_part_of_its_source(save, name, content, message):
    with pytest.raises(PgnError, match=message):
        list(read_texts(save(name, content), ["a", "b"]))


def test_an_error_in_one_part_spoils_the_source(save):
    fields = Field.of(SOURCE, ["a", "b"], ""), Field.of(TARGET, None, "")
    (pair,) = read_pairs([Input(str(save("a.csv", "a,b,target\nx,#N/A,t\n")))], Selection(fields))
    assert "#N/A" in pair.fault


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.json", json.dumps),
        ("a.parquet", parquet),
        ("a.csv", lambda rows: table([rows[0], rows[0].values()])),
    ],
)
def test_unused_columns_are_named_once_and_ids_are_not(save, name, write):
    extras = {"id": "abc", "doc_id": "abc", "tags": "V;2;PL"}
    path, told = save(name, write([{**extras, "my note": "Be brief", "source": "a", "target": "b"}])), []
    pairs(path, path, log=told.append)
    assert told[2:] == [
        f'{path}: not used: "tags", "my note". '
        "If the model needs one, name each part of the source, "
        "as in --source-field tags --source-field source"
    ]
    pairs(path, source=["tags", "my note", "source"], log=(told := []).append)
    assert len(told) == 1


OBJECTS = [{"intent": "play", "slots": {"artist": "Zoë"}}, {"intent": "book", "slots": {"size": 4}}]


@pytest.mark.parametrize(("name", "write"), [("a.json", json.dumps), ("a.parquet", parquet)])
def test_an_object_in_a_target_is_its_json(save, name, write):
    texts = ['{"intent": "play", "slots": {"artist": "Zoë"}}', '{"intent": "book", "slots": {"size": 4}}']
    path = save(name, write([{"utterance": "a", "target": value} for value in OBJECTS]))
    assert pairs(path) == [("a", text) for text in texts]
    assert list(read_texts(path)) == ["a", "a"]
    assert pairs(path, source="utterance", target="target.intent") == [("a", "play"), ("a", "book")]
    path = save(name, write([{"text": "a", "gold": {"parse": value}} for value in OBJECTS]))
    assert list(read_references(path, "gold.parse")) == [[text] for text in texts]
    assert pairs(save(name, write([{"source": "a", "target": OBJECTS}]))) == [("a", *texts)]


def test_a_null_that_was_written_stays_in_an_object(save):
    assert list(read_references(save("a.jsonl", '{"target": {"a": null}}\n'))) == [['{"a": null}']]
    slots = pyarrow.array([[("a", None), ("b", "c")]], pyarrow.map_(pyarrow.string(), pyarrow.string()))
    pyarrow.parquet.write_table(pyarrow.table({"text": ["t"], "slots": slots}), content := io.BytesIO())
    assert pairs(save("a.parquet", content.getvalue())) == [("t", '{"a": null, "b": "c"}')]
