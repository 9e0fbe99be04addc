"""The progress of long steps: as a bar for people, and as data for `pgn train`."""

import json
import os
import sys
from collections.abc import Iterable
from contextlib import suppress

from tqdm import tqdm

EVENTS_VARIABLE = "PGN_EVENTS_FILE"
PARENT_VARIABLE = "PGN_TRAIN_PID"
_SECONDS_BETWEEN_REDRAWS = 0.2
_SECONDS_BETWEEN_LOG_LINES = 10  # Frequent updates would flood a log file.


def report(kind: str, **values: object) -> None:
    """Add an event to the file that `pgn train` follows, if it started this process or its parent."""
    if path := os.environ.get(EVENTS_VARIABLE):
        with suppress(OSError), open(path, "a", encoding="utf-8") as events:  # A full disk shows elsewhere.
            print(json.dumps({"kind": kind, **values}), file=events)


def progress_bar(label: str, unit: str, items: Iterable | None = None, total: int | None = None) -> tqdm:
    """It appears after a second, and clears its line when it ends. A log file gets a line now and then."""
    interval = _SECONDS_BETWEEN_REDRAWS if sys.stderr.isatty() else _SECONDS_BETWEEN_LOG_LINES
    return tqdm(
        items, label, total, unit=f" {unit}", leave=False, delay=1, mininterval=interval, maxinterval=60
    )
