"""Time our models beside t5-small in CTranslate2's int8, which is what a user would pick instead.

    python scripts/benchmark_serving.py SAMSUM_FOLDER/test.json.gz MODEL [MODEL ...]

Each MODEL is a checkpoint or an exported folder. All read the same dialogues and write exactly 28 tokens at
beam 5, from text to text, and ours with a shortlist of 2,000. Times are by the wall clock, so run it on a
quiet machine. The models take turns within each round, and each ratio is taken within a round. Needs the
`hf` extra and ctranslate2.
"""

import argparse
import os
import shlex
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from measuring import first_output

import pgn_fairseq
from pgn_fairseq.data.tables.reading import read_texts
from pgn_fairseq.errors import PgnError
from pgn_fairseq.settings.flags import flag
from pgn_fairseq.text.lines import to_line

sys.path.append(str(Path(__file__).resolve().parents[1] / "examples"))
from seq2seq import TOKENIZER_FOLDER, Seq2Seq, convert

BEAM, TOKENS, SHORTLIST = 5, 28, 2000
SEARCH: dict[str, Any] = {
    "beam": BEAM, "min_len": TOKENS, "max_len_a": 0, "max_len_b": TOKENS, "truncate_source_at": 0,
    "shortlist": SHORTLIST,
}  # fmt: skip
T5_PREFIX = "summarize: "
T5_SEARCH = {"beam_size": BEAM, "min_decoding_length": TOKENS, "max_decoding_length": TOKENS}
T5_BATCH_SIZES = (4, 8, 16, 32)
LEAST_SECONDS = 0.7  # A fast model goes through the texts again until it has used this much.
# As a deployment would start it. CTranslate2 imports torch and transformers if it can, but needs neither.
T5_ALONE = f"""
import sys
sys.modules["torch"] = sys.modules["transformers"] = None
import ctranslate2, tokenizers
folder, text = sys.argv[1], open(sys.argv[2], encoding="utf-8").read()
tokenizer = tokenizers.Tokenizer.from_file(folder + "/{TOKENIZER_FOLDER}/tokenizer.json")
translator = ctranslate2.Translator(folder, compute_type="int8", intra_threads=1)
(result,) = translator.translate_batch([tokenizer.encode({T5_PREFIX!r} + text).tokens], **{T5_SEARCH})
print(tokenizer.decode([tokenizer.token_to_id(piece) for piece in result.hypotheses[0]]))
"""


class System(NamedTuple):
    label: str
    path: Path
    t5_batch_size: int = 0  # 0 for a model of ours.


class Round(NamedTuple):
    """Seconds a text, and then the costs of a new process."""

    alone: float
    batched: float
    two_cores: float | None
    start_seconds: float
    peak_mb: float


class Worker:
    """A process that keeps a model open, since the number of threads is fixed when a process starts."""

    def __init__(self, system: System, threads: int, warm_up: list[str]) -> None:
        os.environ["OMP_NUM_THREADS"] = str(threads)
        self.system, self._process = system, ProcessPoolExecutor(1, get_context("spawn"))
        self.seconds([warm_up[:1], warm_up], least=0)

    def seconds(self, calls: list[list[str]], least: float = LEAST_SECONDS) -> float:
        return self._process.submit(seconds_a_text, self.system, calls, least).result()


def seconds_a_text(system: System, calls: list[list[str]], least: float) -> float:
    generate = open_model(system.path, is_t5=bool(system.t5_batch_size))
    start, done = time.perf_counter(), 0
    while not done or time.perf_counter() - start < least:
        done += sum(len(generate(texts, system.t5_batch_size)) for texts in calls)
    return (time.perf_counter() - start) / done


@cache
def open_model(path: Path, is_t5: bool) -> Callable[[list[str], int], list[str]]:
    if is_t5:
        t5 = Seq2Seq(path)
        return lambda texts, size: t5.generate([T5_PREFIX + text for text in texts], size, **T5_SEARCH)
    model = pgn_fairseq.load(path)
    return lambda texts, _: model.generate(texts, **SEARCH)


def fit_batch_size(t5: Worker, texts: list[str]) -> None:
    seconds = {}
    for size in T5_BATCH_SIZES:
        t5.system = t5.system._replace(t5_batch_size=size)
        seconds[t5.system] = t5.seconds([texts[: max(T5_BATCH_SIZES)]], least=0)
    t5.system = min(seconds, key=seconds.__getitem__)


def start_command(system: System) -> str:
    if system.t5_batch_size:
        return shlex.join(["python", "-c", T5_ALONE, str(system.path), "one.txt"])
    search = " ".join(f"{flag(name)} {value}" for name, value in SEARCH.items())
    return f"pgn generate {shlex.quote(str(system.path))} --input one.txt {search}"


def measure(one: Worker, two: Worker | None, texts: list[str], folder: Path) -> Round:
    return Round(
        one.seconds([[text] for text in texts[::3]]),
        one.seconds([texts]),
        two.seconds([texts]) if two else None,
        *first_output(start_command(one.system), folder),
    )


def ratio(slow: list[float], fast: list[float]) -> str:
    ratios = [a / b for a, b in zip(slow, fast, strict=True)]
    return f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def print_table(rounds: dict[System, list[Round]]) -> None:
    """The first system is T5."""
    (t5, peer), *_ = rounds.items()
    print(
        "| Model | One text at a time, ms | Times T5's speed | In batches, ms a text | Times T5's speed",
        end="",
    )
    print(" | Two cores over one | Start to first output, s | Peak MB |\n" + "|---" * 8 + "|")
    for system, of_system in rounds.items():
        cells = [system.label]
        for kind in ("alone", "batched"):
            theirs, ours = ([getattr(found, kind) for found in side] for side in (peer, of_system))
            cells += [f"{1000 * median(ours):.1f}", "" if system is t5 else ratio(theirs, ours)]
        two_cores = [found.two_cores for found in of_system if found.two_cores]
        cells.append(ratio([found.batched for found in of_system], two_cores) if two_cores else "")
        cells.append(f"{median(found.start_seconds for found in of_system):.2f}")
        cells.append(f"{median(found.peak_mb for found in of_system):.0f}")
        print(f"| {' | '.join(cells)} |")
    print(f"\nMedians and ranges of {len(peer)} rounds. T5 was fastest in batches of {t5.t5_batch_size}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", help="SAMSum's test file")
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL")
    parser.add_argument("--texts", type=int, default=64, help="a third also go one at a time (default: 64)")
    parser.add_argument("--rounds", type=int, default=3, help="default: 3")
    parser.add_argument("--t5", default="google-t5/t5-small", help="name on the hub, or a folder")
    args = parser.parse_args()
    if min(args.texts, args.rounds) < 1:
        parser.error("--texts and --rounds must be 1 or more")
    texts = list(islice(read_texts(args.table, "dialogue"), args.texts))
    ours = [System(str(path), path.resolve(strict=True)) for path in dict.fromkeys(args.models)]

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "one.txt").write_text(to_line(texts[0]) + "\n", encoding="utf-8")
        convert(args.t5, folder / "t5")
        t5 = Worker(System(f"{args.t5}, CTranslate2 int8", folder / "t5", 1), 1, texts[:2])
        fit_batch_size(t5, texts)
        workers = [(t5, None), *((Worker(system, 1, texts), Worker(system, 2, texts)) for system in ours)]
        rounds: dict[System, list[Round]] = {one.system: [] for one, _ in workers}
        for number in range(args.rounds):
            print(f"round {number + 1} of {args.rounds}", file=sys.stderr)
            for one, two in workers:
                rounds[one.system].append(measure(one, two, texts, folder))
    print_table(rounds)


if __name__ == "__main__":
    try:
        main()
    except (PgnError, OSError) as error:
        sys.exit(f"benchmark_serving.py: error: {error}")
