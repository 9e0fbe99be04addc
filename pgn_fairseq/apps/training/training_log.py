"""A run's epochs, from the events that the plugin reports. `progress.report` writes them."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pgn_fairseq.apps.training.run_folder import RunFolder
from pgn_fairseq.settings.jobs import JOBS

Event = dict[str, Any]

_LOGGED_EPOCH = re.compile(r"\| INFO \| (train|valid) \| (\{\"epoch\".*\})$", re.MULTILINE)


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
        shown += [f"{JOBS[job].short_metric_name} {score:.1f}" for job, score in self.scores.items()]
        return f"epoch {self.number}: {', '.join(shown)} ({self.seconds:.0f} s)"


class Epochs(dict[int, Epoch]):
    def add(self, event: Event) -> None:
        """If a resumed run repeats an epoch, that one is overwritten."""
        if event["kind"] not in ("train", "valid"):
            return
        epoch = self.setdefault(event["epoch"], Epoch(event["epoch"]))
        if event["kind"] == "valid":
            epoch.valid_loss = event.get("nll_loss")
            epoch.scores = {
                job: event[traits.metric] for job, traits in JOBS.items() if traits.metric in event
            }
        else:
            epoch.train_loss, epoch.seconds = event.get("nll_loss"), event.get("train_wall", 0)


def read_events(lines: Iterable[str]) -> Iterator[Event]:
    for line in lines:
        with suppress(ValueError):  # Two lines run together where a run was killed.
            yield json.loads(line)


def epochs_of(run: RunFolder) -> list[Epoch]:
    """Release 0.3.0 reported no events, so the epochs that it trained are taken from fairseq's log."""
    epochs = Epochs()
    log = run.log.read_text(encoding="utf-8", errors="replace") if run.log.exists() else ""
    for kind, line in _LOGGED_EPOCH.findall(log):
        for logged in read_events([line]):
            numbers = {name.removeprefix(f"{kind}_"): float(value) for name, value in logged.items()}
            epochs.add(numbers | {"kind": kind, "epoch": logged["epoch"]})
    if run.events.exists():
        for event in read_events(run.events.read_text(encoding="utf-8").splitlines()):
            epochs.add(event)
    return list(epochs.values())
