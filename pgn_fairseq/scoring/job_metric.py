"""The one score by which each kind of job is judged: in training, in tuning and in the report."""

from collections.abc import Sequence

from pgn_fairseq.scoring import bleu
from pgn_fairseq.scoring.exact import is_exact
from pgn_fairseq.scoring.measures import Measure
from pgn_fairseq.scoring.rouge import rouge_f1
from pgn_fairseq.scoring.units import single_spaced
from pgn_fairseq.settings.jobs import JOBS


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
