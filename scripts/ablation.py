"""What each part of the model buys when pairs are few, on SAMSum and WebNLG.

    python scripts/ablation.py SAMSUM_FOLDER WEBNLG_FOLDER --out runs/ablation [FLAGS for fairseq-train]

Each row adds one part to the row above. Prints a Markdown table. Finished runs are not trained again.
"""

import argparse
import json
import shlex
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measuring import run

import pgn_fairseq
from pgn_fairseq.data.tables.reading import read_references, read_texts
from pgn_fairseq.scoring.bootstrap import rate
from pgn_fairseq.scoring.report import score
from pgn_fairseq.text.vocabulary import Vocabulary

EPOCHS, VALIDATION_PAIRS = 4, 200
# Each part, and the flags that leave it out.
PARTS = {
    "copying": "--no-copy",
    "coverage": "--no-coverage",
    "word hiding, selective read": "--word-hiding 0 --no-selective-read",
    "memory of written words": "--no-word-memory",
    "copying across case": "--no-case-copy",
}
VARIANTS = {
    **{
        f"+ {list(PARTS)[n - 1]}" if n else "GRUs with attention": " ".join(list(PARTS.values())[n:])
        for n in range(len(PARTS) + 1)
    },
    "+ pretrained encoder": "--pretrained-encoder sentence-transformers/all-MiniLM-L6-v2",
}
# The suffix of each corpus's files, its test set, and the training pairs that are used.
CORPORA = {
    "samsum": ("json.gz", "test", slice(1000)),
    "webnlg": ("jsonl.gz", "test_unseen", slice(None, None, 18)),
}
NO_RULES = {"from_source": "none", "no_repeat_ngram_size": 3}  # So that the rows differ in the model alone.


def write_pairs(table: Path, which: slice, output: Path) -> None:
    pairs = list(zip(read_texts(table), read_references(table), strict=True))[which]
    output.write_text("".join(json.dumps({"source": s, "target": t}) + "\n" for s, t in pairs), "utf-8")


def unknown_words(vocabulary: Vocabulary, text: str) -> Counter[str]:
    tokens = vocabulary.tokenizer.encode(text)
    return Counter(token for token in tokens if vocabulary.read(token)[0] not in vocabulary.ids)


def measure(checkpoint: Path, table: Path) -> tuple[dict, float]:
    """The scores, and the share of the references' words outside the vocabulary that the outputs hold."""
    model = pgn_fairseq.load(checkpoint)
    sources = list(read_texts(table))
    references = list(read_references(table))
    outputs, vocabulary = model.generate(sources, **NO_RULES), model.token_search.vocabulary
    wanted = [unknown_words(vocabulary, texts[0]) for texts in references]
    produced = [
        ((w & unknown_words(vocabulary, o)).total(), w.total()) for w, o in zip(wanted, outputs, strict=True)
    ]
    return score(outputs, references, sources), rate(produced)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for corpus in CORPORA:
        parser.add_argument(corpus, type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/ablation"))
    parser.add_argument(
        "--jobs", type=int, default=2, help="trainings at a time, one thread each (default: 2)"
    )
    args, flags = parser.parse_known_args()
    args.out.mkdir(parents=True, exist_ok=True)

    trainings = []
    for corpus, (suffix, _, used) in CORPORA.items():
        for split, which in (("train", used), ("valid", slice(VALIDATION_PAIRS))):
            write_pairs(
                getattr(args, corpus) / f"{split}.{suffix}", which, args.out / f"{corpus}-{split}.jsonl"
            )
        run(f"pgn prepare --train {corpus}-train.jsonl --valid {corpus}-valid.jsonl --out {corpus}", args.out)
        common = f"fairseq-train {corpus} --user-dir pgn_fairseq --arch pgn_gru --max-epoch {EPOCHS}"
        common += f" --no-epoch-checkpoints {shlex.join(flags)}"
        trainings += [
            f"{common} {variant} --save-dir {corpus}-{n}" for n, variant in enumerate(VARIANTS.values())
        ]
    with ThreadPoolExecutor(args.jobs) as pool:
        list(pool.map(lambda command: run(command, args.out), trainings))

    print("| Model | SAMSum, ROUGE-1 / 2 / L | Stutter, % | WebNLG unseen, BLEU | Unknown words written, % |")
    print("|---|---|---|---|---|")
    for number, variant in enumerate(VARIANTS):
        (samsum, _), (webnlg, unknown) = (
            measure(
                args.out / f"{corpus}-{number}/checkpoint_best.pt", getattr(args, corpus) / f"{test}.{suffix}"
            )
            for corpus, (suffix, test, _) in CORPORA.items()
        )
        rouge = " / ".join(f"{samsum[key]:.1f}" for key in ("rouge1", "rouge2", "rougeL"))
        stutter = sum(samsum["faults"]["output"][kind]["percent"] for kind in ("doubled_words", "x_and_x"))
        print(f"| {variant} | {rouge} | {stutter:.1f} | {webnlg['bleu']:.1f} | {unknown:.0f} |", flush=True)


if __name__ == "__main__":
    main()
