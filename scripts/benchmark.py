"""Time pgn_gru_paper beside fairseq's lstm, through the real commands and on the same texts.

    python scripts/benchmark.py cnndm/train.csv.gz --out runs/benchmark

The table needs the columns article and highlights, and enough text for 50,000 words. Prints medians, and
writes them to OUT/benchmark.json with a plot. Run it on a quiet machine with at least two cores.
"""

import argparse
import json
import re
import shlex
import time
from collections.abc import Callable
from functools import partial
from itertools import chain, cycle, islice
from pathlib import Path
from statistics import fmean, median
from typing import Any

import torch
from measuring import run

from pgn_fairseq.data.tables.reading import read_texts
from pgn_fairseq.model.kernels.products import has_bf16, onednn_product

BATCH, SOURCE, TARGET, VOCABULARY, EMBED, HIDDEN = 16, 400, 100, 50_000, 128, 256
UNTIMED = 3  # Updates that load kernels and fill buffers.
OURS = "--user-dir pgn_fairseq --arch pgn_gru_paper --coverage-start-update 0"
SMALL = "--user-dir pgn_fairseq --arch pgn_gru --coverage-start-update 0"
NO_ADDITIONS = "--word-hiding 0 --no-selective-read --no-word-memory --no-case-copy"
LSTM = (
    "--arch lstm --encoder-embed-dim 128 --decoder-embed-dim 128 --encoder-hidden-size 256 "
    "--encoder-bidirectional --decoder-hidden-size 256 --decoder-out-embed-dim 256 --dropout 0 "
    "--optimizer adagrad --lr 0.15 --clip-norm 2 --num-workers 0"
)
BATCHING = f"--batch-size {BATCH} --required-batch-size-multiple 1 --max-tokens 100000 --cpu"

_EXPORTED = """import time, pgn_fairseq
model, texts = pgn_fairseq.load("exported"), open("test.src", encoding="utf-8").readlines()
start = time.perf_counter()
model.generate(texts, beam=4, min_len=60, max_len_b=60, no_repeat_ngram_size=0, shortlist=2000)
print(len(texts) / (time.perf_counter() - start))
"""

Figures = dict[str, float]


def write_data(table: Path, out: Path, updates: int, decoded: int) -> float:
    """One dictionary of the whole table, and splits of exactly one run. Returns the mean target length."""
    articles = [text.split()[:SOURCE] for text in read_texts(table, "article")]
    targets = [text.split()[:TARGET] for text in read_texts(table, "highlights")]
    full = [index for index, words in enumerate(articles) if len(words) == SOURCE][: BATCH * updates]
    stream = cycle(chain.from_iterable(articles))
    splits = {
        "all": (articles, targets),
        "train": ([articles[i] for i in full], [targets[i] for i in full]),
        "test": ([articles[i] for i in full[:decoded]], [targets[i] for i in full[:decoded]]),
        "valid": ([list(islice(stream, 10 * SOURCE)) for _ in full], [targets[i] for i in full]),
    }
    for name, sides in splits.items():
        for side, texts in zip(("src", "tgt"), sides, strict=True):
            (out / f"{name}.{side}").write_text("".join(" ".join(t) + "\n" for t in texts), encoding="utf-8")
    for old in out.glob("*/dict.*.txt"):
        old.unlink()
    preprocess = "fairseq-preprocess -s src -t tgt --joined-dictionary --padding-factor 1"
    size = f"--nwordssrc {VOCABULARY} --nwordstgt {VOCABULARY}"
    run(f"{preprocess} --trainpref all --dict-only {size} --destdir words", out)
    prefixes = "--trainpref train --validpref valid --testpref test"
    run(f"{preprocess} {prefixes} --srcdict words/dict.src.txt --destdir data", out)
    return fmean(len(targets[i]) + 1 for i in full)


def train(out: Path, flags: str, updates: int, threads: int = 1) -> Figures:
    """Each run is one epoch, so all see the same pairs. Start-up and saving are not timed."""
    common = f"{BATCHING} --max-update {updates} --disable-validation --log-format json --log-interval 1"
    saving = "--no-epoch-checkpoints --no-save-optimizer-state"
    finished = run(f"fairseq-train data {flags} {common} {saving}", out, threads)
    steps = [
        (at, json.loads(line[line.index("{") :])) for at, line in finished.lines if "train_inner" in line
    ]
    tokens = sum(float(step["wpb"]) for _, step in steps[UNTIMED:])
    seconds = steps[-1][0] - steps[UNTIMED - 1][0]
    return {"tokens_per_second": tokens / seconds, "peak_mb": finished.peak_mb}


def decode(out: Path, flags: str) -> Figures:
    search = "--beam 4 --min-len 60 --max-len-b 60"
    finished = run(f"fairseq-generate data --user-dir pgn_fairseq {flags} {BATCHING} {search}", out)
    rate = re.search(r"\(([\d.]+) sentences/s", finished.text)
    assert rate, finished.text
    return {"articles_per_second": float(rate[1]), "peak_mb": finished.peak_mb}


def decode_exported(out: Path) -> Figures:
    """With a shortlist, and from text to text, where fairseq's timer leaves out reading and printing."""
    finished = run(shlex.join(["python", "-c", _EXPORTED]), out)
    return {"articles_per_second": float(finished.text.split()[-1]), "peak_mb": finished.peak_mb}


def matrix_rate(threads: int) -> Figures:
    """The best that the machine does on a large fp32 product, on any of torch's back ends."""
    torch.set_num_threads(threads)
    a, b = torch.randn(2, 1536, 1536)
    fastest = torch.inf
    products: list[Any] = [torch.mm, onednn_product] if torch.backends.mkldnn.is_available() else [torch.mm]
    for product in products * 5:
        start = time.perf_counter()
        product(a, b)
        fastest = min(fastest, time.perf_counter() - start)
    return {"gflops": 2 * 1536**3 / fastest / 1e9}


def flops_per_token(target_length: float) -> float:
    """Of the matrix products: 2 for each multiply-add, and 3 passes (forward and two gradients)."""
    width = 2 * HIDDEN
    source_token = 2 * 3 * HIDDEN * (EMBED + HIDDEN) + width * width
    target_token = (
        3 * width * (EMBED + width) + width * width + SOURCE * width + (2 * width + VOCABULARY) * 256
    )
    return 6 * (target_token + source_token * (SOURCE + 1) / target_length)


def trials(out: Path, updates: int) -> dict[str, Callable[[], Figures]]:
    def timed(flags: str, threads: int = 1, count: int = updates) -> Callable[[], Figures]:
        return partial(train, out, f"{flags} --no-save", count, threads)

    paper = f"{OURS} --min-pairs 0"  # The dictionary's words, whether or not these few pairs hold them.
    small = f"{SMALL} --min-pairs 0 --vocab-size 10000"
    ours = "--path ours/checkpoint_last.pt --coverage-penalty 0"
    return {
        "matrix product": partial(matrix_rate, 1),
        "matrix product, 2 threads": partial(matrix_rate, 2),
        "train lstm": timed(LSTM),
        "train": timed(paper),
        "train, 2 threads": timed(paper, threads=2),
        **({"train, bf16": timed(f"{paper} --precision bf16")} if has_bf16() else {}),
        "train, 4000 tokens": timed(f"{paper} --train-subset valid --truncate-source-at 0", 1, UNTIMED + 1),
        "train pgn_gru": timed(small),
        "train pgn_gru, no additions": timed(f"{small} {NO_ADDITIONS}"),
        "decode lstm": partial(decode, out, "--task translation --path lstm/checkpoint_last.pt"),
        "decode": partial(decode, out, f"{ours} --no-repeat-ngram-size 0"),
        "decode exported": partial(decode_exported, out),
        "decode, blocking": partial(decode, out, f"{ours} --no-repeat-ngram-size 3"),
        "decode, 4000 tokens": partial(
            decode, out, f"{ours} --no-repeat-ngram-size 0 --gen-subset valid --truncate-source-at 0 "
            f"--num-shards {updates}",
        ),
    }  # fmt: skip


def ratios(runs: dict[str, Figures], target_length: float) -> Figures:
    def over(a: str, b: str, figure: str) -> float:
        return runs[a][figure] / runs[b][figure]

    tokens, articles = "tokens_per_second", "articles_per_second"
    limit = runs["matrix product"]["gflops"] * 1e9 / flops_per_token(target_length)
    return {
        "training speed against lstm": over("train", "train lstm", tokens),
        "decoding speed against lstm": over("decode", "decode lstm", articles),
        "exported decoding speed against lstm": over("decode exported", "decode lstm", articles),
        "training memory against lstm": over("train", "train lstm", "peak_mb"),
        "two threads against one": over("train, 2 threads", "train", tokens),
        "time with blocking against without": over("decode", "decode, blocking", articles),
        "share of the matrix-product limit": runs["train"][tokens] / limit,
        "training time at 4000 tokens against 400": over("train", "train, 4000 tokens", tokens),
        "decoding time at 4000 tokens against 400": over("decode", "decode, 4000 tokens", articles),
        "time with the additions against without": over(
            "train pgn_gru, no additions", "train pgn_gru", tokens
        ),
    }


def plot(medians: dict[str, Figures], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 1.9), layout="constrained")
    panels = [
        ("train", "tokens_per_second", "Training, target tokens a second", "{:,.0f}"),
        ("decode", "articles_per_second", "Decoding, articles a second", "{:.1f}"),
        ("train", "peak_mb", "Peak training memory, MB", "{:,.0f}"),
    ]
    for axes, (job, name, title, form) in zip(figure.subplots(1, 3, sharey=True), panels, strict=True):
        values = [medians[f"{job} lstm"][name], medians[job][name]]
        bars = axes.barh(["fairseq lstm", "pgn_gru_paper"], values, color=["#999999", "#2b6cb0"])
        axes.bar_label(bars, fmt=form, padding=3)
        axes.set(title=title, xlim=(0, 1.25 * max(values)), xticks=[])
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/benchmark"))
    parser.add_argument("--runs", type=int, default=3, help="default: 3")
    parser.add_argument("--updates", type=int, default=8, help=f"in a run, the first {UNTIMED} untimed")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    target_length = write_data(args.table, args.out, args.updates, decoded=3 * BATCH)
    train(args.out, f"{OURS} --min-pairs 0 --save-dir ours --reset-optimizer --reset-dataloader", UNTIMED + 1)
    train(args.out, f"{LSTM} --save-dir lstm --reset-optimizer --reset-dataloader", UNTIMED + 1)
    run("pgn export ours/checkpoint_last.pt --output exported", args.out)

    # All trials take turns, so that a slow minute of the machine falls on both sides of a ratio.
    rounds = [
        {name: trial() for name, trial in trials(args.out, args.updates).items()} for _ in range(args.runs)
    ]
    for runs in rounds:
        runs["ratios"] = ratios(runs, target_length)
    medians = {
        name: {figure: median(runs[name][figure] for runs in rounds) for figure in figures}
        for name, figures in rounds[0].items()
    }
    for name, figures in medians.items():
        for figure, value in figures.items():
            values = [runs[name][figure] for runs in rounds]
            print(f"{name:28} {figure:44} {value:9,.2f}   ({min(values):,.2f} to {max(values):,.2f})")
    (args.out / "benchmark.json").write_text(json.dumps(medians, indent=2) + "\n", encoding="utf-8")
    plot(medians, args.out / "speed.png")


if __name__ == "__main__":
    main()
