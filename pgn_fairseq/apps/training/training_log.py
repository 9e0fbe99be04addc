"""Reading fairseq-train's log, which is in its JSON format."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from pgn_fairseq.settings.jobs import EXACT, SUMMARY, TRANSLATION

# The metric of each job, as fairseq-train logs it and as the screen and the chart name it.
_LOGGED_AS = {SUMMARY: "valid_rouge2L", TRANSLATION: "valid_bleu", EXACT: "valid_exact"}
SHORT_NAMES = {SUMMARY: "ROUGE-2/L", TRANSLATION: "BLEU", EXACT: "exact match"}
_STATISTICS = re.compile(r"\| INFO \| (\S+) \| (\{\"epoch\".*\})$")


@dataclass
class Epoch:
    """The losses are in bits per token. They leave out the coverage loss, so that epochs can be compared."""

    number: int
    train_loss: float | None = None
    valid_loss: float | None = None
    seconds: float = 0.0
    scores: dict[str, float] = field(default_factory=dict)  # Validation scores, keyed by the kind of job.

    def __str__(self) -> str:
        losses = {"training": self.train_loss, "validation": self.valid_loss}
        shown = [f"{name} loss {loss:.3f}" for name, loss in losses.items() if loss is not None]
        shown += [f"{SHORT_NAMES[job]} {score:.1f}" for job, score in self.scores.items()]
        return f"epoch {self.number}: {', '.join(shown)} ({self.seconds:.0f} s)"


class TrainingLog:
    def __init__(self, lines: Iterable[str] = ()) -> None:
        self.epochs: dict[int, Epoch] = {}
        self.position = 0.0  # How far training has come, in epochs: 1.5 is halfway through the second.
        for line in lines:
            self.read(line)

    def read(self, line: str) -> Epoch | None:
        """Return the epoch that this line ends, if any. If a resumed run repeats one, it is overwritten."""
        if not (match := _STATISTICS.search(line)):
            return None
        try:
            tag, values = match[1], json.loads(match[2])
        except ValueError:  # Two lines ran together where a run was killed.
            return None
        epoch = self.epochs.setdefault(values["epoch"], Epoch(values["epoch"]))
        self.position = values.get("update", self.position)
        if tag == "valid":
            epoch.valid_loss = _loss(values, tag)
            epoch.scores = {job: float(values[key]) for job, key in _LOGGED_AS.items() if key in values}
        elif tag == "train":
            epoch.train_loss = _loss(values, tag)
            epoch.seconds = float(values.get("train_train_wall", 0))
            return epoch
        return None


def _loss(values: dict[str, Any], tag: str) -> float | None:
    value = values.get(f"{tag}_nll_loss")
    return None if value is None else float(value)
