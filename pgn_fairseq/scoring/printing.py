"""A report of scores, laid out for reading in a terminal."""

from typing import Any

from pgn_fairseq.scoring.faults import FAULT_NAMES
from pgn_fairseq.scoring.measures import LOWER_IS_BETTER
from pgn_fairseq.scoring.report import NGRAM_SIZES
from pgn_fairseq.settings.jobs import EXACT, JOBS, SUMMARY

SCORE_NAMES = {
    "rouge1": "ROUGE-1",
    "rouge2": "ROUGE-2",
    "rougeL": "ROUGE-L",
    "rougeLsum": "ROUGE-Lsum",
    "bleu": "BLEU",
    "chrf": "chrF",
    "exact": "exact match",
    "cer": "char. errors",
    "valid_json": "valid JSON",
    "field_f1": "field F1",
    "edit_precision": "edit precision",
    "edit_recall": "edit recall",
    "edit_f1": "edit F1",
}
_RATES = {"repeated_ngrams": "repeated", "novel_ngrams": "not in source"}


def score_names(scores: dict[str, Any], job: str | None = None) -> dict[str, str]:
    """The display names of the scores that are present, with those that fit the job first.

    Without a job, scores of JSON or of edits imply an exact job, and anything else is taken for a summary.
    """
    job = job or (EXACT if scores.keys() & {"valid_json", "edit_f1"} else SUMMARY)
    return {key: SCORE_NAMES[key] for key in (*JOBS[job].scores, *SCORE_NAMES) if key in scores}


def better_system(key: str, test: dict[str, Any]) -> str | None:
    """Which system, "A" or "B", wins the paired test of that score. None if the difference is noise."""
    if not test["differs"]:
        return None
    a_is_lower = test["difference"] < 0
    if key in LOWER_IS_BETTER:
        return "A" if a_is_lower else "B"
    return "B" if a_is_lower else "A"


def format_report(report: dict[str, Any]) -> str:
    """Lay out what `report.score` returns."""
    return "\n".join([*_score_lines(report), "", *_fault_lines(report), "", *_rate_lines(report)])


def format_comparison(comparison: dict[str, Any]) -> str:
    """Lay out what `compare.compare` returns."""
    title = f"{comparison['examples']:,} texts"
    lines = [f"{title:<14}{'A':>6}{'B':>8}{'A - B':>9}{'95% interval':>20}{'p':>7}"]
    for key, name in score_names(comparison).items():
        row = comparison[key]
        interval = "{:+.2f} to {:+.2f}".format(*row["interval"])
        better = better_system(key, row)
        verdict = f"{better} is better" if better else "within noise"
        scores = f"{row['a']:6.2f}{row['b']:8.2f}{row['difference']:+9.2f}"
        lines.append(f"{name:<14}{scores}{interval:>20}{row['p']:7.3f}  {verdict}")
    return "\n".join(lines)


def _score_lines(report: dict[str, Any]) -> list[str]:
    baseline = report.get("baseline")
    title = f"{report['examples']:,} texts"
    lines = [f"{title:<14} score   95% interval{'  baseline' if baseline else ''}  settings"]
    for key, name in score_names(report).items():
        interval = "{:.2f}-{:.2f}".format(*report["intervals"][key])
        baseline_cell = f"{baseline[key]:10.2f}" if baseline else ""
        lines.append(f"{name:<14}{report[key]:6.2f}{interval:>15}{baseline_cell}  {report['settings'][key]}")
    if baseline:
        lines.append(f"The baseline is {baseline['name']}: the best output that needs no model.")
    return lines


def _fault_lines(report: dict[str, Any]) -> list[str]:
    faults = report["faults"]
    lines = [f"{'texts with':<22}" + "".join(f"{f'{side}s':>16}" for side in faults)]
    for key in faults["output"]:
        cells = (f"{side[key]['texts']:>9,}{side[key]['percent']:6.1f}%" for side in faults.values())
        lines.append(f"{FAULT_NAMES[key]:<22}" + "".join(cells))
    return lines


def _rate_lines(report: dict[str, Any]) -> list[str]:
    lines = [f"{'% of n-grams':<26}" + "".join(f"{f'n={n}':>7}" for n in NGRAM_SIZES)]
    for key, name in _RATES.items():
        for side, rates in report.get(key, {}).items():
            lines.append(f"{f'{name}, {side}':<26}" + "".join(f"{rate:7.1f}" for rate in rates.values()))
    return lines
