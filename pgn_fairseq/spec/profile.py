"""What the defaults need to know about a training corpus."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pgn_fairseq.text.case import fold
from pgn_fairseq.text.tokenizers import Tokenizer

Tokens = list[str]

_SAMPLE_PAIRS, _SAMPLE_TOKENS = 2000, 2_000_000
_FREAK = 4  # Times the 95th percentile of the lengths.
_KEEPS_ALL_CORRELATION, _KEEPS_ALL_RATIO = 0.7, 0.5


@dataclass(frozen=True)
class CorpusProfile:
    """Of the pairs as the model reads them. Freak pairs are left out, so that they move no default."""

    pairs: int
    source_lengths: NDArray[np.int64]
    target_lengths: NDArray[np.int64]
    tokenizer: Tokenizer
    _members: NDArray[np.int64]
    _tokens_of: Callable[[int], tuple[Tokens, Tokens]]

    @classmethod
    def of(
        cls,
        source_lengths: NDArray[np.int64],
        target_lengths: NDArray[np.int64],
        tokens_of: Callable[[int], tuple[Tokens, Tokens]],
        tokenizer: Tokenizer,
    ) -> "CorpusProfile":
        usual = [
            own <= _FREAK * np.percentile(own, 95, method="lower") for own in (source_lengths, target_lengths)
        ]
        members = np.flatnonzero(usual[0] & usual[1])
        members = members if len(members) else np.arange(len(source_lengths))
        lengths = source_lengths[members], target_lengths[members]
        return cls(len(source_lengths), *lengths, tokenizer, members, tokens_of)

    def _every(self, step: float) -> list[tuple[Tokens, Tokens]]:
        return [self._tokens_of(index) for index in self._members[:: math.ceil(step)].tolist()]

    @cached_property
    def sample(self) -> list[tuple[Tokens, Tokens]]:
        """Enough pairs for averages."""
        return self._every(len(self._members) / _SAMPLE_PAIRS)

    @cached_property
    def texts(self) -> list[tuple[str, str]]:
        """Enough pairs for facts about single words."""
        step = (self.source_lengths.sum() + self.target_lengths.sum()) / _SAMPLE_TOKENS
        return [(self.tokenizer.decode(s), self.tokenizer.decode(t)) for s, t in self._every(step)]

    @cached_property
    def copied_share(self) -> float:
        """Of the target tokens, those that the source holds in any case."""
        copied = []
        for source, target in self.sample:
            held = {fold(token)[0] for token in set(source)}
            copied += [fold(token)[0] in held for token in target]
        return sum(copied) / len(copied)

    @cached_property
    def keeps_all(self) -> bool:
        """Whether targets say all that their sources do, as in translation and rewriting: they grow alike."""
        sources, targets = self.source_lengths, self.target_lengths
        if not sources.std() or not targets.std():
            return False
        grows_alike = np.corrcoef(sources, targets)[0, 1] >= _KEEPS_ALL_CORRELATION
        return bool(grows_alike and np.median(targets / sources) >= _KEEPS_ALL_RATIO)
