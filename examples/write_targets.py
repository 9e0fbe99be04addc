"""Have a large Hugging Face model write targets for texts that have none, to train a small model on.

    python examples/write_targets.py texts.csv --prompt "Summarize: {text}" --output pairs.jsonl

Writes JSON Lines with `source` and `target`. A run that was stopped carries on with the same command.
Needs `pip install transformers ctranslate2`.
"""

import argparse
import json
import os
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from filelock import FileLock, Timeout
from seq2seq import MAX_SOURCE_PIECES, Seq2Seq
from tqdm import tqdm

from pgn_fairseq.data.tables.reading import read_texts
from pgn_fairseq.errors import PgnError

SAVED_TOGETHER = 256  # These are also sorted by length, so fewer would mean more padding.


def parse_arguments(argv: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("input", help="texts, one a line, or a table")
    add("--output", required=True, type=Path, help="a .jsonl file")
    add("--source-field", metavar="NAME", help="the field of a table")
    add("--limit", type=positive, metavar="N", help="take only the first N texts")
    add("--model", default="google/flan-t5-base", help="name on the hub, or a folder (default: %(default)s)")
    add("--prompt", default="Summarize: {text}", help="{text} stands for each text (default: %(default)s)")
    add("--beam", type=positive, default=2, help="default: %(default)s")
    add("--max-len", type=positive, default=128, help="of a target, in pieces (default: %(default)s)")
    add("--batch-size", type=positive, default=16, help="default: %(default)s")
    add("--threads", type=positive, default=0, help="default: OMP_NUM_THREADS, or up to 4")
    return parser.parse_args(argv)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def pair_line(source: str, target: str) -> bytes:
    return json.dumps({"source": source, "target": target}, ensure_ascii=False).encode() + b"\n"


def resume(output: Path, texts: list[str]) -> int:
    """Count the pairs that are written already, and drop a last one that was cut short."""
    if not output.exists():
        return 0
    done = size = 0
    with output.open("rb+") as file:
        for line, text in zip(file, texts, strict=False):
            start = pair_line(text, "").removesuffix(b'"}\n')
            if not (line.startswith(start) or start.startswith(line)):
                raise PgnError(
                    f"{output}, line {done + 1}: this is not text {done + 1}. Name a new --output."
                )
            if not line.endswith(b"\n"):
                file.truncate(size)
                break
            done, size = done + 1, size + len(line)
    return done


def write_pairs(texts: list[str], args: argparse.Namespace) -> Iterator[list[bytes]]:
    teacher = Seq2Seq.load(args.model, args.threads)
    cut = 0
    for start in range(0, len(texts), SAVED_TOGETHER):
        sources = texts[start : start + SAVED_TOGETHER]
        prompts = [args.prompt.replace("{text}", source) for source in sources]
        cut += sum(map(teacher.is_cut, prompts))
        targets = teacher.generate(
            prompts, args.batch_size, beam_size=args.beam, max_decoding_length=args.max_len
        )
        # A model writes something even for a blank text. `pgn prepare` skips the empty pair.
        yield [pair_line(s, target if s.strip() else "") for s, target in zip(sources, targets, strict=True)]
    if cut:
        tqdm.write(f"The teacher read only the first {MAX_SOURCE_PIECES} pieces of {cut} texts.", sys.stderr)


def run(args: argparse.Namespace) -> None:
    if "{text}" not in args.prompt:
        raise PgnError('--prompt must say where the text goes, as in "Summarize: {text}".')
    texts = list(islice(read_texts(args.input, args.source_field), args.limit))
    if not texts:
        raise PgnError(f"{args.input} holds no texts.")
    args.output.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(args.output.with_name(f".{args.output.name}.lock")).acquire(timeout=0)
    except Timeout:
        raise PgnError(f"another run is writing {args.output}. Wait for it, or stop it.") from None
    with lock:
        done = resume(args.output, texts)
        if done == len(texts):
            return
        with args.output.open("ab") as file, tqdm(total=len(texts), initial=done, unit="text") as progress:
            for lines in write_pairs(texts[done:], args):
                file.writelines(lines)
                file.flush()
                os.fsync(file.fileno())
                progress.update(len(lines))


if __name__ == "__main__":
    try:
        run(parse_arguments())
    except (PgnError, OSError) as error:
        sys.exit(f"write_targets.py: error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
