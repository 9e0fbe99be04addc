"""ROUGE and BLEU of the validation set during training."""

import logging
from statistics import fmean
from typing import Any

from fairseq.logging import metrics

from pgn_fairseq.scoring import bleu
from pgn_fairseq.scoring.rouge import ROUGE_KEYS, rouge_scores
from pgn_fairseq.text.lines import to_line

logger = logging.getLogger(__name__)

SAMPLES_SHOWN = 3
_BLEU_COUNTS = [f"_bleu_{index}" for index in range(10)]  # fairseq does not print names that start with _.


def rouge_totals(outputs: list[str], references: list[str]) -> dict[str, float]:
    scores = rouge_scores(outputs, [[reference] for reference in references])
    return {key: float(sum(own[key] for own in scores)) for key in ROUGE_KEYS}


def bleu_totals(outputs: list[str], references: list[str], tokenizer: str) -> dict[str, int]:
    counts = bleu.bleu_statistics(outputs, [[reference] for reference in references], tokenizer)
    return dict(zip(_BLEU_COUNTS, counts, strict=True))


def show_sample(output: str, reference: str) -> None:
    logger.info("sample output:    %s", to_line(output))
    logger.info("sample reference: %s", to_line(reference))


def log_scores(logging_outputs: list[dict[str, Any]]) -> None:
    """The totals add up over batches and processes, so the scores are those of the whole set."""

    def total(name: str) -> float:
        return float(sum(log.get(name, 0) for log in logging_outputs))

    count = total("nsentences")
    if count and any(ROUGE_KEYS[0] in log for log in logging_outputs):
        means = {key: total(key) / count for key in ROUGE_KEYS}
        means["rouge"] = fmean(means[key] for key in ("rouge1", "rouge2", "rougeLsum"))
        for name, mean in means.items():
            metrics.log_scalar(name, mean, count, round=2)
    if any(_BLEU_COUNTS[0] in log for log in logging_outputs):
        for name in _BLEU_COUNTS:
            metrics.log_scalar_sum(name, total(name))
        metrics.log_derived(
            "bleu",
            lambda meters: round(bleu.bleu_from_statistics([meters[name].sum for name in _BLEU_COUNTS]), 2),
        )
