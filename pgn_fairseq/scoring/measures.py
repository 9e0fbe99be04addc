"""All scores in one form: counts for each example, and a function of their sums. One judges each job."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import NamedTuple, TypeVar

from sacrebleu.metrics.base import Metric

from pgn_fairseq import __version__
from pgn_fairseq.errors import PgnError
from pgn_fairseq.hardware import usable_cores
from pgn_fairseq.scoring import bleu, exact
from pgn_fairseq.scoring.bootstrap import FromTotals, Rows, rate
from pgn_fairseq.scoring.edits import edit_counts, field_to_edit
from pgn_fairseq.scoring.exact import is_exact
from pgn_fairseq.scoring.rouge import ROUGE_KEYS, all_rouge_scores, rouge_f1
from pgn_fairseq.scoring.units import single_spaced
from pgn_fairseq.settings.jobs import JOBS
from pgn_fairseq.text.edits import field_of
from pgn_fairseq.text.lines import from_line
from pgn_fairseq.workers import Workers

Example = TypeVar("Example")
Counts = TypeVar("Counts")

LOWER_IS_BETTER = frozenset({"cer"})
_BATCH_SIZE = 500
_MOST_PROCESSES = 8
_FEWEST_FOR_WORKERS = 5000  # Fewer examples are scored before a worker has imported its libraries.


class Measure(NamedTuple):
    rows: Rows  # One for each example.
    from_totals: FromTotals
    settings: str

    @property
    def value(self) -> float:
        return self.from_totals([math.fsum(column) for column in zip(*self.rows, strict=True)])


def measure(
    systems: list[list[str]], references: list[list[str]], lowercase: bool, sources: list[str] | None = None
) -> list[dict[str, Measure]]:
    """All scores of each system, given each one's outputs for the same references."""
    field = field_to_edit(sources, references) if sources else None
    counter = _ExampleCounter(
        bleu.bleu_tokenizer(references), lowercase, exact.need_json_scores(references), field
    )
    examples = zip(zip(*systems, strict=True), references, sources or [""] * len(references), strict=True)
    by_example = for_each_example(counter, list(examples))
    definitions = _definitions(counter, references)
    return [
        {key: Measure([counts[key] for counts in examples], *definitions[key]) for key in definitions}
        for examples in zip(*by_example, strict=True)
    ]


@dataclass
class _ExampleCounter:
    """Gives one example's row of every score, for each system's output."""

    bleu_tokenizer: str
    lowercase: bool
    scores_json: bool
    edited_field: int | None  # The field of the sources that the references mostly keep.

    def sacrebleu_metrics(self) -> dict[str, Metric]:
        return {
            "bleu": bleu.bleu_metric(self.bleu_tokenizer, self.lowercase),
            "chrf": bleu.chrf_metric(self.lowercase),
        }

    def __call__(self, example: tuple[Sequence[str], list[str], str]) -> list[dict[str, Sequence[float]]]:
        outputs, references, source = example
        rows = [self._rows_without_sacrebleu(output, references, source) for output in outputs]
        for key, metric in self.sacrebleu_metrics().items():
            statistics = bleu.statistics_of_outputs(metric, outputs, references)
            for row, counts in zip(rows, statistics, strict=True):
                row[key] = tuple(counts)
        return rows

    def _rows_without_sacrebleu(
        self, output: str, references: list[str], source: str
    ) -> dict[str, Sequence[float]]:
        rows: dict[str, Sequence[float]] = {
            key: (score,) for key, score in all_rouge_scores(output, references).items()
        }
        rows["exact"] = exact.is_exact(output, references, self.lowercase), 1
        rows["cer"] = exact.character_errors(output, references, self.lowercase)
        if self.scores_json:
            rows["valid_json"] = exact.is_valid_json(output), 1
            rows["field_f1"] = exact.field_counts(output, references, self.lowercase)
        if self.edited_field is not None:
            texts = [field_of(from_line(source), self.edited_field), from_line(output), *references]
            source, output, *references = map(str.lower, texts) if self.lowercase else texts
            right, made, wanted = edit_counts(source, output, references)
            rows["edit_precision"] = right, made
            rows["edit_recall"] = right, wanted
            rows["edit_f1"] = 2 * right, made + wanted
        return rows


def _definitions(counter: _ExampleCounter, references: list[list[str]]) -> dict[str, tuple[FromTotals, str]]:
    """For each score, how it follows from the sums of its rows, and its settings in words."""
    definitions: dict[str, tuple[FromTotals, str]] = {}
    level = {"rougeL": "one sequence, ", "rougeLsum": "summary-level, "}
    best = "best reference, " if any(len(group) > 1 for group in references) else ""
    for key in ROUGE_KEYS:
        settings = f"f1, stemmed, {level.get(key, '')}{best}pgn {__version__}"
        definitions[key] = (lambda totals: totals[0] / len(references)), settings
    for key, metric in counter.sacrebleu_metrics().items():
        definitions[key] = partial(bleu.score_from_statistics, metric), bleu.signature(metric, references)
    case = "in any case" if counter.lowercase else "case counts"
    definitions["exact"] = _percentage, case
    definitions["cer"] = _percentage, f"edits in 100 characters of reference, at most 100; {case}"
    if counter.scores_json:
        definitions["exact"] = _percentage, f"{case}; spacing and the order of keys do not count"
        definitions["valid_json"] = _percentage, "with no key twice"
        definitions["field_f1"] = _percentage, f"keys with their values; {case}"
    if counter.edited_field is not None:
        for key in ("edit_precision", "edit_recall", "edit_f1"):
            definitions[key] = _percentage, f"over the source's changed words; {case}"
    return definitions


def _percentage(totals: list[float]) -> float:
    part, whole = totals
    if not whole:
        return 100.0 if part else 0.0
    return min(rate([(part, whole)]), 100.0)


def check_aligned(outputs: list[str], references: list[list[str]], sources: list[str] | None = None) -> None:
    if not outputs:
        raise PgnError("there are no outputs to score.")
    for name, texts in (("references", references), ("sources", sources)):
        if texts is not None and len(texts) != len(outputs):
            raise PgnError(f"there are {len(outputs)} outputs, but {name} for {len(texts)}.")
    if any(isinstance(group, str) for group in references):
        raise PgnError("give a list of references for each output, even if there is one: [[text], ...].")


def for_each_example(count: Callable[[Example], Counts], examples: Sequence[Example]) -> list[Counts]:
    """Count on all cores. `count` may be sent to another process, so pickle must be able to store it."""
    if len(examples) < _FEWEST_FOR_WORKERS:
        return list(map(count, examples))
    batches = [examples[start : start + _BATCH_SIZE] for start in range(0, len(examples), _BATCH_SIZE)]
    workers: Workers[list[Counts]] = Workers()
    results = workers.map(partial(_count_batch, count), batches, min(usable_cores(), _MOST_PROCESSES))
    return list(chain.from_iterable(results))


def _count_batch(count: Callable[[Example], Counts], batch: Sequence[Example]) -> list[Counts]:
    return list(map(count, batch))


class JobMetric:
    def __init__(self, job: str, references: list[list[str]], lowercase: bool = False) -> None:
        """`references` decide how BLEU finds words. `lowercase` is for a model that writes no capitals."""
        self._traits = JOBS[job]
        self.name = self._traits.metric_name
        self._lowercase = lowercase
        self._bleu = None
        if self._traits.metric == "bleu":
            self._bleu = bleu.bleu_metric(bleu.bleu_tokenizer(references), lowercase)

    def rows(self, outputs: list[str], references: list[list[str]]) -> list[Sequence[float]]:
        """For each example, counts that add up over examples."""
        if self._bleu:
            return list(bleu.example_statistics(self._bleu, outputs, references))
        examples = zip(outputs, references, strict=True)
        if self._traits.has_one_answer:
            return [(100 * self.quality(*example), 1) for example in examples]
        scores = (rouge_f1(*example) for example in examples)
        return [((rouge.rouge2 + rouge.rougeL) / 2, 1) for rouge in scores]

    def from_totals(self, totals: list[float]) -> float:
        """The score, from 0 to 100, given the column sums of `rows`."""
        return bleu.score_from_statistics(self._bleu, totals) if self._bleu else totals[0] / totals[1]

    def measure(self, outputs: list[str], references: list[list[str]]) -> Measure:
        return Measure(self.rows(outputs, references), self.from_totals, self.name)

    def quality(self, output: str, references: list[str]) -> float:
        """What confidence predicts, from 0 to 1: whether an exact output is right, and else its ROUGE-L."""
        if self._traits.has_one_answer:
            return float(
                is_exact(single_spaced(output), list(map(single_spaced, references)), self._lowercase)
            )
        return rouge_f1(output, references).rougeL / 100
