"""Train on a generated corpus full of one-off names, show what the model copies, and write the report.

python examples/demo.py FOLDER
"""

import subprocess
import sys
from pathlib import Path

from demo_corpus import write_corpus

import pgn_fairseq
from pgn_fairseq.viewer.trace import Trace

SHOWN = 4


def marked(trace: Trace) -> str:
    """The output, with brackets round each word that only copying can produce."""
    return "".join(
        word.text.replace(word.text.strip(), f"[{word.text.strip()}]") if word.unknown else word.text
        for word in trace.output
    )


def main(folder: Path) -> None:
    write_corpus(folder)
    held_out = " ".join(f"--{split} {split}.src {split}.tgt" for split in ("valid", "test"))
    # Without an encoder, nothing is downloaded.
    command = f"train train.src train.tgt {held_out} --out notes --pretrained-encoder none -- --max-epoch 5"
    print(f"$ cd {folder}\n$ pgn {command}\nThis takes a few minutes.", flush=True)
    if status := subprocess.call([sys.executable, "-m", "pgn_fairseq", *command.split()], cwd=folder):
        sys.exit(status)

    print("\nWords in [brackets] are not in the model's vocabulary. It copied them.")
    model = pgn_fairseq.load(folder / "notes/model")
    for note in (folder / "test.src").read_text(encoding="utf-8").splitlines()[:SHOWN]:
        print(f"\n{note}\n-> {marked(model.trace(note))}")
    print(f"\nThe report is {(folder / 'notes/report.html').resolve().as_uri()}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "runs/demo"))
