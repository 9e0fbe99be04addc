"""Handing a run's progress and warnings to `pgn train` as data. fairseq only prints them."""

import logging
import os
from collections.abc import Callable, Mapping
from typing import Any
from unittest import mock

from fairseq.logging import progress_bar

from pgn_fairseq.plugin.patches.commands import changes
from pgn_fairseq.progress import EVENTS_VARIABLE, report


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            report("notice", text=f"warning: {record.getMessage()}")


def begin() -> None:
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
