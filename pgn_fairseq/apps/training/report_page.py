"""report.html: one file that answers "can I use this?"."""

import shlex
from collections.abc import Iterable, Sequence
from html import escape
from itertools import count

from pgn_fairseq import __version__
from pgn_fairseq.apps.training.distilling import Distilled
from pgn_fairseq.apps.training.evaluation import Evaluation, Mistake, verdict
from pgn_fairseq.apps.training.report_figures import line_chart, marked_difference
from pgn_fairseq.apps.training.run_folder import RunFolder
from pgn_fairseq.apps.training.training_log import Epoch
from pgn_fairseq.scoring.faults import FAULT_NAMES
from pgn_fairseq.scoring.printing import better_system, score_names
from pgn_fairseq.settings.jobs import JOBS
from pgn_fairseq.viewer.example import WARNINGS, render_example
from pgn_fairseq.viewer.page import asset, render_controls, render_document

_BETTER = {"A": "model", "B": "baseline", None: "unclear"}
_SOURCE_CHARACTERS = 400  # At most this much of a source is shown beside a wrong output.
_STILL_FALLING = 0.98  # A last validation loss below this share of the best earlier one is still falling.


def render_report(
    run: RunFolder, evaluation: Evaluation, epochs: Sequence[Epoch], both: Distilled | None = None
) -> str:
    title = f"Report on {run.path.resolve().name}"
    headline, *details = verdict(evaluation)
    with_encoder = f" with the pretrained encoder {run.record.encoder}" if run.record.encoder else ""
    if both:
        with_encoder += ", and then on texts that this model labelled" * both.takes_small
    about = (
        f"Trained on {evaluation.training_pairs:,} pairs{with_encoder}. The job is "
        f"{evaluation.job}. The figures are those of the exported model, by pgn {__version__}. "
        "This page holds some of your texts."
    )
    caution = "Scores compare wording, and cannot tell true from false. Read these before you decide."
    panels = (
        _scores(evaluation),
        _two_models(evaluation, both) if both else "",
        _faults(evaluation),
        _confidence(run, evaluation),
        _learning(evaluation.job, epochs),
    )
    body = f"""<div class="report">
<h1>{escape(title)}</h1>
<p id="verdict"><strong>{escape(headline)}</strong> {escape(" ".join(details))}</p>
{_note(about)}
<div class="panels">{"".join(panels)}</div>
{_mistakes(evaluation.mistakes)}
<h2>Examples</h2>
{_note(caution)}
</div>
{_examples(evaluation)}"""
    return render_document(title, body, styles=[asset(__package__, "report.css")])


def _scores(evaluation: Evaluation) -> str:
    scores = evaluation.scores
    names = score_names(scores, evaluation.job)
    rows = []
    for key, name in names.items():
        test = evaluation.against_baseline[key]
        low, high = scores["intervals"][key]
        better = _BETTER[better_system(key, test)]
        rows.append([name, f"{scores[key]:.1f}", f"{low:.1f}–{high:.1f}", f"{test['b']:.1f}", better])
    recipes = "".join(_note(f"{name}: {scores['settings'][key]}") for key, name in names.items())
    return _panel(
        "Scores",
        _note(
            f"This job is judged by {evaluation.metric_name}. Each score runs from 0 to 100, and higher is "
            "better but for character errors. The baseline is the best found that needs no model: "
            f"{scores['baseline']['name']}. “Better” is by a paired test at the 5% level."
        ),
        _table(["", "Model", "95% interval", "Baseline", "Better"], rows),
        f"<details><summary>The scores' settings</summary>{recipes}</details>",
    )


def _two_models(evaluation: Evaluation, both: Distilled) -> str:
    rows = [
        [
            name,
            str(model.folder),
            f"{model.score:.1f}",
            f"{model.megabytes:.1f}",
            f"{model.texts_per_second:,.0f}",
        ]
        for name, model in (("With the encoder", both.large), ("Small", both.small))
    ]
    head = ["Model", "Folder", JOBS[evaluation.job].short_metric_name, "MB", "Texts a second"]
    return _panel("The two models", _note(both.choice), _table(head, rows))


def _faults(evaluation: Evaluation) -> str:
    counts = evaluation.scores["faults"]

    def cell(side: str, fault: str) -> str:
        return "{texts:,} ({percent:.1f}%)".format(**counts[side][fault])

    rows = [[name, cell("output", fault), cell("reference", fault)] for fault, name in FAULT_NAMES.items()]
    warned = [
        [WARNINGS.get(warning, warning), f"{texts:,}"] for warning, texts in evaluation.warnings.most_common()
    ]
    return _panel(
        "Inventions and repeats",
        _note(
            "A number or a name is invented if the source lacks it. The references show how much is normal."
        ),
        _table(["Texts with", "Outputs", "References"], rows),
        _table(["Warning", "Texts"], warned) if warned else "",
    )


def _confidence(run: RunFolder, evaluation: Evaluation) -> str:
    title = "Keeping only the surer outputs"
    thresholds = evaluation.thresholds
    everything = thresholds.rows[-1]
    if thresholds.without_confidence == everything.kept:
        reason = _why_no_confidence(evaluation)
        return _panel(title, _note(f"{reason} So --min-confidence is of no use here."))
    quality = "% right" if JOBS[evaluation.job].has_one_answer else "ROUGE-L"
    points = [
        (100 * threshold.kept / everything.kept, 100 * threshold.quality) for threshold in thresholds.rows
    ]
    lines = {"surest first": points, "at random": [(points[0][0], points[-1][1]), points[-1]]}
    rows = [
        [
            f"{threshold.least_confidence:.3f}" if threshold.least_confidence else "no cut",
            f"{threshold.kept:,} ({threshold.kept / everything.kept:.0%})",
            f"{100 * threshold.quality:.1f}",
            "{:.1f}–{:.1f}".format(*(100 * end for end in threshold.interval)),
        ]
        for threshold in thresholds.rows
    ]
    unrated = (
        f"Confidence is null for {thresholds.without_confidence:,} of the outputs, and no cut keeps those."
    )
    return _panel(
        title,
        _advice(run, evaluation),
        _note(unrated) if thresholds.without_confidence else "",
        line_chart(lines, "% of the outputs kept", quality),
        _table(["Least confidence", "Kept", quality, "95% interval"], rows),
    )


def _why_no_confidence(evaluation: Evaluation) -> str:
    if evaluation.calibration is None:
        return "The model has no confidence: there were too few validation texts."
    if evaluation.calibration.says_nothing:
        return "The model has no confidence: on validation data, nothing told good outputs from bad ones."
    return "Confidence is null for all these texts, which are unlike those that it was fitted on."


def _advice(run: RunFolder, evaluation: Evaluation) -> str:
    threshold, everything = evaluation.thresholds.helpful, evaluation.thresholds.rows[-1]
    if threshold is None:
        return '<p id="advice">On these texts, cutting does not help by more than chance could explain.</p>'
    quality = "the percentage that is right" if JOBS[evaluation.job].has_one_answer else "ROUGE-L"
    model = shlex.quote(str(run.model))
    command = f"pgn generate {model} --input texts.txt --min-confidence {threshold.least_confidence:.3f}"
    return (
        f'<p id="advice">Cutting helps: keeping the surest {threshold.kept:,} of {everything.kept:,} outputs '
        f"raises {quality} from {100 * everything.quality:.1f} to {100 * threshold.quality:.1f}.</p>"
        f"<pre>{escape(command)}</pre>{_note('That leaves the other outputs empty, with a warning.')}"
    )


def _learning(job: str, epochs: Sequence[Epoch]) -> str:
    valid = [(epoch.number, epoch.valid_loss) for epoch in epochs if epoch.valid_loss is not None]
    train = [(epoch.number, epoch.train_loss) for epoch in epochs if epoch.train_loss is not None]
    lines = {name: line for name, line in (("validation", valid), ("training", train)) if line}
    if not lines:
        return _panel("Learning", _note("train.log holds no finished epoch."))
    remark = (
        "The loss is how surprised the model is by the right words; lower is better. Training is made "
        "harder on purpose, so its loss can be the higher one."
    )
    losses = [loss for _, loss in valid]
    if len(losses) > 1 and losses[-1] < _STILL_FALLING * min(losses[:-1]):
        remark += " It was still falling at the end, so training longer may help."
    elif len(losses) > 1:
        remark += f" On validation data it was lowest after epoch {valid[losses.index(min(losses))][0]}."
    loss_chart = line_chart(lines, "epoch", "loss, in bits a token")
    return _panel("Learning", _score_by_epoch(job, epochs), _note(remark), loss_chart)


def _score_by_epoch(job: str, epochs: Sequence[Epoch]) -> str:
    line = [(epoch.number, epoch.scores[job]) for epoch in epochs if job in epoch.scores]
    if not line:
        return ""
    traits, best = JOBS[job], max(score for _, score in line)
    remark = f"On validation data, before tuning, {traits.metric_name} reached {best:.1f}."
    return _note(remark) + line_chart({"validation": line}, "epoch", traits.short_metric_name)


def _mistakes(mistakes: Sequence[Mistake]) -> str:
    if not mistakes:
        return ""
    about = "Some of them, from the surest to the least sure. What differs from the reference is marked."
    return f"<h2>Wrong outputs</h2>{_note(about)}{''.join(map(_mistake, mistakes))}"


def _mistake(mistake: Mistake) -> str:
    source = mistake.source
    if len(source) > _SOURCE_CHARACTERS:
        half = _SOURCE_CHARACTERS // 2
        source = f"{source[:half]} […] {source[-half:]}"
    output, reference = marked_difference(mistake.output, mistake.reference)
    parts = {"Source": escape(source), "Output": output, "Reference": reference}
    if mistake.confidence is not None:
        parts["Confidence"] = f"{mistake.confidence:.2f}"
    entries = "".join(f'<dt>{name}</dt><dd lang="">{html}</dd>' for name, html in parts.items())
    return f'<dl class="mistake">{entries}</dl>\n'


def _examples(evaluation: Evaluation) -> str:
    numbers = count(1)
    parts = []
    for name, group in evaluation.examples.items():
        parts.append(f'<h3 class="group">{name}</h3>')
        parts += [render_example(trace, next(numbers), references) for trace, references in group]
    total = sum(map(len, evaluation.examples.values()))
    return "\n".join([render_controls(total), "<main>", *parts, "</main>"])


def _panel(title: str, *parts: str) -> str:
    return f"<section><h2>{title}</h2>{''.join(parts)}</section>\n"


def _note(text: str) -> str:
    return f'<p class="note">{escape(text)}</p>'


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    body = "".join(row(cells, "td") for cells in rows)
    return f'<div class="table"><table>{row(head, "th")}{body}</table></div>'
