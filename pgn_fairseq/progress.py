"""A progress bar for long steps, which also reports now and then to a log file."""

import sys
from collections.abc import Iterable

from tqdm import tqdm

_SECONDS_BETWEEN_REDRAWS = 0.2
_SECONDS_BETWEEN_LOG_LINES = 10  # Frequent updates would flood a log file.


def progress_bar(label: str, unit: str, items: Iterable | None = None, total: int | None = None) -> tqdm:
    """It appears only after a second, and clears its line when it ends."""
    interval = _SECONDS_BETWEEN_REDRAWS if sys.stderr.isatty() else _SECONDS_BETWEEN_LOG_LINES
    return tqdm(
        items, label, total, unit=f" {unit}", leave=False, delay=1, mininterval=interval, maxinterval=60
    )
