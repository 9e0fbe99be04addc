"""Views of one side of a split."""

from collections.abc import Sequence

import numpy as np

from pgn_fairseq.corpus.folder import Split
from pgn_fairseq.corpus.indexed import Ids, Texts
from pgn_fairseq.errors import PgnError
from pgn_fairseq.text.symbols import EOS


class _View:
    sizes: Ids

    def __len__(self) -> int:
        return len(self.sizes)


class HeldTexts(_View):
    def __init__(self, texts: Sequence[Sequence[int]]) -> None:
        self._texts = [np.asarray(ids, np.int64) for ids in texts]
        self.sizes = np.array([len(ids) for ids in texts], np.int64)

    def __getitem__(self, index: int) -> Ids:
        return self._texts[index]


class JoinedTexts(_View):
    """Parts one after another, each with the table that gives its words their new ids."""

    def __init__(self, parts: Sequence[tuple[Texts, Ids]]) -> None:
        self._parts = parts
        self._ends = np.cumsum([len(texts) for texts, _ in parts])
        self.sizes = np.concatenate([texts.sizes for texts, _ in parts])

    def __getitem__(self, index: int) -> Ids:
        part = int(self._ends.searchsorted(index, "right"))
        texts, new_ids = self._parts[part]
        return new_ids[texts[int(index - self._ends[part]) + len(texts)]]


class _CutTexts(_View):
    def __init__(self, texts: Texts, cut: int) -> None:
        self._texts, self.sizes = texts, np.minimum(texts.sizes, cut + 1)

    def __getitem__(self, index: int) -> Ids:
        return np.append(self._texts[index][: self.sizes[index] - 1], EOS)


def cut_sources(split: Split, cut: int) -> Split:
    """What the model reads under --truncate-source-at. 0 cuts nothing."""
    return Split(_CutTexts(split.source, cut), split.target) if cut else split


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
