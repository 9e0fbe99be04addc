"""What the defaults need to know about a training corpus."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from pgn_fairseq.data.corpus.files import Ids
from pgn_fairseq.data.corpus.folder import Split
from pgn_fairseq.text.json_tokens import values_text
from pgn_fairseq.text.tokenizers import Tokenizer

TokenPair = tuple[list[str], list[str]]

# A sample of this size can tell whether a rule forbids one target in two hundred.
SAMPLE_PAIRS = 20_000
_SAMPLE_TOKENS = 1_500_000
_SMALL_SAMPLE_PAIRS = 2000
_SMALL_SAMPLE_TOKENS = 500_000
_OUTLIER_FACTOR = 4  # An outlier has a side longer than this many times the 95th percentile of that side.


class CorpusProfile:
    """Lengths and samples of the pairs as the model reads them. Outliers are left out, to move no default."""

    def __init__(self, split: Split, members: Ids, words: Sequence[str], tokenizer: Tokenizer) -> None:
        """`members` are the indices of the pairs with text on both sides. `words` maps ids to tokens."""
        assert split.target is not None
        self._sides = (split.source, split.target)
        self._words = words
        self.pairs = len(members)
        self.tokenizer = tokenizer
        lengths = np.stack([side.sizes[members] - 1 for side in self._sides])
        limits = _OUTLIER_FACTOR * np.percentile(lengths, 95, axis=1, keepdims=True, method="lower")
        is_usual = (lengths <= limits).all(0)
        self._members = members[is_usual] if is_usual.any() else members
        self.source_lengths, self.target_lengths = (side.sizes[self._members] - 1 for side in self._sides)

    @cached_property
    def sample(self) -> list[TokenPair]:
        """A small sample of the pairs, which is enough for averages."""
        return self._at_most(_SMALL_SAMPLE_PAIRS, _SMALL_SAMPLE_TOKENS)

    @cached_property
    def tokens(self) -> list[TokenPair]:
        """A large sample of the pairs, which is enough to count rare events."""
        return self._at_most(SAMPLE_PAIRS, _SAMPLE_TOKENS)

    @cached_property
    def texts(self) -> list[tuple[str, str]]:
        """The same pairs as `tokens`, as texts in their normalized form."""
        pieces = self.tokenizer.normalized_pieces
        return [("".join(pieces(source)), "".join(pieces(target))) for source, target in self.tokens]

    @cached_property
    def wording(self) -> list[tuple[str, str]]:
        """The same as `texts`, but a JSON target gives only its values, since its keys are not wording."""
        if not self.tokenizer.options.writes_json:
            return self.texts
        return [(source, values_text(target)) for source, target in self.texts]

    @cached_property
    def copied_share(self) -> float:
        """The share of the target tokens that also stand in their source, ignoring case."""
        copied = []
        for source, target in self.sample:
            held = set(self.words(source))
            copied += [word in held for word in self.words(target)]
        return sum(copied) / len(copied)

    def words(self, tokens: list[str]) -> list[str]:
        """The tokens in their normalized form, and without case."""
        return [self.tokenizer.read(token, True).word for token in tokens]

    def _at_most(self, pairs: int, tokens: int) -> list[TokenPair]:
        """Evenly spaced pairs, within both limits."""
        all_tokens = self.source_lengths.sum() + self.target_lengths.sum()
        step = max(len(self._members) / pairs, all_tokens / tokens)
        chosen = self._members[:: math.ceil(step)].tolist()
        sources, targets = self._sides
        return [(self._tokens_of(sources[member]), self._tokens_of(targets[member])) for member in chosen]

    def _tokens_of(self, ids: Ids) -> list[str]:
        """The tokens of one text, without its final `</s>`."""
        return [self._words[index] for index in ids[:-1].tolist()]
