"""What the defaults need to know about a training corpus."""

import math
from dataclasses import dataclass

import numpy as np

from pgn_fairseq.corpus.folder import Split
from pgn_fairseq.corpus.indexed import Ids
from pgn_fairseq.errors import PgnError
from pgn_fairseq.scoring.ngrams import ngrams

_SAMPLE = 2000


def full_pairs(split: Split, name: object) -> Ids:
    """The pairs that have text on both sides."""
    if split.target is None:
        raise PgnError(f"{name} has no targets. Prepare the data again with both sides.")
    members = np.flatnonzero((split.source.sizes > 1) & (split.target.sizes > 1))
    if not len(members):
        raise PgnError(
            f"{name} has no pair with text on both sides. Check the files that it was prepared from."
        )
    return members


@dataclass(frozen=True)
class CorpusProfile:
    source_lengths: Ids
    target_lengths: Ids
    repeated_share: float  # Of the targets' trigrams, those that repeat one of the same target.
    copied_share: float  # Of the target tokens, those that the source holds.

    @classmethod
    def of(cls, split: Split, name: object) -> "CorpusProfile":
        members = full_pairs(split, name)
        assert split.target is not None
        sample = members[:: math.ceil(len(members) / _SAMPLE)].tolist()
        targets = [split.target[index][:-1] for index in sample]
        trigrams = [ngrams(target.tolist(), 3) for target in targets]
        copied = [np.isin(target, split.source[index]) for index, target in zip(sample, targets, strict=True)]
        return cls(
            split.source.sizes[members] - 1,
            split.target.sizes[members] - 1,
            sum(len(own) - len(set(own)) for own in trigrams) / max(sum(map(len, trigrams)), 1),
            float(np.concatenate(copied).mean()),
        )

    @property
    def pairs(self) -> int:
        return len(self.target_lengths)
