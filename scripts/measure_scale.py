"""Time and memory on a corpus of the paper's size, and on a tenth of it. For Linux.

    python scripts/measure_scale.py cnndm/train.csv.gz --out runs/scale

Uses all cores, and needs about 5 GB of disk. Prints one Markdown table.
"""

import argparse
from itertools import islice
from pathlib import Path

from measuring import run

from pgn_fairseq.data.tables.reading import read_texts
from pgn_fairseq.hardware import usable_cores

ARTICLES, LINES, UPDATES = 290_000, 100_000, 200
LINE_WORDS = 20  # Short lines, to try many of them.


def measure(small: Path, out: Path, share: float) -> dict[str, float]:
    out.mkdir(parents=True, exist_ok=True)
    builder = Path(__file__).resolve().with_name("build_large_corpus.py")
    if not (out / "corpus.csv").exists():
        run(f"python '{builder}' '{small}' corpus.csv --articles {round(share * ARTICLES)}", out)
    articles = islice(read_texts(out / "corpus.csv", "article"), round(share * LINES))
    with (out / "lines.txt").open("w", encoding="utf-8") as lines:
        lines.writelines(" ".join(text.split(maxsplit=LINE_WORDS)[:-1]) + "\n" for text in articles)

    cores = usable_cores()
    prepared = run("pgn prepare --train corpus.csv --out data", out, cores)
    flags = f"--max-update {round(share * UPDATES)} --log-interval 1 --disable-validation --vocab-size 10000"
    (out / "checkpoints/checkpoint_last.pt").unlink(missing_ok=True)
    trained = run(f"fairseq-train data --user-dir pgn_fairseq --arch pgn_gru {flags}", out, cores)
    search = "--beam 1 --max-len-b 5"
    decoded = run(f"pgn generate checkpoints/checkpoint_last.pt --input lines.txt {search}", out, cores)
    return {
        "Different words": len((out / "data/dict.src.txt").read_bytes().splitlines()),
        "Preparing, seconds": prepared.lines[-1][0],
        "Preparing, MB": prepared.peak_mb,
        "To the end of the first update, seconds": next(
            at for at, line in trained.lines if "train_inner" in line
        ),
        "Training, MB": trained.peak_mb,
        "Decoding, seconds": decoded.lines[-1][0],
        "Decoding, MB": decoded.peak_mb,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("small", type=Path, help="a table with the columns article and highlights")
    parser.add_argument("--out", type=Path, default=Path("runs/scale"))
    args = parser.parse_args()
    tenth, full = (measure(args.small.resolve(), args.out / str(share), share) for share in (0.1, 1))
    print("| | A tenth | Full size |\n|---|---|---|")
    for name in full:
        print(f"| {name} | {tenth[name]:,.0f} | {full[name]:,.0f} |")


if __name__ == "__main__":
    main()
