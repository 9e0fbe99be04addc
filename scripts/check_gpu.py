"""Check the GPU path and time it beside fairseq's lstm. It downloads nothing, and prints one table.

    python scripts/check_gpu.py

It needs the `dev` extra, and uses one GPU: CUDA_VISIBLE_DEVICES chooses which. The exit status is 1 if a
check fails; a speed is not judged. With --device cpu all is tiny, which shows only that this script works.
"""

import argparse
import io
import json
import logging
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import cache, partial
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from benchmark import LSTM
from fairseq import options
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq_cli import generate, train

import pgn_fairseq.plugin  # noqa: F401
from pgn_fairseq.model.kernels.gpu import proven_kernel
from pgn_fairseq.text.symbols import SPECIAL_WORDS

ROOT = Path(__file__).resolve().parents[1]
UNTIMED = 3  # Updates that compile kernels and fill buffers.
TEST_SECONDS = 240
# The flags of each precision, and how far its validation loss may be from the CPU's, as a share of that.
# A loss scale of 1 does not overflow, so no batch is skipped.
PRECISIONS = {
    "fp32": ("", 0.01),
    "--amp": ("--amp --amp-init-scale 1", 0.03),
    "--fp16": ("--fp16 --fp16-init-scale 1", 0.03),
}
# Both read the dictionary's words, whether or not these few pairs hold them.
TRAINING = {
    "ours": "--arch pgn_gru_paper --coverage-start-update 0 --min-pairs 0",
    "lstm": f"{LSTM} --lr 0.001",  # At the paper's rate, its gradients overflow on these made-up words.
}
DECODING = {"ours": "--coverage-penalty 0 --no-repeat-ngram-size 0", "lstm": "--task translation"}


class Sizes(NamedTuple):
    tests: tuple[str, ...]
    precisions: tuple[str, ...]
    short_updates: int
    batches: tuple[int, ...]
    pairs: int  # A timed training sees each once.
    decoded: int
    vocabulary: int
    source: int
    target: int  # The longest. The shortest has a third of that.
    output: int


SIZES = {
    "cuda": Sizes(
        tests=(
            "tests/unit/model/kernels/test_gpu_scan.py", "tests/unit/model/kernels/test_kernels.py",
            "tests/unit/model/test_equations.py",
            "tests/unit/plugin/test_waits.py", "tests/unit/decoding/search/test_search.py",
        ),
        precisions=tuple(PRECISIONS), short_updates=40, batches=(16, 128), pairs=13 * 128, decoded=256,
        vocabulary=50_000, source=400, target=100, output=60,
    ),
    "cpu": Sizes(
        # The suite runs the device tests on a CPU anyway, so one that starts without torch stands in.
        tests=("--noconftest", "tests/unit/test_layout.py::test_the_check_sees_indirect_imports"),
        precisions=("fp32",), short_updates=4, batches=(2,), pairs=10, decoded=2,
        vocabulary=40, source=6, target=3, output=2,
    ),
}  # fmt: skip


class Outcome(NamedTuple):
    figures: str
    verdict: str = ""  # Empty for a speed.

    @classmethod
    def judged(cls, figures: str, passed: bool) -> "Outcome":
        return cls(figures, "ok" if passed else "FAILED")


def write_data(folder: Path, sizes: Sizes) -> None:
    """Made-up words, as `fairseq-preprocess --dataset-impl raw` stores them. A target starts its source."""
    folder.mkdir()
    rng, words = np.random.default_rng(0), [f"w{n}" for n in range(sizes.vocabulary - len(SPECIAL_WORDS))]
    for side in ("src", "tgt"):
        (folder / f"dict.{side}.txt").write_text("".join(f"{word} 1\n" for word in words))
    for split, count in (("train", sizes.pairs), ("valid", min(sizes.decoded, 32)), ("test", sizes.decoded)):
        sources = [[words[n] for n in row] for row in rng.integers(len(words), size=(count, sizes.source))]
        targets = [source[: rng.integers(sizes.target // 3, sizes.target + 1)] for source in sources]
        for side, texts in (("src", sources), ("tgt", targets)):
            (folder / f"{split}.src-tgt.{side}").write_text("".join(" ".join(text) + "\n" for text in texts))


@contextmanager
def fairseq_command() -> Iterator[list[logging.LogRecord]]:
    """Yields its log. The commands share this process, so that torch and CUDA start only once."""
    log = BufferingHandler(sys.maxsize)
    logging.basicConfig(handlers=[log], level=logging.INFO, force=True)
    torch.backends.cudnn.allow_tf32 = True  # As in a new process, whatever the last command has set.
    with redirect_stdout(io.StringIO()), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # For lstm, fairseq prints pages about its own use of hydra.
        yield log.buffer


def common_flags(device: str) -> str:
    return (
        "--dataset-impl raw --max-tokens 100000 --required-batch-size-multiple 1 --distributed-world-size 1 "
        f"--num-workers 0 --log-format json {'--cpu' if device == 'cpu' else ''}"
    )


def trained(data: Path, device: str, flags: str) -> list[logging.LogRecord]:
    words = [str(data), "--save-dir", str(data / "unsaved"), *shlex.split(f"{common_flags(device)} {flags}")]
    with fairseq_command() as log:
        train.main(
            convert_namespace_to_omegaconf(options.parse_args_and_arch(options.get_training_parser(), words))
        )
    return log


def run_tests(device: str) -> Outcome:
    command = [sys.executable, "-m", "pytest", "-q", *SIZES[device].tests]
    hidden_gpus = {"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {}
    finished = subprocess.run(
        command, cwd=ROOT, env=os.environ | hidden_gpus, capture_output=True, text=True, timeout=TEST_SECONDS
    )
    if finished.returncode:
        print(finished.stdout, finished.stderr, file=sys.stderr)
    return Outcome.judged(finished.stdout.strip().rpartition("\n")[2], not finished.returncode)


def try_kernels() -> Outcome:
    """Without them training still works, so the other checks would not notice."""
    device = torch.device("cuda", torch.cuda.current_device())
    with fairseq_command() as log:
        kernels = [
            proven_kernel(device, dtype, width)
            for dtype in (torch.float32, torch.half)
            for width in (64, 512)
        ]
    return Outcome.judged(log[-1].getMessage() if None in kernels else "in use", None not in kernels)


@cache
def short_training_loss(data: Path, device: str, updates: int, precision: str) -> float:
    """Without dropout, since each device draws it differently."""
    flags = f"--arch pgn_gru --dropout 0 --max-update {updates} --warmup-updates 10 --coverage-start-update 0"
    log = trained(data, device, f"{flags} --batch-size 8 --no-save {PRECISIONS[precision][0]}")
    validations = [json.loads(record.getMessage()) for record in log if record.name == "valid"]
    return float(validations[-1]["valid_loss"])


def compare_with_cpu(data: Path, device: str, precision: str) -> Outcome:
    updates = SIZES[device].short_updates
    expected = short_training_loss(data, "cpu", updates, "fp32")
    found = short_training_loss(data, device, updates, precision)
    is_close = abs(found - expected) <= PRECISIONS[precision][1] * expected
    return Outcome.judged(f"loss {found:.3f}, on the CPU {expected:.3f}", is_close)


def training_speed(data: Path, device: str, batch: int, precision: str, model: str) -> float:
    """Target tokens a second. It leaves a checkpoint to decode with."""
    run = shlex.quote(str(data / f"{model}-{batch}-{precision}"))
    flags = (
        f"{TRAINING[model]} {PRECISIONS[precision][0]} --batch-size {batch} --max-epoch 1 --log-interval 1"
    )
    saving = f"--disable-validation --no-epoch-checkpoints --no-save-optimizer-state --save-dir {run}"
    if precision != "fp32":
        saving += " --no-save"
    updates = [
        record for record in trained(data, device, f"{flags} {saving}") if record.name == "train_inner"
    ]
    tokens = sum(float(json.loads(record.getMessage())["wpb"]) for record in updates[UNTIMED:])
    return tokens / (updates[-1].created - updates[UNTIMED - 1].created)


def decoding_speed(data: Path, device: str, batch: int, model: str) -> float:
    """Texts a second, by fairseq's own timer."""
    length, checkpoint = SIZES[device].output, data / f"{model}-{batch}-fp32" / "checkpoint_last.pt"
    flags = f"{DECODING[model]} --batch-size {batch} --beam 4 --min-len {length} --max-len-b {length}"
    words = [str(data), "--path", str(checkpoint), *shlex.split(f"{common_flags(device)} {flags}")]
    with fairseq_command() as log:
        generate.main(options.parse_args_and_arch(options.get_generation_parser(), words))
    (rate,) = re.findall(r"\(([\d.]+) sentences/s", "\n".join(record.getMessage() for record in log))
    return float(rate)


def beside_lstm(speed: Callable[[str], float], unit: str) -> Outcome:
    ours, lstm = speed("ours"), speed("lstm")
    return Outcome(f"{ours:,.1f} {unit} a second, lstm {lstm:,.1f}: {ours / lstm:.1f} times")


def checks(device: str, folder: Path) -> Iterator[tuple[str, Callable[[], Outcome]]]:
    sizes, short, timed = SIZES[device], folder / "short", folder / "timed"
    write_data(short, sizes._replace(pairs=8 * sizes.short_updates, vocabulary=200, source=20, target=12))
    write_data(timed, sizes)
    yield "device tests", partial(run_tests, device)
    if device == "cuda":
        yield "Triton kernels", try_kernels
    for precision in sizes.precisions:
        yield f"short training, {precision}", partial(compare_with_cpu, short, device, precision)
    for batch in sizes.batches:
        for precision in sizes.precisions[:2]:
            speed = partial(training_speed, timed, device, batch, precision)
            yield f"training, batch {batch}, {precision}", partial(beside_lstm, speed, "target tokens")
        speed = partial(decoding_speed, timed, device, batch)
        yield f"decoding, batch {batch}", partial(beside_lstm, speed, "texts")


def outcome_of(name: str, check: Callable[[], Outcome]) -> Outcome:
    print(f"{name}...", file=sys.stderr)
    try:
        outcome = check()
    except Exception as error:  # The other checks still have something to tell.
        traceback.print_exc()
        return Outcome.judged(f"{type(error).__name__}, as printed above", passed=False)
    print(f"  {outcome.figures}", file=sys.stderr)
    return outcome


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", choices=SIZES, default="cuda", help="default: cuda")
    device, start = parser.parse_args().device, time.monotonic()
    if device == "cuda" and not torch.cuda.is_available():
        parser.error("torch finds no GPU. To try this script without one, add --device cpu.")
    with tempfile.TemporaryDirectory() as folder:
        rows = {name: outcome_of(name, check) for name, check in checks(device, Path(folder))}
    hardware = torch.cuda.get_device_name() if device == "cuda" else "A CPU, at a tiny size"
    print(f"{hardware}; torch {torch.__version__}; {time.monotonic() - start:.0f} seconds\n")
    print("| Check | Result | |\n|---|---|---|")
    for name, outcome in rows.items():
        print(f"| {name} | {outcome.figures} | {outcome.verdict} |")
    return int(any(outcome.verdict == "FAILED" for outcome in rows.values()))


if __name__ == "__main__":
    sys.exit(main())
