"""How good a model is: the figures of its report, and the verdict on them in plain sentences."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from tqdm import tqdm

from pgn_fairseq.apps.training.thresholds import Thresholds, confidence_thresholds
from pgn_fairseq.data.corpus.folder import PreparedFolder
from pgn_fairseq.data.corpus.shards import Data
from pgn_fairseq.scoring.baseline import Baseline, Training, best_baseline
from pgn_fairseq.scoring.compare import compare_measures, paired_test
from pgn_fairseq.scoring.exact import character_errors
from pgn_fairseq.scoring.measures import JobMetric
from pgn_fairseq.scoring.printing import better_system, score_names
from pgn_fairseq.scoring.report import score_beside
from pgn_fairseq.scoring.units import given_references, single_spaced
from pgn_fairseq.settings.jobs import JOBS
from pgn_fairseq.settings.model_spec import Calibration
from pgn_fairseq.text.tokenizers import tokenizer_from_settings
from pgn_fairseq.viewer.trace import Trace

if TYPE_CHECKING:
    from pgn_fairseq.decoding.model import Model

EXAMPLES_PER_GROUP = 3
MOST_MISTAKES = 12


class Mistake(NamedTuple):
    source: str
    output: str
    reference: str  # Of several references, this is the one nearest to the output.
    confidence: float | None


class Shown(NamedTuple):
    trace: Trace
    references: list[str]


@dataclass(frozen=True)
class Evaluation:
    job: str
    metric_name: str
    split: str
    training_pairs: int
    seen_in_training: int  # How many of the split's sources are also training sources.
    has_one_target: bool  # All of the split's texts share one reference.
    scores: dict[str, Any]  # What `pgn score --json` prints.
    against_baseline: dict[str, Any]  # The result of `scoring.compare`, with the model as system A.
    by_job_metric: dict[str, Any]  # The same paired test, on the metric that judges this job.
    calibration: Calibration | None
    thresholds: Thresholds
    warnings: Counter[str]
    mistakes: list[Mistake]  # This is empty unless the job is exact.
    examples: dict[str, list[Shown]]


def evaluate(model: "Model", folder: PreparedFolder) -> Evaluation:
    split = "test" if folder.has_split("test") else "valid"
    examples = folder.examples(split)
    sources = [example.source for example in examples]
    references = [list(map(single_spaced, example.references)) for example in examples]
    results = list(tqdm(model.results(sources), f"decoding {split}", len(sources), leave=False, disable=None))
    outputs = [result.text for result in results]
    confidences = [result.confidence for result in results]

    job = model.spec.job
    lowercase = model.tokenizer.options.lowercase
    metric = JobMetric(job, references, lowercase)
    training = _training(folder, split, sources)
    if model.spec.kept:
        training = training._replace(pairs=Data(str(folder.path), None, None).profile("train", 0).texts)
    best = best_baseline(sources, references, metric, training)
    baseline = Baseline(best.name, lambda source: single_spaced(best.output(source)))
    baseline_outputs = list(map(baseline.output, sources))
    scored = score_beside(baseline, outputs, references, sources, lowercase)
    qualities = list(map(metric.quality, outputs, references))
    surest_first = sorted(
        (n for n, source in enumerate(sources) if source.strip()),
        key=lambda n: (confidences[n] or 0, results[n].outputs[0].score),
        reverse=True,
    )
    wrong = [n for n in surest_first if not qualities[n]] if JOBS[job].has_one_answer else []
    return Evaluation(
        job=job,
        metric_name=metric.name,
        split=split,
        training_pairs=len(folder.split("train").source),
        seen_in_training=sum(source in training.known_targets for source in sources),
        has_one_target=len(references) > 1 and bool(set(references[0]).intersection(*references)),
        scores=scored.report,
        against_baseline=compare_measures(scored.measures, scored.baseline_measures),
        by_job_metric=paired_test(
            metric.measure(outputs, references), metric.measure(baseline_outputs, references)
        ),
        calibration=model.spec.confidence,
        thresholds=confidence_thresholds(confidences, qualities),
        warnings=Counter(warning for result in results for warning in result.warnings),
        mistakes=[
            Mistake(sources[n], outputs[n], _nearest(outputs[n], references[n], lowercase), confidences[n])
            for n in _spread(wrong, MOST_MISTAKES)
        ],
        examples={
            name: [Shown(model.trace(sources[n]), references[n]) for n in members]
            for name, members in pick_examples(surest_first).items()
        },
    )


def pick_examples(surest_first: list[int]) -> dict[str, list[int]]:
    """Take the surest, the middle and the least sure examples, in groups that do not overlap."""
    count = len(surest_first)
    size = min(EXAMPLES_PER_GROUP, count // 3)
    if not size:
        return {"All": surest_first}
    starts = {"Surest": 0, "Typical": (count - size) // 2, "Least sure": count - size}
    return {name: surest_first[start : start + size] for name, start in starts.items()}


def _spread(members: list[int], most: int) -> list[int]:
    """Pick at most `most` members, evenly spaced from the first to the last."""
    if len(members) <= most:
        return members
    return [members[n * (len(members) - 1) // (most - 1)] for n in range(most)]


def _nearest(output: str, references: list[str], lowercase: bool) -> str:
    nearest = min(given_references(references), key=lambda text: character_errors(output, [text], lowercase))
    return nearest.lower() if lowercase else nearest


def _training(folder: PreparedFolder, split: str, sources: list[str]) -> Training:
    """What the baselines know of the training pairs. Texts are compared as ids, since decoding is slow."""
    train_sources, targets = folder.split("train")
    split_sources = folder.split(split).source
    assert targets is not None
    tokenizer = tokenizer_from_settings(folder.tokenizer_settings)

    def commonest_target(members: Sequence[int]) -> str:
        counts = Counter(hash(targets[n].tobytes()) for n in members)
        chosen = max(members, key=lambda n: counts[hash(targets[n].tobytes())])
        return tokenizer.decode(folder.words[word] for word in targets[chosen][:-1].tolist())

    train_rows: dict[bytes, list[int]] = {split_sources[n].tobytes(): [] for n in range(len(split_sources))}
    for n in range(len(train_sources)):
        if (ids := train_sources[n].tobytes()) in train_rows:
            train_rows[ids].append(n)
    in_training = {source: train_rows[split_sources[n].tobytes()] for n, source in enumerate(sources)}
    known = {source: commonest_target(members) for source, members in in_training.items() if members}
    return Training(commonest_target(range(len(train_sources))), known, tokenizer.options.source_fields)


_FEW_TEXTS = 100


def verdict(evaluation: Evaluation) -> list[str]:
    """The first sentence is the answer."""
    comparison = evaluation.by_job_metric
    texts = evaluation.scores["examples"]
    split = "test" if evaluation.split == "test" else "validation"
    noun = "text" if texts == 1 else "texts"
    sentences = [
        _answer(evaluation),
        f"On {texts:,} {split} {noun}, {evaluation.metric_name} is {comparison['a']:.1f}, "
        f"where simply taking {evaluation.scores['baseline']['name']} gives {comparison['b']:.1f}.",
    ]
    lost_metrics = [
        name
        for key, name in score_names(evaluation.scores, evaluation.job).items()
        if better_system(key, evaluation.against_baseline[key]) == "B"
    ]
    if lost_metrics and comparison["difference"] > 0:
        sentences.append(f"The baseline is better by {', '.join(lost_metrics)}.")
    if evaluation.split != "test":
        sentences.append(
            "There is no test data. The model was chosen and tuned on these, so expect less on new texts."
        )
    if evaluation.seen_in_training:
        sentences.append(
            f"Training had {evaluation.seen_in_training:,} of these sources too, "
            "so the score is too high for new texts."
        )
    if texts < _FEW_TEXTS:
        sentences.append("So few texts give only rough figures.")
    return sentences


def _answer(evaluation: Evaluation) -> str:
    comparison = evaluation.by_job_metric
    texts = evaluation.scores["examples"]
    if evaluation.has_one_target:
        return "All these texts have the same target, so they cannot show that the model has learnt anything."
    if comparison["difference"] <= 0:
        answer, link = "The model does not beat the trivial baseline", "and"
    elif not comparison["differs"]:
        answer, link = "The model does not beat the trivial baseline by more than chance could explain", "and"
    else:
        answer, link = "The model beats the trivial baseline", "but"
    wrong = round(texts * (1 - comparison["a"] / 100)) if JOBS[evaluation.job].has_one_answer else 0
    if not wrong:
        return f"{answer}."
    return f"{answer}, {link} it is wrong on {wrong:,} of {texts:,} ({wrong / texts:.1%})."
