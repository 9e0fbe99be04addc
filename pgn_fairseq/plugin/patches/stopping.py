"""The best score and --patience, across resuming and across the start of the coverage loss."""

import logging
import math
from typing import Any

from fairseq import checkpoint_utils
from fairseq.trainer import Trainer

from pgn_fairseq.plugin.patches.commands import running

logger = logging.getLogger(__name__)

STATE_KEY = "pgn_stopping"


class Stopping:
    """fairseq keeps the best score and the patience count on two functions, and saves only the score."""

    def __init__(self, trainer: Trainer, saved: dict[str, Any]) -> None:
        self._trainer = trainer
        self._counters = [vars(module.should_stop_early) for module in running("train")]
        self._judged_with_coverage = saved.get("judged_with_coverage", False)
        for counter in self._counters:
            counter.clear()
            counter.update(saved.get("patience", {}))
        begin_valid_epoch = trainer.begin_valid_epoch

        def begin_validation(epoch: int) -> None:
            self._before_validation()
            begin_valid_epoch(epoch)

        trainer.begin_valid_epoch = begin_validation

    def state(self) -> dict[str, Any]:
        patience = {name: value for counter in self._counters for name, value in counter.items()}
        return {"patience": patience, "judged_with_coverage": self._judged_with_coverage}

    @property
    def awaits_coverage(self) -> bool:
        return self._trainer.get_criterion().awaits_coverage(self._trainer.get_model())

    @property
    def is_over(self) -> bool:
        """Whether the run has reached --max-update or --patience. Resumed, fairseq would still train on."""
        cfg = self._trainer.cfg
        updates = self._trainer.get_num_updates()
        waited = self.state()["patience"].get("num_runs", 0)
        return 0 < cfg.optimization.max_update <= updates or 0 < cfg.checkpoint.patience <= waited

    def _before_validation(self) -> None:
        """Keep patience from running out before the coverage loss starts, and then forget the best loss."""
        just_started = self._trainer.get_model().has_coverage_started and not self._judged_with_coverage
        by_loss = not self._trainer.cfg.checkpoint.maximize_best_checkpoint_metric
        if self.awaits_coverage or just_started:
            for counter in self._counters:
                counter.clear()
        if just_started:
            self._judged_with_coverage = True
            logger.info("the coverage loss is on")
            if by_loss:
                vars(checkpoint_utils.save_checkpoint).pop("best", None)

    def warn_if_too_short(self, batches_per_epoch: int) -> None:
        limits = self._trainer.cfg.optimization
        start = self._trainer.get_criterion().coverage_start_update
        per_epoch = math.ceil(batches_per_epoch / limits.update_freq[-1])
        last = min(
            (limit for limit in (limits.max_update, limits.max_epoch * per_epoch) if limit), default=None
        )
        if self.awaits_coverage and last is not None and last <= start:
            logger.warning(
                "this run ends at update %d, before the coverage loss starts after update %d. "
                "Train longer, or lower --coverage-start-update.", last, start,
            )  # fmt: skip
