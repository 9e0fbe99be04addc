"""A report of scores, laid out for reading in a terminal."""

from typing import Any

from pgn_fairseq.scoring.report import NGRAM_SIZES

_NAMES = {
    "rouge1": "ROUGE-1",
    "rouge2": "ROUGE-2",
    "rougeL": "ROUGE-L",
    "rougeLsum": "ROUGE-Lsum",
    "bleu": "BLEU",
    "chrf": "chrF",
}
_RATES = {"repeated_ngrams": "repeated", "novel_ngrams": "not in source"}


def format_report(report: dict[str, Any]) -> str:
    """Lay out what `report.score` returns."""
    return "\n".join([*_score_lines(report), "", *_rate_lines(report)])


def _score_lines(report: dict[str, Any]) -> list[str]:
    baseline = report.get("lead3")
    title = f"{report['examples']:,} texts"
    lines = [f"{title:<14} score   95% interval{'  lead-3' if baseline else ''}  settings"]
    for key, name in _NAMES.items():
        interval = "{:.2f}-{:.2f}".format(*report["intervals"][key])
        lead = f"{baseline[key]:8.2f}" if baseline else ""
        lines.append(f"{name:<14}{report[key]:6.2f}{interval:>15}{lead}  {report['settings'][key]}")
    return lines


def _rate_lines(report: dict[str, Any]) -> list[str]:
    lines = [f"{'% of n-grams':<26}" + "".join(f"{f'n={n}':>7}" for n in NGRAM_SIZES)]
    for key, name in _RATES.items():
        for side, rates in report.get(key, {}).items():
            lines.append(f"{f'{name}, {side}':<26}" + "".join(f"{rate:7.1f}" for rate in rates.values()))
    return lines
