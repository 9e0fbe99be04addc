"""Running fairseq-train, with its log in a file and its progress on the screen."""

import math
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TextIO

from tqdm import tqdm

import pgn_fairseq
from pgn_fairseq.apps.training import fairseq_child
from pgn_fairseq.apps.training.job_choice import job_flags
from pgn_fairseq.apps.training.run_folder import RunFolder
from pgn_fairseq.apps.training.training_log import TrainingLog
from pgn_fairseq.errors import PgnError
from pgn_fairseq.settings.network import ARCHITECTURE

# The user may not give these flags, since the later steps would not find the checkpoints or the log.
_RESERVED = (
    "--save-dir",
    "--user-dir",
    "--log-format",
    "--checkpoint-suffix",
    "--no-save",
    "--no-last-checkpoints",
)
_PLUGIN_WARNING = re.compile(r"\| WARNING \| pgn_fairseq\S* \| (.*)")
_GPUS_TAKEN = re.compile(r"\| INFO \| pgn_fairseq\S* \| (training on \d+ GPU.*)")
_ERROR = re.compile(r"(?:\S+: )?error: (.*)")
_ENVIRONMENT = {
    "LOGLEVEL": "INFO",
    "PYTHONUNBUFFERED": "1",
    "PYTHONIOENCODING": "utf-8",
    "PYTHONSAFEPATH": "1",
}


def by_name(flags: Sequence[str]) -> dict[str, str]:
    """Each flag's value, whether written `--lr 1` or `--lr=1`. As in fairseq, the last one holds."""
    values: dict[str, list[str]] = {}
    name = None
    for word in flags:
        if re.match("--?[a-z]", word):
            name, _, value = word.partition("=")
            values[name] = [value] if value else []
        elif name is None:
            raise PgnError(
                f"{word} stands among the flags for fairseq-train, but is none. Put files before --."
            )
        else:
            values[name].append(word)
    return {name: " ".join(words) for name, words in values.items()}


def check_flags(flags: Sequence[str]) -> None:
    given = by_name(flags)
    if reserved := [name for name in _RESERVED if name in given]:
        raise PgnError(
            f"`pgn train` cannot pass on {reserved[0]}. Leave it out, or run fairseq-train yourself."
        )
    if "--pretrained-encoder" in given:
        raise PgnError("`pgn train` takes --pretrained-encoder itself. Put it before --.")


def run_fairseq(run: RunFolder, flags: Sequence[str], log: Callable[[str], None]) -> None:
    given = by_name(flags)
    arguments = [str(run.data), "--user-dir", str(Path(pgn_fairseq.__file__).parent)]
    if "--arch" not in given and "-a" not in given:
        arguments += ["--arch", ARCHITECTURE]
    if run.record.encoder:
        arguments += ["--pretrained-encoder", run.record.encoder]
    arguments += ["--save-dir", str(run.checkpoints), "--log-format", "json", "--log-interval", "10"]
    if "--keep-last-epochs" not in given:
        arguments.append("--no-epoch-checkpoints")
    arguments += job_flags(run.record.job, by_name(run.record.flags) | given)
    arguments += flags
    log(f"\n$ {shlex.join(['fairseq-train', *arguments])}\nIts log is {run.log}.")
    with (
        run.log.open("a", encoding="utf-8", buffering=1) as log_file,
        subprocess.Popen(
            [sys.executable, fairseq_child.__file__, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | _ENVIRONMENT,
            encoding="utf-8",
            errors="replace",
        ) as process,
    ):
        try:
            assert process.stdout
            cause = _follow(process.stdout, log_file, given.get("--max-epoch"), log)
            status = process.wait()
        finally:
            process.terminate()  # If `pgn train` is interrupted, fairseq-train must not keep running.
            process.wait()
    if status < 0:
        cause = f"it was killed by signal {-status}, as happens when memory runs out."
    if status:
        fresh_start = " To start afresh, name a new --out." if run.has_weights else ""
        raise PgnError(f"fairseq-train stopped: {cause} (Its log is {run.log}.{fresh_start})")


def _follow(
    lines: Iterable[str], log_file: TextIO, last_epoch: str | None, log: Callable[[str], None]
) -> str:
    """Copy the output to the file and show progress. Return the last error message, or else the last line."""
    progress = TrainingLog()
    error = last_line = ""
    bar_format = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    # The bar spans one epoch, since with --patience the number of epochs is not known.
    with tqdm(
        desc="starting", total=1000, bar_format=bar_format, leave=False, disable=None, miniters=0
    ) as bar:
        for line in lines:
            log_file.write(line)
            last_line = line.strip() or last_line
            if match := _ERROR.match(line):
                error = match[1]
            if gpus := _GPUS_TAKEN.search(line):
                bar.clear()
                log(gpus[1])
            position_before = progress.position
            epoch = progress.read(line)
            warning = _PLUGIN_WARNING.search(line)
            if epoch or warning:
                bar.clear()
                log(f"warning: {warning[1]}" if warning else str(epoch))
            if epoch:
                bar.set_description_str(f"epoch {epoch.number + 1}", refresh=False)
                bar.reset()
            elif progress.position != position_before:
                if not position_before:
                    bar.reset()  # Starting up says nothing about the time that is left.
                number = max(math.ceil(progress.position), 1)
                label = f"epoch {number} of {last_epoch}" if last_epoch else f"epoch {number}"
                bar.set_description_str(label, refresh=False)
                bar.update(round(1000 * (progress.position - number + 1)) - bar.n)
    return error or last_line
