"""Temporary patches to the running fairseq command, which apply only when it runs our task."""

import logging
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from types import ModuleType, TracebackType
from typing import Any, TextIO
from unittest import mock

from fairseq.logging import progress_bar
from omegaconf import DictConfig

from pgn_fairseq.errors import PgnError
from pgn_fairseq.files import atomic_file
from pgn_fairseq.plugin.model import PgnModel
from pgn_fairseq.progress import EVENTS_VARIABLE, PARENT_VARIABLE, report
from pgn_fairseq.workers import exit_with_parent

# What was changed for one command. It is undone when the next one starts in this process.
changes = ExitStack()


def running(command: str) -> Iterator[ModuleType]:
    """The command's module, under each name that it may have: `python -m` and spawned workers rename it."""
    for name in (f"fairseq_cli.{command}", "__main__", "__mp_main__"):
        module = sys.modules.get(name)
        if module and getattr(module.__spec__, "name", None) == f"fairseq_cli.{command}":
            yield module


def report_errors_plainly() -> None:
    """A fault in the user's files or flags needs no traceback."""
    previous = sys.excepthook

    def print_error(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        if isinstance(error, PgnError):
            print(f"error: {error}", file=sys.stderr)
            report("error", text=str(error))
        elif not isinstance(error, KeyboardInterrupt | BrokenPipeError):
            previous(kind, error, traceback)

    changes.enter_context(mock.patch.object(sys, "excepthook", print_error))
    if "HYDRA_FULL_ERROR" not in os.environ:  # Without it, hydra prints a traceback of its own.
        os.environ["HYDRA_FULL_ERROR"] = "1"
        changes.callback(os.environ.pop, "HYDRA_FULL_ERROR", None)


def write_results_whole() -> None:
    """fairseq-generate writes `--results-path` in place, so a failed run would wipe the last results."""

    @contextmanager
    def open_whole(path: str, *args: Any, **kwargs: Any) -> Iterator[TextIO]:
        with atomic_file(path) as scratch, scratch.open(*args, **kwargs) as file:
            yield file

    for module in running("generate"):
        changes.enter_context(mock.patch.object(module, "open", open_whole, create=True))


_LOGGERS = (
    "fairseq_cli.train", "fairseq_cli.generate", "fairseq_cli.interactive", "fairseq_cli.validate",
    "fairseq.trainer",
)  # fmt: skip
_NOISE = (
    "task: ", "model: ", "criterion: ", "num. shared model params", "num. expert model params",
    "detected shared parameter",  # fairseq mistakes two absent biases, both None, for a shared weight.
)  # fmt: skip


def _readable(record: logging.LogRecord) -> bool:
    if isinstance(record.msg, PgnModel):
        count = sum(weight.numel() for weight in record.msg.network.parameters())
        record.msg = f"the model has {count:,} parameters"
    return not isinstance(record.msg, DictConfig) and not str(record.msg).startswith(_NOISE)


def _is_warning(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.WARNING


def drop_noise() -> None:
    """fairseq's log opens with its whole configuration, and counts the weights twice."""
    filters = dict.fromkeys(_LOGGERS, _readable) | {"fairseq.tasks.fairseq_task": _is_warning}
    for name, keep in filters.items():
        logging.getLogger(name).addFilter(keep)
        changes.callback(logging.getLogger(name).removeFilter, keep)

    # These warnings are about fairseq's own code, and a user can do nothing about them.
    before = list(warnings.filters)
    warnings.filterwarnings("ignore", r"`torch\.cuda\.amp\.|'pin_memory' argument is set")
    warnings.filterwarnings("ignore", module="hydra|fairseq.dataclass")
    warnings.filterwarnings("ignore", r"(?s).*\bHydra 1\.1\b")
    added = [entry for entry in warnings.filters if entry not in before]

    @changes.callback
    def warn_again() -> None:
        warnings.filters[:] = [entry for entry in warnings.filters if entry not in added]  # type: ignore[index]


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            report("notice", text=f"warning: {record.getMessage()}")


def serve_pgn_train() -> None:
    """If `pgn train` started this run, end with it, and hand it the progress and the warnings as data."""
    if parent := os.environ.get(PARENT_VARIABLE):
        exit_with_parent(int(parent))
    if EVENTS_VARIABLE not in os.environ:
        return
    make_bar = progress_bar.progress_bar

    def make_reporting_bar(batches: Any, *args: Any, **kwargs: Any) -> Any:
        bar = make_bar(batches, *args, **kwargs)

        def reporting(show: Callable[..., None]) -> Callable[..., None]:
            def show_and_report(stats: Mapping[str, Any], tag: str, step: int) -> None:
                show(stats, tag=tag, step=step)
                numbers = {name: value for name, value in stats.items() if isinstance(value, int | float)}
                report(tag, epoch=kwargs["epoch"], done=batches.n / max(len(batches), 1), **numbers)

            return show_and_report

        bar.log, bar.print = reporting(bar.log), reporting(bar.print)
        return bar

    changes.enter_context(mock.patch.object(progress_bar, "progress_bar", make_reporting_bar))
    logger, handler = logging.getLogger("pgn_fairseq"), _Notices()
    logger.addHandler(handler)
    changes.callback(logger.removeHandler, handler)
