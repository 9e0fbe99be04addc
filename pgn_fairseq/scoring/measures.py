"""The six scores in one form: counts for each example, and a function of their sums."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from pgn_fairseq import __version__
from pgn_fairseq.errors import PgnError
from pgn_fairseq.scoring import bleu
from pgn_fairseq.scoring.rouge import ROUGE_KEYS, rouge_scores


class Measure(NamedTuple):
    rows: Sequence[Sequence[float]]  # One for each example.
    from_totals: Callable[[list[float]], float]
    settings: str

    @property
    def value(self) -> float:
        return self.from_totals([math.fsum(column) for column in zip(*self.rows, strict=True)])


def measure(outputs: list[str], references: list[list[str]], lowercase: bool) -> dict[str, Measure]:
    per_example = rouge_scores(outputs, references)
    level = {"rougeL": "one sequence, ", "rougeLsum": "summary-level, "}
    best = "best reference, " if any(len(own) > 1 for own in references) else ""
    measures = {
        key: Measure(
            [[scores[key]] for scores in per_example],
            lambda totals: totals[0] / len(outputs),
            f"f1, stemmed, {level.get(key, '')}{best}pgn {__version__}",
        )
        for key in ROUGE_KEYS
    }
    metrics = {
        "bleu": bleu.bleu_metric(bleu.bleu_tokenizer(references), lowercase),
        "chrf": bleu.chrf_metric(lowercase),
    }
    for key, metric in metrics.items():
        rows = bleu.example_statistics(metric, outputs, references)
        from_totals = partial(bleu.score_from_statistics, metric)
        measures[key] = Measure(rows, from_totals, f"sacrebleu {metric.get_signature()}")
    return measures


def check_aligned(outputs: list[str], references: list[list[str]], sources: list[str] | None = None) -> None:
    if not outputs:
        raise PgnError("there are no outputs to score.")
    for name, texts in (("references", references), ("sources", sources)):
        if texts is not None and len(texts) != len(outputs):
            raise PgnError(f"there are {len(outputs)} outputs, but {name} for {len(texts)}.")
    if any(isinstance(own, str) for own in references):
        raise PgnError("give a list of references for each output, even if there is one: [[text], ...].")
