"""report.html: one file that answers "can I use this?"."""

from collections.abc import Iterable, Sequence
from html import escape
from itertools import count

from pgn_fairseq import __version__
from pgn_fairseq.scoring.faults import FAULT_NAMES
from pgn_fairseq.scoring.table import SCORE_NAMES
from pgn_fairseq.viewer.document import asset, render_document
from pgn_fairseq.viewer.example import WARNINGS, render_example
from pgn_fairseq.viewer.page import render_controls
from pgn_fairseq.workflow.chart import line_chart
from pgn_fairseq.workflow.evaluation import Evaluation
from pgn_fairseq.workflow.run_folder import RunFolder
from pgn_fairseq.workflow.training_log import Epoch

_FEW_TEXTS = 100
_STILL_FALLING = 0.98  # The last validation loss, as a share of the best before it.


def render_report(run: RunFolder, found: Evaluation, epochs: Sequence[Epoch]) -> str:
    title = f"Report on {run.path.resolve().name}"
    headline, *details = verdict(found)
    encoder = f"the pretrained encoder {run.record.encoder}" if run.record.encoder else None
    about = (
        f"Trained on {found.training_pairs:,} pairs{f' with {encoder}' if encoder else ''}. The figures are "
        f"those of the exported model, by pgn {__version__}. This page holds some of your texts."
    )
    caution = "Scores count shared words, and cannot tell true from false. Read these before you decide."
    body = f"""<div class="report">
<h1>{escape(title)}</h1>
<p id="verdict"><strong>{escape(headline)}</strong> {escape(" ".join(details))}</p>
{_note(about)}
<div class="panels">{_scores(found)}{_faults(found)}{_confidence(found)}{_learning(epochs)}</div>
<h2>Examples</h2>
{_note(caution)}
</div>
{_examples(found)}"""
    return render_document(title, body, styles=[asset(__package__, "report.css")])


def verdict(found: Evaluation) -> list[str]:
    """Plain sentences. The first is the answer."""
    tests, texts = found.against_baseline, found.scores["examples"]
    main, baseline = tests["rougeL"], found.scores["baseline"]["name"]
    if main["difference"] <= 0:
        answer = "The model does not beat the trivial baseline."
    elif not main["differs"]:
        answer = "The model does not beat the trivial baseline by more than chance could explain."
    else:
        answer = "The model beats the trivial baseline."
    sentences = [
        answer,
        f"On {texts:,} {'test' if found.split == 'test' else 'validation'} text{'s' * (texts != 1)} its "
        f"ROUGE-L is {main['a']:.1f}, where simply taking {baseline} gives {main['b']:.1f}.",
    ]
    lost = [
        name for key, name in SCORE_NAMES.items() if tests[key]["differs"] and tests[key]["difference"] < 0
    ]
    if lost and main["difference"] > 0:
        sentences.append(f"The baseline is better by {', '.join(lost)}.")
    if found.split != "test":
        sentences.append(
            "There is no test data. The model was chosen and tuned on these, so expect less on new texts."
        )
    if found.seen_in_training:
        sentences.append(f"Training had {found.seen_in_training:,} of these sources too, which flatters it.")
    if texts < _FEW_TEXTS:
        sentences.append("So few texts give only rough figures.")
    return sentences


def _scores(found: Evaluation) -> str:
    scores, rows = found.scores, []
    for key, name in SCORE_NAMES.items():
        test, (low, high) = found.against_baseline[key], scores["intervals"][key]
        better = "unclear" if not test["differs"] else "model" if test["difference"] > 0 else "baseline"
        rows.append([name, f"{scores[key]:.1f}", f"{low:.1f}–{high:.1f}", f"{test['b']:.1f}", better])
    recipes = "".join(_note(f"{name}: {scores['settings'][key]}") for key, name in SCORE_NAMES.items())
    return _panel(
        "Scores",
        _note(
            "Each runs from 0 to 100, and says how much wording the outputs share with the references. The "
            f"baseline is the best found that needs no model: {scores['baseline']['name']}. "
            "“Better” is by a paired test at the 5% level."
        ),
        _table(["", "Model", "95% interval", "Baseline", "Better"], rows),
        f"<details><summary>The scores' settings</summary>{recipes}</details>",
    )


def _faults(found: Evaluation) -> str:
    counts = found.scores["faults"]
    rows = [
        [
            name,
            *("{texts:,} ({percent:.1f}%)".format(**counts[side][key]) for side in ("output", "reference")),
        ]
        for key, name in FAULT_NAMES.items()
    ]
    warned = [
        [WARNINGS.get(warning, warning), f"{texts:,}"] for warning, texts in found.warnings.most_common()
    ]
    return _panel(
        "Inventions and repeats",
        _note(
            "A number or a name is invented if the source lacks it. The references show how much is normal."
        ),
        _table(["Texts with", "Outputs", "References"], rows),
        _table(["Warning", "Texts"], warned) if warned else "",
    )


def _confidence(found: Evaluation) -> str:
    title = "Keeping only the surer outputs"
    if not found.cuts:
        return _panel(
            title,
            _note(
                "The model has no confidence: there were too few validation texts. "
                "The examples are sorted by probability."
            ),
        )
    overall = found.cuts[-1].rouge_l
    lines = {
        "surest first": [(100 * cut.share, cut.rouge_l) for cut in found.cuts],
        "at random": [(100 * cut.share, overall) for cut in (found.cuts[0], found.cuts[-1])],
    }
    rows = [[f"{cut.least_confidence:.3f}", f"{cut.share:.0%}", f"{cut.rouge_l:.1f}"] for cut in found.cuts]
    return _panel(
        title,
        _note("The higher the line stands on the left, the better confidence picks out the good outputs."),
        line_chart(lines, "% of the outputs kept", "ROUGE-L"),
        "<details><summary>What to give as --min-confidence</summary>",
        _table(["Least confidence", "Kept", "ROUGE-L"], rows),
        "</details>",
    )


def _learning(epochs: Sequence[Epoch]) -> str:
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
    return _panel("Learning", _note(remark), line_chart(lines, "epoch", "loss, in bits a token"))


def _examples(found: Evaluation) -> str:
    numbers, parts = count(1), []
    for name, group in found.examples.items():
        parts.append(f'<h3 class="group">{name}</h3>')
        parts += [render_example(trace, next(numbers), references) for trace, references in group]
    return "\n".join([render_controls(sum(map(len, found.examples.values()))), "<main>", *parts, "</main>"])


def _panel(title: str, *parts: str) -> str:
    return f"<section><h2>{title}</h2>{''.join(parts)}</section>\n"


def _note(text: str) -> str:
    return f'<p class="note">{escape(text)}</p>'


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    return f"<table>{row(head, 'th')}{''.join(row(cells, 'td') for cells in rows)}</table>"
