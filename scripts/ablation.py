"""What copying, coverage and the two additions each buy, on SAMSum and WebNLG.

    python scripts/ablation.py SAMSUM_FOLDER WEBNLG_FOLDER --out runs/ablation [FLAGS for fairseq-train]

Prints a Markdown table with 95% intervals, and draws OUT/ablation.png. Finished runs are not trained again.
"""

import argparse
import shlex
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from measuring import run

import pgn_fairseq
from pgn_fairseq.corpus import read_references, read_texts
from pgn_fairseq.pipeline.model import Model
from pgn_fairseq.scoring.bootstrap import rate, rate_interval
from pgn_fairseq.scoring.ngrams import repeated_ngram_counts
from pgn_fairseq.scoring.report import score

NO_ADDITIONS = "--word-hiding 0 --no-selective-read"
VARIANTS = {
    "no copying": f"--no-copy --no-coverage {NO_ADDITIONS}",
    "copying": f"--no-coverage {NO_ADDITIONS}",
    "+ coverage": NO_ADDITIONS,
    "+ additions": "",
}
MEASURES = ("score", "unknown words produced, %", "repeated trigrams, %")


class TestSet(NamedTuple):
    corpus: str
    file: str
    reference_field: str
    metric: str


TESTS = {
    "SAMSum, ROUGE-1": TestSet("samsum", "test.json.gz", "summary", "rouge1"),
    "WebNLG seen, BLEU": TestSet("webnlg", "test_seen.jsonl.gz", "references", "bleu"),
    "WebNLG unseen, BLEU": TestSet("webnlg", "test_unseen.jsonl.gz", "references", "bleu"),
}
Estimate = tuple[float, float, float]  # A value and its interval.


def unknown_words_produced(model: Model, output: str, reference: str, known: set[str]) -> tuple[int, int]:
    """Of the reference's words outside the vocabulary: those that the output has too, and all."""
    wanted = Counter(word for word in model.tokenizer.encode(reference) if word not in known)
    return (wanted & Counter(model.tokenizer.encode(output))).total(), wanted.total()


def measure(checkpoint: Path, table: Path, test: TestSet) -> list[Estimate]:
    model = pgn_fairseq.load(checkpoint)
    sources, references = list(read_texts(table)), list(read_references(table, test.reference_field))
    outputs, known = model.generate(sources), set(model.spec.vocabulary)
    report = score(outputs, references)
    produced = [
        unknown_words_produced(model, o, r[0], known) for o, r in zip(outputs, references, strict=True)
    ]
    repeated = [repeated_ngram_counts(output) for output in model.generate(sources, no_repeat_ngram_size=0)]
    return [
        (report[test.metric], *report["intervals"][test.metric]),
        *((rate(counts), *rate_interval(counts)) for counts in (produced, repeated)),
    ]


def plot(results: dict[str, dict[str, list[Estimate]]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 5), layout="constrained")
    grid = figure.subplots(len(results), len(MEASURES), sharey=True, sharex="col")
    for row, (test, variants) in zip(grid, results.items(), strict=True):
        row[0].set_ylabel(test.replace(", ", "\n"))
        for index, axes in enumerate(row):
            estimates = [own[index] for own in variants.values()]
            errors = [
                [max(v - low, 0) for v, low, _ in estimates],
                [max(high - v, 0) for v, _, high in estimates],
            ]
            axes.barh(list(variants), [value for value, _, _ in estimates], xerr=errors, color="#2b6cb0")
            axes.spines[["top", "right"]].set_visible(False)
            grid[0, index].set_title(MEASURES[index])
    grid[0, 0].invert_yaxis()
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("samsum", type=Path)
    parser.add_argument("webnlg", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/ablation"))
    parser.add_argument(
        "--jobs", type=int, default=2, help="trainings at a time, one thread each (default: 2)"
    )
    args, flags = parser.parse_known_args()
    args.out.mkdir(parents=True, exist_ok=True)

    trainings = []
    for corpus, suffix in (("samsum", "json.gz"), ("webnlg", "jsonl.gz")):
        train, valid = (
            str(getattr(args, corpus).resolve() / f"{split}.{suffix}") for split in ("train", "valid")
        )
        run(shlex.join(["pgn", "prepare", "--train", train, "--valid", valid, "--out", corpus]), args.out)
        common = (
            f"fairseq-train {corpus} --user-dir pgn_fairseq --arch pgn_gru --max-epoch 2 {shlex.join(flags)}"
        )
        trainings += [f"{common} {own} --save-dir {corpus}-{n}" for n, own in enumerate(VARIANTS.values())]
    with ThreadPoolExecutor(args.jobs) as pool:
        list(pool.map(lambda command: run(command, args.out), trainings))

    print(f"| Test set | Model | {' | '.join(map(str.capitalize, MEASURES))} |\n|---|---|---|---|---|")
    results: dict[str, dict[str, list[Estimate]]] = {name: {} for name in TESTS}
    for name, test in TESTS.items():
        for number, variant in enumerate(VARIANTS):
            checkpoint = args.out / f"{test.corpus}-{number}/checkpoint_best.pt"
            results[name][variant] = own = measure(checkpoint, getattr(args, test.corpus) / test.file, test)
            print(
                f"| {name} | {variant} | {' | '.join('{:.1f} ({:.1f} to {:.1f})'.format(*e) for e in own)} |"
            )
    plot(results, args.out / "ablation.png")


if __name__ == "__main__":
    main()
