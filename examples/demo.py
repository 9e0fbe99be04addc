"""Prepare, train, decode and score a generated corpus full of one-off names.

python examples/demo.py FOLDER
"""

import subprocess
import sys
from pathlib import Path

from demo_corpus import write_corpus

import pgn_fairseq
from pgn_fairseq.viewer.trace import Trace

SHOWN = 4


def run(command: str, folder: Path, log: str | None = None) -> None:
    print(f"\n$ {command}", flush=True)
    program, *arguments = command.split()
    line = [str(Path(sys.executable).with_name(program)), *arguments]
    if log is None:
        subprocess.run(line, cwd=folder, check=True)
        return
    print(f"This takes a minute or two. Its log is {folder / log}.", flush=True)
    with (folder / log).open("w") as stream:
        subprocess.run(line, cwd=folder, check=True, stdout=stream)


def marked(trace: Trace) -> str:
    """The output, with brackets round each word that only copying can produce."""
    return "".join(
        word.text.replace(word.text.strip(), f"[{word.text.strip()}]") if word.unknown else word.text
        for word in trace.output
    )


def main(folder: Path) -> None:
    write_corpus(folder)
    splits = " ".join(f"--{split} {split}.src {split}.tgt" for split in ("train", "valid", "test"))
    run(f"pgn prepare {splits} --out data", folder)
    run(
        "fairseq-train data --user-dir pgn_fairseq --arch pgn_gru --max-epoch 5 --save-dir run",
        folder,
        "train.log",
    )
    run("pgn generate run/checkpoint_best.pt --input test.src --output out.txt", folder)

    print("\nWords in [brackets] are not in the model's vocabulary. It copied them.")
    model = pgn_fairseq.load(folder / "run/checkpoint_best.pt")
    for note in (folder / "test.src").read_text(encoding="utf-8").splitlines()[:SHOWN]:
        print(f"\n{note}\n-> {marked(model.trace(note))}")
    run("pgn score out.txt --reference test.tgt", folder)
    run("pgn view run/checkpoint_best.pt --input test.src --first 10 --output trace.html", folder)
    print(f"Open {folder / 'trace.html'} to see where each word came from.")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "runs/demo"))
