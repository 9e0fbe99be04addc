"""Reaching into the fairseq command that is running."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType, TracebackType
from typing import Any, TextIO

from pgn_fairseq.errors import PgnError
from pgn_fairseq.files import whole_file


def running(command: str) -> Iterator[ModuleType]:
    """The command's module, under each name that it may have: `python -m` and spawned workers rename it."""
    for name in (f"fairseq_cli.{command}", "__main__", "__mp_main__"):
        module = sys.modules.get(name)
        if module and getattr(module.__spec__, "name", None) == f"fairseq_cli.{command}":
            yield module


def report_errors_plainly() -> None:
    """A fault in the user's files or flags needs no traceback."""
    previous = sys.excepthook

    def report(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        if isinstance(error, PgnError):
            print(f"error: {error}", file=sys.stderr)
        elif not isinstance(error, KeyboardInterrupt | BrokenPipeError):
            previous(kind, error, traceback)

    sys.excepthook = report


def drop_noise() -> None:
    """Warnings and notes of fairseq about itself, which a user can do nothing about."""
    warnings.filterwarnings("ignore", r"`torch\.cuda\.amp\.|'pin_memory' argument is set")
    warnings.filterwarnings("ignore", module="hydra|fairseq.dataclass")
    warnings.filterwarnings("ignore", r"(?s).*\bHydra 1\.1\b")
    logging.getLogger("fairseq.tasks.fairseq_task").setLevel(logging.WARNING)
    # It takes the `None` of two layers without a bias for one shared weight.
    logging.getLogger("fairseq.trainer").addFilter(lambda record: "shared parameter" not in str(record.msg))


def write_results_whole() -> None:
    """fairseq-generate writes `--results-path` in place, so a failed run would wipe the last results."""

    @contextmanager
    def open_whole(path: str, *args: Any, **kwargs: Any) -> Iterator[TextIO]:
        with whole_file(path) as scratch, scratch.open(*args, **kwargs) as file:
            yield file

    for module in running("generate"):
        vars(module)["open"] = open_whole
