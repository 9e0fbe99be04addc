"""All scores of one set of outputs, each with its confidence interval and its settings."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from pgn_fairseq.scoring.baseline import LEAD3, Baseline, best_baseline
from pgn_fairseq.scoring.bootstrap import bootstrap_interval, rate
from pgn_fairseq.scoring.edits import field_to_edit
from pgn_fairseq.scoring.exact import need_json_scores
from pgn_fairseq.scoring.faults import FaultFinder
from pgn_fairseq.scoring.measures import JobMetric, Measure, check_aligned, for_each_example, measure
from pgn_fairseq.scoring.units import (
    given_references,
    ngrams,
    novel_ngram_counts,
    repeated_ngram_counts,
    split_words,
)
from pgn_fairseq.settings.jobs import EXACT, SUMMARY

NGRAM_SIZES = (1, 2, 3, 4)


class ReportWithMeasures(NamedTuple):
    """A report, and each example's counts behind it, from which a paired test can be made."""

    report: dict[str, Any]
    measures: dict[str, Measure]
    baseline_measures: dict[str, Measure]  # Empty without a baseline.


def score(
    outputs: list[str], references: list[list[str]], sources: list[str] | None = None, lowercase: bool = False
) -> dict[str, Any]:
    """What `pgn score --json` prints. `references[i]` are the references of `outputs[i]`.

    ROUGE always ignores case; `lowercase` makes the other scores do so too.
    """
    check_aligned(outputs, references, sources)
    baseline = None
    if sources is not None:
        is_exact = need_json_scores(references) or field_to_edit(sources, references) is not None
        metric = JobMetric(EXACT if is_exact else SUMMARY, references, lowercase)
        baseline = best_baseline(sources, references, metric)
    return score_beside(baseline, outputs, references, sources, lowercase).report


def score_beside(
    baseline: Baseline | None,
    outputs: list[str],
    references: list[list[str]],
    sources: list[str] | None,
    lowercase: bool,
) -> ReportWithMeasures:
    """`score`, for a caller that knows the job and the training pairs, and so has found a better baseline."""
    systems = [outputs]
    if baseline and sources:
        systems.append(list(map(baseline.output, sources)))
        if baseline.name != LEAD3.name:
            systems.append(list(map(LEAD3.output, sources)))
    measures, *of_baselines = measure(systems, references, lowercase, sources)
    report: dict[str, Any] = _values(measures)
    report["intervals"] = {
        key: bootstrap_interval(measured.rows, measured.from_totals) for key, measured in measures.items()
    }
    report["settings"] = {key: measured.settings for key, measured in measures.items()}
    report["examples"] = len(outputs)
    report |= _wording(outputs, list(map(given_references, references)), sources)
    if not baseline or not of_baselines:
        return ReportWithMeasures(report, measures, {})
    report["baseline"] = {"name": baseline.name, **_values(of_baselines[0])}
    report["lead3"] = _values(of_baselines[-1])
    return ReportWithMeasures(report, measures, of_baselines[0])


def _values(measures: dict[str, Measure]) -> dict[str, float]:
    return {key: measured.value for key, measured in measures.items()}


class _TextCounts(NamedTuple):
    faults: dict[str, int]
    repeated: tuple[tuple[int, int], ...]  # One for each of `NGRAM_SIZES`.
    novel: tuple[tuple[int, int], ...]


def _wording(outputs: list[str], references: list[list[str]], sources: list[str] | None) -> dict[str, Any]:
    """Faults, repeated n-grams and novel n-grams, of the outputs and of the references."""
    finder = FaultFinder.fit(sources or [], references)
    groups = [[output, *group] for output, group in zip(outputs, references, strict=True)]
    given: Sequence[str | None] = sources or [None] * len(groups)
    examples = list(zip(groups, given, strict=True))
    counted = for_each_example(partial(_count, finder), examples)
    sides = {
        "output": [example[0] for example in counted],
        "reference": [text for example in counted for text in example[1:]],
    }
    report: dict[str, Any] = {
        "repeated_ngrams": {side: _rates([text.repeated for text in texts]) for side, texts in sides.items()},
        "faults": {side: _tally([text.faults for text in texts]) for side, texts in sides.items()},
    }
    if sources is not None:
        report["novel_ngrams"] = {
            side: _rates([text.novel for text in texts]) for side, texts in sides.items()
        }
    return report


def _count(finder: FaultFinder, example: tuple[list[str], str | None]) -> list[_TextCounts]:
    texts, source = example
    source_words = split_words(source or "")
    in_source = {n: set(ngrams(source_words, n)) for n in NGRAM_SIZES}
    counts = []
    for text in texts:
        words = split_words(text)
        faults = {key: len(found) for key, found in finder.find(text, source).items()}
        repeated = tuple(repeated_ngram_counts(words, n) for n in NGRAM_SIZES)
        novel = tuple(novel_ngram_counts(words, in_source[n], n) for n in NGRAM_SIZES)
        counts.append(_TextCounts(faults, repeated, novel))
    return counts


def _rates(by_text: list[tuple[tuple[int, int], ...]]) -> dict[str, float]:
    return {str(n): rate([counts[place] for counts in by_text]) for place, n in enumerate(NGRAM_SIZES)}


def _tally(by_text: list[dict[str, int]]) -> dict[str, dict[str, float]]:
    """Each fault's `count`, the number of `texts` that have it, and their `percent`."""
    tally = {}
    for key in by_text[0]:
        sizes = [faults[key] for faults in by_text]
        texts = sum(map(bool, sizes))
        tally[key] = {"count": sum(sizes), "texts": texts, "percent": 100 * texts / len(by_text)}
    return tally
