import errno
import gzip
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from places import CORPORA, FIXTURES, ROOT

from pgn_fairseq.apps.cli import main
from pgn_fairseq.data.corpus.folder import PreparedFolder
from pgn_fairseq.data.preparing import folder_writer
from pgn_fairseq.data.preparing import prepare as steps
from pgn_fairseq.data.tables.reading import read_texts
from pgn_fairseq.limits import MAX_SOURCE_TOKENS
from pgn_fairseq.text.tokenizers import tokenizer_from_settings

TABLES = FIXTURES / "tables"
PAIRS = [(f"Guest{n} saw <s> the mill, then the sea.", f"Guest{n} saw it.") for n in range(40)]


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def parallel(name, pairs):
    paths = [Path(f"{name}.src"), Path(f"{name}.tgt")]
    for side, path in enumerate(paths):
        path.write_text("".join(pair[side] + "\n" for pair in pairs), encoding="utf-8")
    return " ".join(map(str, paths))


def prepare(arguments):
    return main(["prepare", *arguments.split()])


def stored(path, name):
    folder = PreparedFolder(path)
    decode = tokenizer_from_settings(folder.tokenizer_settings).decode
    sides = [
        [decode([folder.words[id_] for id_ in side[index][:-1]]) for index in range(len(side))]
        for side in folder.split(name)
    ]
    return list(zip(*sides, strict=True))


def contents(path):
    return {file.name: file.read_bytes() for file in Path(path).iterdir()}


@pytest.mark.parametrize("tokenizer", ["word", "space", "sentencepiece"])
def test_nothing_is_lost_on_disk(tokenizer):
    test = [("Zsófia O'Keeffe-Ruiz 3.5km <unk>", "नमस्ते 𠮷 👩‍🔬"), ("", "</s> <pad>"), ("", ""), ("last", "")]
    flags = f"--train {parallel('a', PAIRS)} --valid {parallel('b', PAIRS[:2])} --test {parallel('c', test)}"
    assert prepare(f"{flags} --tokenizer {tokenizer} --out data") == 0
    assert stored("data", "train") == PAIRS
    assert stored("data", "test") == test
    assert (
        list(zip(read_texts("data/test.source.txt"), read_texts("data/test.target.txt"), strict=True)) == test
    )
    assert PreparedFolder("data").tokenizer_settings["name"] == tokenizer


def test_counts_and_report_worked_by_hand(capsys):
    train = [("a a b", "a c"), ("", "x"), ("a d", "b"), ("y", " "), ("z", "")]
    valid = [("A  A b", "a"), ("a new", "new c a")]
    assert prepare(f"--train {parallel('t', train)} --valid {parallel('v', valid)} --out data") == 0
    folder = PreparedFolder("data")
    assert folder.words[4:] == ["a", "b", "c", "d", "A", "new"]
    assert folder.counts[4:].tolist() == [4, 2, 1, 1, 0, 0]
    assert folder.pair_counts().tolist() == [0, 0, 0, 0, 2, 2, 1, 1, 0, 0]
    assert not folder.has_split("test")
    report = " ".join(capsys.readouterr().out.split())
    for fact in [
        "train 2 3 / 3 / 3 2 / 2 / 2",
        "Skipped 1 training pair(s) with an empty source; the first is t.src, line 2.",
        "Skipped 2 training pair(s) with an empty target; the first is t.src, line 4.",
        "only copying can produce 25.0% of the target tokens; 25.0% are out of reach",
        "overlap of sources: 1 in train",
        "Next: fairseq-train data --user-dir pgn_fairseq --arch pgn_gru",
    ]:
        assert fact in report


def test_lowercase():
    prepare(
        f"--train {parallel('a', PAIRS)} --valid {parallel('b', [('Zoë', 'ZOË')])} --lowercase --out data"
    )
    assert stored("data", "valid") == [("zoë", "zoë")]


def test_sentencepiece_size():
    train = parallel("a", PAIRS)
    for size in (30, 60):
        flags = f"--tokenizer sentencepiece --sentencepiece-size {size} --literals none"
        assert prepare(f"--train {train} {flags} --out {size}") == 0
    few, many = (PreparedFolder(name).split("train").source.sizes.sum() for name in ("30", "60"))
    assert many < few  # More pieces are longer ones.


def test_splitting_keeps_equal_sources_together_in_any_order():
    pairs = PAIRS + [(source.upper(), "Again.") for source, _ in PAIRS]
    prepare(f"--train {parallel('a', pairs)} --out data")
    prepare(f"--train {parallel('b', pairs[::-1])} --out reversed")
    splits = {name: stored("data", name) for name in ("train", "valid", "test")}
    assert [len(split) for split in splits.values()] == [72, 4, 4]
    assert [len({source.lower() for source, _ in split}) for split in splits.values()] == [36, 2, 2]
    assert sorted(pair for split in splits.values() for pair in split) == sorted(pairs)
    assert stored("reversed", "test") == splits["test"][::-1]


def test_a_given_test_set_leaves_only_validation_to_split_off():
    prepare(f"--train {parallel('a', PAIRS)} --test {parallel('b', [('x', 'y')])} --out data")
    assert [len(stored("data", name)) for name in ("train", "valid", "test")] == [38, 2, 1]


def test_a_folder_supplies_its_splits():
    Path("corpus").mkdir()
    for name, pairs in [("train", PAIRS), ("dev", PAIRS[:3]), ("test", PAIRS[:1])]:
        parallel(f"corpus/{name}", pairs)
    assert prepare("--train corpus --out data") == 0
    assert [stored("data", name) for name in ("train", "valid", "test")] == [PAIRS, PAIRS[:3], PAIRS[:1]]
    assert prepare("--train corpus --source-field tgt --target-field src --out data") == 0
    assert stored("data", "test") == [PAIRS[0][::-1]]


@pytest.mark.parametrize(
    "names",
    [
        "Pets-TrainingSet Pets-ValidationSet Pets-TestSet", "trainset devset testset",
        "pets_train pets_val pets_test",
        "petstrain petsvalid petstest", "speed_test_train speed_test_eval speed_test_test",
        "TrainData dev.v2 2020-TEST",
    ],
)  # fmt: skip
def test_the_splits_of_a_folder_are_known_by_their_names(names, capsys):
    Path("corpus").mkdir()
    for old, new in zip(("Training", "Validation", "Test"), names.split(), strict=True):
        shutil.copy(TABLES / f"split-names/Pets-{old}Set.csv", f"corpus/{new}.csv")
    Path("corpus/latest_contests.csv").touch()
    assert prepare("--train corpus --out data") == 0
    assert [len(stored("data", name)) for name in ("train", "valid", "test")] == [40, 10, 10]
    assert "tell no split: latest_contests.csv" in capsys.readouterr().out


def test_each_alternative_is_a_training_pair_and_validation_keeps_all(capsys):
    listed = TABLES / "listed-references.jsonl"
    assert prepare(f"--train {listed} --valid {listed} --out data") == 0
    source = "Van 0 took salt to the north depot.\nIt was on time."
    targets = ["Salt goes north in van 0.", "A van carried goods north.", "The north depot got a load."]
    assert stored("data", "train")[:3] == [(source, target) for target in targets]
    assert PreparedFolder("data").examples("valid")[0] == (source, targets)
    assert "valid: kept 24 references of 8 sources" in capsys.readouterr().out
    assert prepare(f"--train {listed} --out split") == 0
    assert [len(references) for _, references in PreparedFolder("split").examples("test")] == [3]


def test_the_rows_of_one_source_are_its_references():
    rows = TABLES / "row-references.csv"
    assert prepare(f"--train {rows} --valid {rows} --out data") == 0
    assert [len(references) for _, references in PreparedFolder("data").examples("valid")] == [2, 3] * 3


@pytest.mark.parametrize("flags", ["", "--target-field summary"])
def test_one_summary_in_training_and_three_in_the_test(flags):
    Path("a.csv").write_text("summary,source\n" + "".join(f"b{n},a{n}\n" for n in range(9)))
    assert prepare(f"--train a.csv --test {TABLES}/numbered-references.jsonl {flags} --out data") == 0
    assert [len(references) for _, references in PreparedFolder("data").examples("test")] == [3] * 8


def test_cells_without_a_value_are_skipped_and_placed(capsys):
    assert prepare(f"--train {TABLES}/error-cells.xlsx --valid {parallel('b', PAIRS[:1])} --out data") == 0
    assert len(stored("data", "train")) == 6
    report = capsys.readouterr().out
    assert re.search("error #N/A; the first is .*row 8", report)
    assert re.search("formula without a value.*row 9", report)


def test_numbered_reference_files_are_kept_line_for_line():
    Path("corpus").mkdir()
    parallel("corpus/train", PAIRS)
    files = [shutil.copy(TABLES / f"dev.{ending}", "corpus") for ending in ("src", "ref0", "ref1")]
    for flags in "--train corpus", f"--train {parallel('a', PAIRS)} --valid {' '.join(files)}":
        assert prepare(f"{flags} --out data") == 0
        assert [len(references) for _, references in PreparedFolder("data").examples("valid")] == [2] * 40


def test_an_unused_text_column_is_named_once(capsys):
    assert prepare(f"--train {TABLES}/task-column.csv --valid {TABLES}/task-column.csv --out data") == 0
    assert capsys.readouterr().out.count("--source-field prefix --source-field input_text") == 1


def test_fields_name_the_endings_of_two_text_files():
    files = parallel("a", PAIRS)
    assert prepare(f"--train {files} --valid {files} --source-field tgt --out data") == 0
    assert stored("data", "valid")[0] == PAIRS[0][::-1]


def test_several_workers_write_the_same_folder(monkeypatch):
    monkeypatch.setattr(steps, "BATCH_CHARACTERS", 300)
    flags = f"--train {parallel('a', PAIRS)} --valid {parallel('b', PAIRS[:1])}"
    assert prepare(f"{flags} --workers 1 --out one") == prepare(f"{flags} --workers 2 --out two") == 0
    assert contents("one") == contents("two")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--train a.src missing.tgt", "missing.tgt: No such file"),
        ("--train empty.src empty.tgt", "no pairs for train in empty.src"),
        ("--train a.src a.tgt --valid empty.csv", "no pairs for valid in empty.csv"),
        ("--train a.src two.tgt", "a.src has 40 lines and two.tgt has 2"),
        ("--train two.src two.tgt", "too few to split off"),
        ("--train a.src a.tgt a.src", "cannot be read together"),
        ("--train a.src a.tgt --source-field article", "have no fields"),
        (
            "--train wide.src wide.tgt --valid a.src a.tgt",
            "wide.src, line 1: 99,990 source tokens times 40,000",
        ),
        ("--train - -", "one file only"),
        ("--train a.src a.tgt --encoding klingon", '--encoding "klingon" is unknown'),
        ("--train a.src a.tgt --workers 0", "--workers"),
        ("--train a.src a.tgt --sentencepiece-size 99", "needs --tokenizer sentencepiece"),
        ("--train a.src a.tgt --valid long.src long.tgt", "long.src, line 2: the source has 100,001 tokens"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(capsys, arguments, message):
    parallel("a", PAIRS), parallel("two", PAIRS[:2]), parallel("empty", []), Path("empty.csv").touch()
    parallel("long", [("a", "b"), ("a " * (MAX_SOURCE_TOKENS + 1), "b")])
    parallel("wide", [("a " * 99_990, "b " * 40_000)])
    before = set(os.listdir())
    assert prepare(f"{arguments} --out data") == 1
    assert message in capsys.readouterr().err
    assert set(os.listdir()) == before


def test_an_earlier_folder_is_replaced_whole():
    Path("data").mkdir()
    assert prepare(f"--train {parallel('a', PAIRS)} --out data") == 0
    assert prepare(f"--train {parallel('a', PAIRS)} --valid {parallel('b', PAIRS[:1])} --out data") == 0
    assert not list(Path("data").glob("test.*"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--train a.src a.tgt --out a.src", "is a file"),
        ("--train a.src a.tgt --out .", "cannot be replaced"),
        ("--train a.src a.tgt --out mine", "did not write (dict.src.txt)"),
        ("--train a.src a.tgt --out trained", "did not write (checkpoint_best.pt)"),
        ("--train data/test.source.txt data/test.target.txt --out data", "holds the input"),
    ],
)
def test_other_files_are_never_overwritten(capsys, arguments, message):
    prepare(f"--train {parallel('a', PAIRS)} --out data")
    shutil.copytree("data", "trained")
    Path("trained/checkpoint_best.pt").write_text("weights")
    Path("mine").mkdir()
    Path("mine/dict.src.txt").write_text("mine 1")
    before = {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()}
    assert prepare(arguments) == 1
    assert message in capsys.readouterr().err
    assert {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()} == before


def test_a_full_disk_leaves_the_earlier_folder(monkeypatch, capsys):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    prepare(f"--train {parallel('a', PAIRS)} --out data")
    before = contents("data")
    monkeypatch.setattr(folder_writer, "write_dictionary", fail)
    assert prepare("--train a.src a.tgt --lowercase --out data") == 1
    assert "data: No space left" in capsys.readouterr().err
    assert contents("data") == before
    assert sorted(os.listdir()) == ["a.src", "a.tgt", "data"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_leaves_no_folder_and_the_next_clears_up(stop):
    parallel("a", PAIRS)
    command = [sys.executable, "-m", "pgn_fairseq", "prepare", "--train", "-", "a.tgt", "--out", "data"]
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # Background jobs ignore it.
    ) as process:
        while not list(Path().glob(".data.*/*/train")):
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(stop)
        assert process.wait() in (130, -signal.SIGKILL)
        assert b"Traceback" not in process.stderr.read()
    assert not Path("data").exists()
    assert prepare("--train a.src a.tgt --out data") == 0
    assert sorted(os.listdir()) == ["a.src", "a.tgt", "data"]


def test_the_script_runs_from_any_folder():
    if not (ROOT / ".venv").exists() and not shutil.which("pgn"):
        pytest.skip("the script needs .venv or pgn on the PATH")
    files = parallel("a", PAIRS).split()
    subprocess.run([ROOT / "scripts/prepare_data.sh", "--train", *files, "--out", "my data"], check=True)
    assert len(stored("my data", "train")) == 36


@pytest.mark.skipif(not CORPORA.is_dir(), reason="the real corpora are not in ../shared/data")
class TestRealCorpora:
    @pytest.mark.parametrize(
        ("files", "count"),
        [
            ("samsum/test.json.gz", 819),
            ("webnlg/test_seen.jsonl.gz", 486),
            ("multi30k/test.de.gz multi30k/test.en.gz", 1000),
            ("csl/test.tsv.gz", 550),
            ("cnndm_10k/test.csv.gz", 500),
            ("formats/stories", 4),
        ],
    )
    def test_every_source_reads_as_it_was_typed(self, files, count):
        paths = [str(CORPORA / name) for name in files.split()]
        assert main(["prepare", "--train", *paths, "--valid", *paths, "--out", "data"]) == 0
        lines = ([line.strip() for line in text.split("\n")] for text in read_texts(paths[0]))
        typed = [re.sub(" +", " ", "\n".join(of_text)) for of_text in lines]
        assert [source for source, _ in stored("data", "valid")] == typed
        assert len(typed) == count

    @pytest.mark.parametrize(
        ("name", "field"), [("scitldr/test.jsonl.gz", "target"), ("webnlg/test_seen.jsonl.gz", "references")]
    )
    def test_all_references_are_kept(self, name, field):
        assert prepare(f"--train {parallel('a', PAIRS)} --test {CORPORA / name} --out data") == 0
        with gzip.open(CORPORA / name) as file:
            typed = [{text.strip() for text in json.loads(line)[field]} for line in file]
        assert [set(references) for _, references in PreparedFolder("data").examples("test")] == typed

    def test_chunks_go_to_their_splits(self):
        assert main(["prepare", "--train", str(CORPORA / "formats/chunked"), "--out", "data"]) == 0
        assert [len(stored("data", name)) for name in ("train", "valid")] == [4, 2]
        assert all("\n" in target and "<s>" not in target for _, target in stored("data", "train"))
