"""Likelihood over the extended vocabulary, plus the coverage loss."""

import math
from typing import Any

import torch
from fairseq import utils
from fairseq.criterions import FairseqCriterion, register_criterion
from fairseq.logging import metrics
from fairseq.tasks import FairseqTask
from torch import Tensor

from pgn_fairseq.plugin.flags import CriterionConfig
from pgn_fairseq.plugin.model import PgnModel
from pgn_fairseq.settings.network import CRITERION

# The logged means per token, with their units. As everywhere in fairseq, `loss` and `nll_loss` are in bits.
_UNITS = {"loss": math.log(2), "nll_loss": math.log(2), "coverage_loss": 1, "p_gen": 1}


@register_criterion(CRITERION, dataclass=CriterionConfig)
class PgnLoss(FairseqCriterion):
    def __init__(
        self, task: FairseqTask, coverage_weight: float, coverage_start_update: int, label_smoothing: float
    ) -> None:
        super().__init__(task)
        self.coverage_weight, self.coverage_start_update = coverage_weight, coverage_start_update
        self.label_smoothing = label_smoothing

    def awaits_coverage(self, model: PgnModel) -> bool:
        """Whether there is a coverage loss that has not started yet."""
        has_coverage_loss = bool(self.coverage_weight) and not model.network.config.no_coverage
        return has_coverage_loss and not model.has_coverage_started

    def forward(
        self, model: PgnModel, sample: dict[str, Any], reduce: bool = True
    ) -> tuple[Tensor, int, dict[str, Any]]:
        if model.training and self.awaits_coverage(model) and model.num_updates >= self.coverage_start_update:
            model.start_coverage()
        losses = model(sample["sources"], sample["targets"], sample["real_rows"], sample["subwords"])
        loss = losses.total(self.label_smoothing, self.coverage_weight if model.has_coverage_started else 0.0)
        count = sample["ntokens"]
        # The sums stay on the device until the update is over.
        sums = torch.stack([loss, losses.nll.sum(), losses.coverage.sum(), losses.p_gen.sum()]).detach()
        counts = {"ntokens": count, "nsentences": len(sample["target"]), "sample_size": count}
        return loss, count, dict(zip(_UNITS, sums, strict=True)) | counts

    @staticmethod
    def reduce_metrics(logging_outputs: list[dict[str, Any]]) -> None:
        """Log means per token. This is the one place in an update where our code waits for a GPU."""
        count = int(sum(log["ntokens"] for log in logging_outputs))
        sums = [torch.stack([log[name] for name in _UNITS]) for log in logging_outputs]
        # These must be Python floats. A numpy scalar would keep a checkpoint from loading with weights_only.
        batches = torch.stack(sums).tolist() if sums else []
        for column, (name, unit) in enumerate(_UNITS.items()):
            total = sum(batch[column] for batch in batches)
            metrics.log_scalar(name, total / max(count, 1) / unit, count, round=3)
        metrics.log_derived("ppl", lambda meters: utils.get_perplexity(meters["nll_loss"].avg))

    @staticmethod
    def logging_outputs_can_be_summed() -> bool:
        return True
