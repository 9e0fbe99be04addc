"""Likelihood over the extended vocabulary, plus the coverage loss."""

import math
from typing import Any

from fairseq import utils
from fairseq.criterions import FairseqCriterion, register_criterion
from fairseq.logging import metrics
from fairseq.tasks import FairseqTask
from torch import Tensor

from pgn_fairseq.plugin.config import CRITERION, CriterionConfig
from pgn_fairseq.plugin.model import PgnModel
from pgn_fairseq.spec.bounds import require


@register_criterion(CRITERION, dataclass=CriterionConfig)
class PgnLoss(FairseqCriterion):
    def __init__(
        self, task: FairseqTask, coverage_weight: float, coverage_start_update: int, label_smoothing: float
    ) -> None:
        super().__init__(task)
        require("coverage_weight", coverage_weight, 0)
        require("coverage_start_update", coverage_start_update, 0)
        require("label_smoothing", label_smoothing, 0, 1)
        self.coverage_weight, self.coverage_start_update = coverage_weight, coverage_start_update
        self.label_smoothing = label_smoothing

    def awaits_coverage(self, model: PgnModel) -> bool:
        """Whether there is a coverage loss that has not started yet."""
        return bool(self.coverage_weight) and not model.network.config.no_coverage and not model.coverage_on

    def forward(
        self, model: PgnModel, sample: dict[str, Any], reduce: bool = True
    ) -> tuple[Tensor, int, dict[str, Any]]:
        if model.training and self.awaits_coverage(model) and model.num_updates >= self.coverage_start_update:
            model.coverage_on.fill_(1)
        losses = model(sample["sources"], sample["targets"])
        loss = losses.total(self.label_smoothing, self.coverage_weight if model.coverage_on else 0.0)
        count = sample["ntokens"]
        # Python floats: one numpy scalar here would keep the checkpoint from loading with weights_only.
        return loss, count, {
            "loss": loss.item(),
            "nll_loss": losses.nll.sum().item(),
            "coverage_loss": losses.coverage.sum().item(),
            "p_gen": losses.p_gen.sum().item(),
            "ntokens": count,
            "nsentences": len(sample["target"]),
            "sample_size": count,
        }  # fmt: skip

    @staticmethod
    def reduce_metrics(logging_outputs: list[dict[str, Any]]) -> None:
        """Means per token. As everywhere in fairseq, `loss` and `nll_loss` are in bits."""
        count = int(sum(log.get("ntokens", 0) for log in logging_outputs))
        for name, unit in (
            ("loss", math.log(2)),
            ("nll_loss", math.log(2)),
            ("coverage_loss", 1),
            ("p_gen", 1),
        ):
            total = float(sum(log.get(name, 0) for log in logging_outputs))
            metrics.log_scalar(name, total / max(count, 1) / unit, count, round=3)
        metrics.log_derived("ppl", lambda meters: utils.get_perplexity(meters["nll_loss"].avg))

    @staticmethod
    def logging_outputs_can_be_summed() -> bool:
        return True
