"""Time each `pgn` command on a small and a large table, beside the least that its job could take.

    python scripts/benchmark_commands.py --rows 1000 100000 [--only prepare tables]

The rows are the demo's office notes. Times are by the wall clock and on all cores, so run it on a quiet
machine. Tables are timed without a model, since decoding would hide what they cost.
"""

import argparse
import csv
import json
import sys
import tempfile
import time
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from subprocess import PIPE, Popen
from urllib.request import Request, urlopen
from xml.parsers import expat

import pandas
import pyarrow.parquet
import sacrebleu
from measuring import run

import pgn_fairseq
from pgn_fairseq.apps.training.run_folder import RunFolder
from pgn_fairseq.apps.training.training_log import epochs_of
from pgn_fairseq.data.tables.reading import open_table, read_texts
from pgn_fairseq.data.tables.selection import SOURCE, Field, Selection
from pgn_fairseq.data.tables.streams import Input
from pgn_fairseq.data.tables.writing import write_table
from pgn_fairseq.hardware import usable_cores

sys.path.append(str(Path(__file__).resolve().parents[1] / "examples"))
from demo_corpus import make_pairs

UPDATES, TEXTS_PER_REQUEST, CLIENTS = 300, 64, 4
JOBS = ("prepare", "tables", "score", "train", "tune", "generate", "serve")

Row = tuple[str, float, str, float]  # A command and its seconds, then the least job and its seconds.


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def copy_csv(path: Path, output: Path) -> None:
    with path.open(newline="", encoding="utf-8") as old, output.open("w", encoding="utf-8") as new:
        csv.writer(new).writerows(csv.reader(old))


def copy_json_lines(path: Path, output: Path) -> None:
    with path.open(encoding="utf-8") as old, output.open("w", encoding="utf-8") as new:
        new.writelines(json.dumps(json.loads(line)) + "\n" for line in old)


def copy_parquet(path: Path, output: Path) -> None:
    rows = pyarrow.parquet.read_table(path).to_pylist()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), output)


def copy_workbook(path: Path, output: Path) -> None:
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            expat.ParserCreate().Parse(content := old.read(name), True)
            new.writestr(name, content)


COPIERS = {"csv": copy_csv, "jsonl": copy_json_lines, "parquet": copy_parquet, "xlsx": copy_workbook}


def add_columns(path: Path, output: Path) -> None:
    """What `pgn generate` does with a table, with each text's start in place of a model's output."""
    table = open_table(Input(str(path)), Selection((Field.of(SOURCE, None, ""),), whole_rows=True))
    values = ((row.text[:40], 0.5, ["truncated"]) for row in table.rows())
    write_table(output, output.name, table, {"output": str, "confidence": float, "warnings": list}, values)


class Benchmark:
    """Each method of `JOBS` yields rows of the table. The last three need the model that `train` leaves."""

    def __init__(self, folder: Path, rows: int) -> None:
        self._folder = folder
        self._frame = pandas.DataFrame(make_pairs(rows, 0), columns=["source", "target"])
        self._frame.to_csv(folder / "pairs.csv", index=False)
        self._sources = self._frame["source"].tolist()

    def _command(self, arguments: str) -> float:
        return seconds(partial(run, f"pgn {arguments}", self._folder, usable_cores()))

    def _decoding(self, texts: list[str]) -> float:
        return seconds(partial(pgn_fairseq.load(self._folder / "run/model").generate, texts))

    def prepare(self) -> Iterator[Row]:
        def count_words() -> None:
            with (self._folder / "pairs.csv").open(newline="", encoding="utf-8") as file:
                Counter(word for row in csv.reader(file) for cell in row for word in cell.split())

        ours = self._command("prepare --train pairs.csv --out data")
        yield "`pgn prepare`", ours, "Counting its words", seconds(count_words)

    def tables(self) -> Iterator[Row]:
        self._frame.to_json(self._folder / "pairs.jsonl", orient="records", lines=True)
        self._frame.to_parquet(self._folder / "pairs.parquet")
        self._frame.to_excel(self._folder / "pairs.xlsx", index=False)
        for suffix, copy in COPIERS.items():
            files = self._folder / f"pairs.{suffix}", self._folder / f"done.{suffix}"
            ours, least = seconds(partial(add_columns, *files)), seconds(partial(copy, *files))
            yield f"Adding columns to a .{suffix}", ours, "Parsing and copying it", least

    def score(self) -> Iterator[Row]:
        outputs = [source.partition(". ")[0] for source in self._sources]
        (self._folder / "outputs.txt").write_text("\n".join(outputs) + "\n", encoding="utf-8")
        ours = self._command("score outputs.txt --reference pairs.csv --source pairs.csv")
        references = [self._frame["target"].tolist()]
        scorers = sacrebleu.corpus_bleu, sacrebleu.corpus_chrf
        least = sum(seconds(partial(scorer, outputs, references)) for scorer in scorers)
        yield "`pgn score --source`", ours, "sacrebleu's BLEU and chrF", least

    def train(self) -> Iterator[Row]:
        ours = self._command(f"train pairs.csv --out run --pretrained-encoder none -- --max-update {UPDATES}")
        updates = sum(epoch.seconds for epoch in epochs_of(RunFolder(self._folder / "run")))
        yield f"`pgn train`, {UPDATES} updates", ours, "The updates", updates

    def tune(self) -> Iterator[Row]:
        ours = self._command("tune run/checkpoints/checkpoint_best.pt run/data --output tuned.pt")
        texts = list(read_texts(self._folder / "run/data/valid.source.txt"))[:1000]
        yield "`pgn tune`", ours, "Decoding its texts once", self._decoding(texts)

    def generate(self) -> Iterator[Row]:
        ours = self._command("generate run/model --input pairs.csv --output done.csv")
        yield "`pgn generate`", ours, "`model.generate`", self._decoding(self._sources)

    def serve(self) -> Iterator[Row]:
        command = [sys.executable, "-m", "pgn_fairseq", "serve", "run/model", "--port", "0"]
        with Popen(command, cwd=self._folder, stdout=PIPE, encoding="utf-8") as server:
            assert server.stdout
            address = server.stdout.readline().split()[2]

            def post(first: int) -> None:
                body = json.dumps({"texts": self._sources[first : first + TEXTS_PER_REQUEST]}).encode()
                urlopen(Request(f"{address}generate", body, {"Content-Type": "application/json"})).read()

            try:
                with ThreadPoolExecutor(CLIENTS) as clients:
                    firsts = range(0, len(self._sources), TEXTS_PER_REQUEST)
                    ours = seconds(lambda: list(clients.map(post, firsts)))
            finally:
                server.terminate()
        yield "`pgn serve`", ours, "`model.generate`", self._decoding(self._sources)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 100_000])
    parser.add_argument("--only", nargs="+", choices=JOBS, default=JOBS)
    args = parser.parse_args()
    print("| Rows | Job | Seconds | The least it could take | Seconds |\n|---|---|---|---|---|")
    for rows in args.rows:
        with tempfile.TemporaryDirectory() as folder:
            benchmark = Benchmark(Path(folder), rows)
            for job in args.only:
                for name, ours, least_job, least in getattr(benchmark, job)():
                    print(f"| {rows:,} | {name} | {ours:.2f} | {least_job} | {least:.2f} |", flush=True)


if __name__ == "__main__":
    main()
