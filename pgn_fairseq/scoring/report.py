"""All scores of one set of outputs, each with its confidence interval and its settings."""

from functools import partial
from statistics import fmean
from typing import Any

from pgn_fairseq import __version__
from pgn_fairseq.errors import PgnError
from pgn_fairseq.scoring import bleu
from pgn_fairseq.scoring.bootstrap import bootstrap_interval, mean_interval
from pgn_fairseq.scoring.ngrams import novel_ngram_rate, repeated_ngram_rate
from pgn_fairseq.scoring.rouge import ROUGE_KEYS, rouge_scores
from pgn_fairseq.scoring.units import given_references, split_sentences

NGRAM_SIZES = (1, 2, 3, 4)


def score(
    outputs: list[str], references: list[list[str]], sources: list[str] | None = None, lowercase: bool = False
) -> dict[str, Any]:
    """What `pgn score --json` prints. `references[i]` are the references of `outputs[i]`.

    ROUGE always ignores case; `lowercase` makes BLEU and chrF do so too.
    """
    _check(outputs, references, sources)
    report = _overlap_scores(outputs, references, lowercase)
    report["examples"] = len(outputs)
    texts = {"output": [[output] for output in outputs], "reference": list(map(given_references, references))}
    report["repeated_ngrams"] = {
        side: {str(n): repeated_ngram_rate((text for own in groups for text in own), n) for n in NGRAM_SIZES}
        for side, groups in texts.items()
    }
    if sources is not None:
        report["novel_ngrams"] = {side: _novelty(sources, groups) for side, groups in texts.items()}
        baseline = _overlap_scores([lead3(source) for source in sources], references, lowercase)
        report["lead3"] = {key: baseline[key] for key in baseline["settings"]}
    return report


def lead3(source: str) -> str:
    """The usual baseline for summaries: the source's first three sentences."""
    return "\n".join(split_sentences(source)[:3])


def _check(outputs: list[str], references: list[list[str]], sources: list[str] | None) -> None:
    if not outputs:
        raise PgnError("there are no outputs to score.")
    for name, texts in (("references", references), ("sources", sources)):
        if texts is not None and len(texts) != len(outputs):
            raise PgnError(f"there are {len(outputs)} outputs, but {name} for {len(texts)}.")
    if any(isinstance(own, str) for own in references):
        raise PgnError("give a list of references for each output, even if there is one: [[text], ...].")


def _overlap_scores(outputs: list[str], references: list[list[str]], lowercase: bool) -> dict[str, Any]:
    values: dict[str, float] = {}
    intervals: dict[str, tuple[float, float]] = {}
    settings: dict[str, str] = {}

    per_example = rouge_scores(outputs, references)
    level = {"rougeL": "one sequence, ", "rougeLsum": "summary-level, "}
    best = "best reference, " if any(len(own) > 1 for own in references) else ""
    for key in ROUGE_KEYS:
        column = [scores[key] for scores in per_example]
        values[key], intervals[key] = fmean(column), mean_interval(column)
        settings[key] = f"f1, stemmed, {level.get(key, '')}{best}pgn {__version__}"

    metrics = {
        "bleu": bleu.bleu_metric(bleu.bleu_tokenizer(references), lowercase),
        "chrf": bleu.chrf_metric(lowercase),
    }
    for key, metric in metrics.items():
        rows = bleu.example_statistics(metric, outputs, references)
        from_totals = partial(bleu.score_from_statistics, metric)
        values[key] = from_totals([sum(counts) for counts in zip(*rows, strict=True)])
        intervals[key] = bootstrap_interval(rows, from_totals)
        settings[key] = f"sacrebleu {metric.get_signature()}"
    return {**values, "intervals": intervals, "settings": settings}


def _novelty(sources: list[str], groups: list[list[str]]) -> dict[str, float]:
    pairs = [(source, text) for source, own in zip(sources, groups, strict=True) for text in own]
    return {str(n): novel_ngram_rate(pairs, n) for n in NGRAM_SIZES}
