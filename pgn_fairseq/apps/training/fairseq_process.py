"""Running fairseq-train, with its log in a file and its progress on the screen."""

import os
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TextIO

from tqdm import tqdm

import pgn_fairseq
from pgn_fairseq.apps.training.choices import job_flags
from pgn_fairseq.apps.training.run_folder import RunFolder
from pgn_fairseq.apps.training.training_log import Epochs, Event, read_events
from pgn_fairseq.errors import PgnError
from pgn_fairseq.progress import EVENTS_VARIABLE, PARENT_VARIABLE
from pgn_fairseq.settings.network import ARCHITECTURE

# The user may not give these flags, since the later steps would not find the checkpoints.
_RESERVED = ("--save-dir", "--user-dir", "--checkpoint-suffix", "--no-save", "--no-last-checkpoints")
_ENVIRONMENT = {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8", "PYTHONSAFEPATH": "1"}
_SECONDS_BETWEEN_LOOKS = 0.1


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


def without_encoder_flags(flags: Sequence[str]) -> list[str]:
    kept, is_kept = [], True
    for word in flags:
        if re.match("--?[a-z]", word):
            is_kept = "encoder" not in word.partition("=")[0].split("-")
        if is_kept:
            kept.append(word)
    return kept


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
        arguments += ["--pretrained-encoder", run.record.encoder, *run.record.encoder_flags]
    arguments += ["--save-dir", str(run.checkpoints), "--log-format", "json", "--log-interval", "10"]
    if "--keep-last-epochs" not in given:
        arguments.append("--no-epoch-checkpoints")
    arguments += job_flags(run.record.job, by_name(run.record.flags) | given, run.record.metric)
    arguments += flags
    log(f"\n$ {shlex.join(['fairseq-train', *arguments])}\nIts log is {run.log}.")
    ties = {EVENTS_VARIABLE: str(run.events.absolute()), PARENT_VARIABLE: str(os.getpid())}
    command = [sys.executable, "-m", "fairseq_cli.train", *arguments]
    with (
        run.log.open("ab") as log_file,
        run.events.open("a+", encoding="utf-8") as events,
        subprocess.Popen(
            command, stdout=log_file, stderr=log_file, env=os.environ | _ENVIRONMENT | ties
        ) as process,
    ):
        try:
            cause = show_progress(_new_events(events, process), given.get("--max-epoch"), log)
        finally:
            process.terminate()  # If `pgn train` is interrupted, fairseq-train must not keep running.
    if process.returncode < 0:
        cause = f"it was killed by signal {-process.returncode}, as happens when memory runs out."
    if process.returncode:
        # A fault that the plugin did not report, such as an unknown flag, is in the log's last line.
        cause = cause or run.log.read_text(encoding="utf-8", errors="replace").strip().rpartition("\n")[2]
        fresh_start = " To start afresh, name a new --out." if run.has_weights else ""
        raise PgnError(f"fairseq-train stopped: {cause} (Its log is {run.log}.{fresh_start})")


def _new_events(file: TextIO, process: "subprocess.Popen[bytes]") -> Iterator[Event]:
    while process.poll() is None:
        time.sleep(_SECONDS_BETWEEN_LOOKS)
        yield from read_events(file)
    yield from read_events(file)


def show_progress(events: Iterator[Event], last_epoch: str | None, log: Callable[[str], None]) -> str:
    """Return the error that the plugin reported, if any."""
    epochs, error = Epochs(), ""
    bar_format = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    # The bar spans one epoch, since with --patience the number of epochs is not known.
    with tqdm(desc="starting", total=1, bar_format=bar_format, leave=False, disable=None) as bar:
        label = ""
        for event in events:
            epochs.add(event)
            if event["kind"] == "error":
                error = event["text"]
            elif event["kind"] in ("notice", "train"):
                bar.clear()
                log(event.get("text") or str(epochs[event["epoch"]]))
            elif event["kind"] == "train_inner":
                before, label = label, f"epoch {event['epoch']}{f' of {last_epoch}' if last_epoch else ''}"
                if label != before:
                    bar.set_description_str(label, refresh=False)
                    bar.reset()
                bar.update(event["done"] - bar.n)
    return error
