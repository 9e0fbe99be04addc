"""Reading fairseq-train's log, which is in its JSON format."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

_STATISTICS = re.compile(r"\| INFO \| (\S+) \| (\{\"epoch\".*\})$")


@dataclass
class Epoch:
    """The losses are bits for each token, without the coverage loss, so that all epochs compare."""

    number: int
    train_loss: float | None = None
    valid_loss: float | None = None
    seconds: float = 0.0

    def __str__(self) -> str:
        losses = {"training": self.train_loss, "validation": self.valid_loss}
        shown = [f"{name} loss {loss:.3f}" for name, loss in losses.items() if loss is not None]
        return f"epoch {self.number}: {', '.join(shown)} ({self.seconds:.0f} s)"


class TrainingLog:
    def __init__(self, lines: Iterable[str] = ()) -> None:
        self.epochs: dict[int, Epoch] = {}
        self.position = 0.0  # In epochs from the start.
        for line in lines:
            self.read(line)

    def read(self, line: str) -> Epoch | None:
        """The epoch that this line ends, if any. One that is done again after a stop is overwritten."""
        if not (found := _STATISTICS.search(line)):
            return None
        try:
            tag, values = found[1], json.loads(found[2])
        except ValueError:  # Two lines ran together where a run was killed.
            return None
        epoch = self.epochs.setdefault(values["epoch"], Epoch(values["epoch"]))
        self.position = values.get("update", self.position)
        if tag == "valid":
            epoch.valid_loss = _loss(values, tag)
        elif tag == "train":
            epoch.train_loss, epoch.seconds = _loss(values, tag), float(values.get("train_train_wall", 0))
            return epoch
        return None


def _loss(values: dict[str, Any], tag: str) -> float | None:
    value = values.get(f"{tag}_nll_loss")
    return None if value is None else float(value)
