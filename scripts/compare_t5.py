"""Fine-tune T5 for as long as a recipe's model trained, and compare scores, decoding speed and size.

    python scripts/compare_t5.py samsum SAMSUM_FOLDER runs/samsum/model/checkpoint_best.pt --cpu-minutes 7

Ours is a checkpoint or an exported folder. Both decode on one thread with beam 4, T5 in CTranslate2's int8.
T5's outputs in --out are used again if they are there.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from measuring import disk_mb

import pgn_fairseq
from pgn_fairseq.data.tables.reading import read_references, read_texts
from pgn_fairseq.scoring.report import score


class Corpus(NamedTuple):
    suffix: str
    tests: tuple[str, ...]
    references: str
    metrics: tuple[str, ...]
    t5_flags: tuple[str, ...]


CORPORA = {
    "samsum": Corpus(
        "json.gz", ("test",), "summary", ("rouge1", "rouge2", "rougeL"),
        ("--source-field", "dialogue", "--target-field", "summary", "--prefix", "summarize: "),
    ),
    "webnlg": Corpus("jsonl.gz", ("test_seen", "test_unseen"), "references", ("bleu",), ()),
}  # fmt: skip


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", choices=CORPORA)
    parser.add_argument("folder", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--cpu-minutes", required=True, help="that our model trained for")
    parser.add_argument("--out", type=Path, default=Path("runs/t5"))
    args = parser.parse_args()
    corpus, out = CORPORA[args.corpus], args.out / f"{args.corpus}-{args.cpu_minutes}-int8"
    train, *tests = (args.folder / f"{name}.{corpus.suffix}" for name in ("train", *corpus.tests))
    if not (out / "t5.json").exists():
        peer = [sys.executable, str(Path(__file__).with_name("t5_peer.py"))]
        peer += ["--train", str(train), "--test", *map(str, tests)]
        subprocess.run([*peer, "--out", out, "--cpu-minutes", args.cpu_minutes, *corpus.t5_flags], check=True)
    t5 = json.loads((out / "t5.json").read_text(encoding="utf-8"))

    os.environ["OMP_NUM_THREADS"] = "1"
    model = pgn_fairseq.load(args.model)
    model.generate(["The first call loads the kernels."])
    print(f"| Test set | Model | {' / '.join(corpus.metrics)} | Texts a CPU-second | MB on disk |")
    print("|---|---|---|---|---|")
    for name, table in zip(corpus.tests, tests, strict=True):
        sources, references = list(read_texts(table)), list(read_references(table, corpus.references))
        start = time.process_time()
        ours = model.generate(sources, beam=4)
        rows = [
            ("pgn_gru", ours, len(ours) / (time.process_time() - start), disk_mb(args.model)),
            (
                "t5-small",
                list(read_texts(out / f"{name}.txt")),
                t5["tests"][name]["texts_per_cpu_second"],
                t5["int8_mb"],
            ),
        ]
        for label, outputs, speed, size in rows:
            report = score(outputs, references)
            scores = " / ".join(f"{report[metric]:.1f}" for metric in corpus.metrics)
            print(f"| {args.corpus} {name} | {label} | {scores} | {speed:.1f} | {size:.1f} |")


if __name__ == "__main__":
    main()
