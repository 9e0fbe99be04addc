"""A split's two sides, and views of them. `folder.py` reads them from a prepared folder."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from pgn_fairseq.data.corpus.files import Ids, Texts
from pgn_fairseq.errors import PgnError
from pgn_fairseq.text.lines import is_separator
from pgn_fairseq.text.source import kept_places
from pgn_fairseq.text.symbols import EOS
from pgn_fairseq.text.tokenizers import Tokenizer
from pgn_fairseq.text.vocabulary import Lexicon


class Split(NamedTuple):
    source: Texts
    target: Texts | None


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
    """Several sets of texts end to end. Each comes with an array that maps its ids to new ones."""

    def __init__(self, parts: Sequence[tuple[Texts, Ids]]) -> None:
        self._parts = parts
        self._ends = np.cumsum([len(texts) for texts, _ in parts])
        self.sizes = np.concatenate([texts.sizes for texts, _ in parts])

    def __getitem__(self, index: int) -> Ids:
        part = int(self._ends.searchsorted(index, "right"))
        texts, new_ids = self._parts[part]
        return new_ids[texts[int(index - self._ends[part]) + len(texts)]]


class _CutTexts(_View):
    def __init__(self, texts: Texts, cut: int, side: str, separators: list[int]) -> None:
        self._texts = texts
        self._cut = cut
        self._side = side
        self._separators = separators
        self.sizes = np.minimum(texts.sizes, cut + 1)

    def __getitem__(self, index: int) -> Ids:
        ids = self._texts[index]
        if len(ids) <= self._cut + 1:
            return ids
        separators = np.flatnonzero(np.isin(ids, self._separators)).tolist()
        return np.append(ids[kept_places(len(ids) - 1, self._cut, self._side, separators)], EOS)


def cut_sources(split: Split, cut: int, side: str, words: Sequence[str], tokenizer: Tokenizer) -> Split:
    """Cut the sources as --truncate-source-at does; 0 cuts nothing. `words` holds each id's word."""
    if not cut:
        return split
    separators = []
    if tokenizer.options.source_fields:
        separators = [id_ for id_, word in enumerate(words) if is_separator(word)]
    return Split(_CutTexts(split.source, cut, side, separators), split.target)


def with_pairs(
    split: Split, pairs: Iterable[tuple[str, str]], tokenizer: Tokenizer, lexicon: Lexicon
) -> Split:
    """The split, followed by more pairs."""
    assert split.target is not None
    tokens = [(tokenizer.encode(source), tokenizer.encode_target(target)) for source, target in pairs]
    sources = HeldTexts([[*lexicon.ids(source), EOS] for source, _ in tokens])
    targets = HeldTexts([[*lexicon.ids(target), EOS] for _, target in tokens])
    same_ids = np.arange(len(lexicon))
    return Split(
        JoinedTexts([(split.source, same_ids), (sources, same_ids)]),
        JoinedTexts([(split.target, same_ids), (targets, same_ids)]),
    )


def full_pairs(split: Split, name: object) -> Ids:
    """Return the indices of the pairs that have text on both sides."""
    if split.target is None:
        raise PgnError(f"{name} has no targets. Prepare the data again with both sides.")
    indices = np.flatnonzero((split.source.sizes > 1) & (split.target.sizes > 1))
    if not len(indices):
        raise PgnError(
            f"{name} has no pair with text on both sides. Check the files that it was prepared from."
        )
    return indices
