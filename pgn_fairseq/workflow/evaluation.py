"""The figures of a report."""

from collections import Counter
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

from tqdm import tqdm

from pgn_fairseq.corpus.folder import PreparedFolder
from pgn_fairseq.scoring.baseline import LEAD3, best_baseline
from pgn_fairseq.scoring.compare import compare
from pgn_fairseq.scoring.report import score
from pgn_fairseq.scoring.rouge import rouge_f1
from pgn_fairseq.viewer.trace import Trace

if TYPE_CHECKING:
    from pgn_fairseq.pipeline.model import Model

EXAMPLES_PER_GROUP = 3
_CUTS = 10


class Cut(NamedTuple):
    share: float  # Of the outputs, those that are kept.
    least_confidence: float
    rouge_l: float  # The mean of those that are kept.


class Shown(NamedTuple):
    trace: Trace
    references: list[str]


@dataclass(frozen=True)
class Evaluation:
    split: str
    training_pairs: int
    seen_in_training: int  # The split's sources that training has too.
    scores: dict[str, Any]  # As `pgn score --json` prints them.
    against_baseline: dict[str, Any]  # As `scoring.compare` gives it, with the model as A.
    cuts: list[Cut]  # Empty if the model has no confidence.
    warnings: Counter[str]
    examples: dict[str, list[Shown]]


def evaluate(model: "Model", folder: PreparedFolder) -> Evaluation:
    split = "test" if folder.has_split("test") else "valid"
    examples = folder.examples(split)
    sources, references = [own.source for own in examples], [own.references for own in examples]
    results = list(tqdm(model.results(sources), f"decoding {split}", len(sources), leave=False, disable=None))
    outputs = [result.text for result in results]

    scores = score(outputs, references, sources)
    baseline = LEAD3 if scores["baseline"]["name"] == LEAD3.name else best_baseline(sources, references)
    rouge_l = [rouge_f1(output, own).rougeL for output, own in zip(outputs, references, strict=True)]
    rated = [(r.confidence, own) for r, own in zip(results, rouge_l, strict=True) if r.confidence is not None]
    surest_first = sorted(
        (n for n, source in enumerate(sources) if source.strip()),
        key=lambda n: (results[n].confidence or 0, results[n].outputs[0].score),
        reverse=True,
    )
    return Evaluation(
        split,
        len(folder.split("train").source),
        _seen_in_training(folder, split),
        scores,
        compare(outputs, list(map(baseline.output, sources)), references),
        cuts_by_confidence(rated),
        Counter(warning for result in results for warning in result.warnings),
        {
            name: [Shown(model.trace(sources[n]), references[n]) for n in members]
            for name, members in pick_examples(surest_first).items()
        },
    )


def cuts_by_confidence(rated: list[tuple[float, float]]) -> list[Cut]:
    """What --min-confidence would keep, near each tenth. `rated` holds confidences with their scores."""
    falling = sorted((confidence for confidence, _ in rated), reverse=True)
    tenths = (falling[-(-len(falling) * n // _CUTS) - 1] for n in range(1, _CUTS + 1) if falling)
    cuts: dict[int, Cut] = {}
    for confidence in tenths:
        least = int(confidence * 1000) / 1000  # As the report shows it, so that typing it in keeps the same.
        kept = [own for other, own in rated if other >= least]
        cuts[len(kept)] = Cut(len(kept) / len(rated), least, fmean(kept))
    return list(cuts.values())


def pick_examples(surest_first: list[int]) -> dict[str, list[int]]:
    """From the two ends and the middle. None is shown twice."""
    count = len(surest_first)
    size = min(EXAMPLES_PER_GROUP, count // 3)
    if not size:
        return {"All": surest_first}
    starts = {"Surest": 0, "Typical": (count - size) // 2, "Least sure": count - size}
    return {name: surest_first[start : start + size] for name, start in starts.items()}


def _seen_in_training(folder: PreparedFolder, split: str) -> int:
    trained, judged = (folder.split(name).source for name in ("train", split))
    unseen = Counter(judged[n].tobytes() for n in range(len(judged)))
    return sum(unseen.pop(trained[n].tobytes(), 0) for n in range(len(trained)))
