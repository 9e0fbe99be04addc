"""The words that a model knows, and ids for those it does not."""

from collections.abc import Iterable, Sequence

import numpy as np

from pgn_fairseq.text.case import fold
from pgn_fairseq.text.symbols import SPECIAL_WORDS


def folded_counts(
    words: Sequence[str], counts: np.ndarray, pair_counts: np.ndarray
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """With the cases of a word joined. Two cases often share a pair, so its pairs are the commonest one's."""
    ids: dict[str, int] = {}
    joined = np.array([ids.setdefault(fold(word)[0], len(ids)) for word in words])
    pairs = np.zeros(len(ids), np.int64)
    np.maximum.at(pairs, joined, pair_counts)
    return list(ids), np.bincount(joined, counts), pairs


def most_frequent(
    words: Sequence[str], counts: np.ndarray, pair_counts: np.ndarray, size: int, min_pairs: int
) -> list[str]:
    """At most `size` words, control symbols included. Ties go by spelling, not by the folder's order."""
    eligible = [
        index for index in (pair_counts >= min_pairs).nonzero()[0].tolist() if index >= len(SPECIAL_WORDS)
    ]
    ranked = sorted((-int(counts[index]), words[index]) for index in eligible)
    return [*SPECIAL_WORDS, *(word for _, word in ranked)][:size]


class Lexicon:
    """A vocabulary, followed by whatever other words have been seen. Their ids are V and above."""

    def __init__(self, vocabulary: Sequence[str]) -> None:
        self.vocabulary = list(vocabulary)
        self._known = {word: index for index, word in enumerate(self.vocabulary)}
        self._unknown: dict[str, int] = {}
        self._unknown_words: list[str] = []

    def __len__(self) -> int:
        return len(self.vocabulary) + len(self._unknown_words)

    def id(self, word: str) -> int:
        if word in self._known:
            return self._known[word]
        if word not in self._unknown:
            self._unknown[word] = len(self.vocabulary) + len(self._unknown_words)
            self._unknown_words.append(word)
        return self._unknown[word]

    def ids(self, words: Iterable[str]) -> list[int]:
        return [self.id(word) for word in words]

    def words(self, ids: Iterable[int]) -> list[str]:
        size = len(self.vocabulary)
        return [
            self.vocabulary[index] if index < size else self._unknown_words[index - size] for index in ids
        ]

    def with_no_unknown_words(self) -> "Lexicon":
        """A quick fresh start, so that memory stays flat over a stream of texts."""
        fresh = Lexicon([])
        fresh.vocabulary, fresh._known = self.vocabulary, self._known
        return fresh
