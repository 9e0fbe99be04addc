"""What the search asks of a network, whatever runs it."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from pgn_fairseq.text.source import Source

Floats = NDArray[np.float32]


class Shortlists(NamedTuple):
    """A step's result for the K hypotheses of one source."""

    log_probs: list[list[float]]  # Of each one's likeliest words, best first.
    words: list[list[int]]  # Extended ids. Where a word stands twice, its first entry counts.
    cases: list[list[int]]  # The case of each one's last word, for each case of the word before that.


class Stepping(Protocol):
    """Some sources, decoded side by side. A row is a source, and a slot one of its hypotheses."""

    def step(self, parents: list[list[int]], words: list[list[int]], count: int) -> Sequence[Shortlists]:
        """Extend the slots `parents` by `words`, and list the `count` likeliest words to follow each."""

    def keep(self, rows: list[int]) -> None:
        """Go on with these rows only, in this order."""

    def distribution(self, row: int, slot: int) -> Floats:
        """The last step's log probability of every extended id, for when a shortlist is not enough."""

    def attention(self, row: int, slot: int) -> tuple[Floats, float]:
        """The last step's attention and p_gen."""


class Stepper(Protocol):
    takes_batches: bool  # Otherwise `start` takes one source, and threads may call it side by side.

    def start(self, sources: Sequence[Source], copy_bias: float) -> Stepping: ...


def whole_distribution(generated: Floats, of_source: Floats, source: Source) -> Floats:
    """From the generator's share of each known word, and the source words' final log probabilities."""
    log_probs = np.concatenate([generated, np.full(len(source.ext_ids), -np.inf, np.float32)])
    log_probs[source.ext_ids] = of_source[source.first]
    return log_probs
