"""A class for each word, looked up in arrays. Python works it out only when a word is first met."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from pgn_fairseq.decoding.backends import Ids
from pgn_fairseq.text.source import Source

_UNMET = -1


def unmet_words(vocabulary_size: int) -> np.ndarray:
    """A table in which `WordClasses` can remember the vocabulary's classes from one batch to the next."""
    return np.full(vocabulary_size, _UNMET, np.int8)


def table_width(sources: Sequence[Source]) -> int:
    """The number of extended ids that these sources can use."""
    return len(sources[0].vocabulary.words) + max(len(source.ext_ids) for source in sources)


def table_places(table: np.ndarray, query_ids: Ids, words: Ids) -> Ids:
    """Where the words (R, K, C) of the sources `query_ids` stand in a table that is read as one row."""
    return words if len(table) == 1 else words + (query_ids * table.shape[1])[:, None, None]


class WordClasses:
    def __init__(
        self,
        sources: Sequence[Source],
        classify: Callable[[str], int],
        remembered: np.ndarray,
        in_own_source: Mapping[int, int] | None = None,
    ) -> None:
        """`in_own_source` maps a class to the one that replaces it where the source holds the word."""
        self._sources, self._classify, self._remembered = sources, classify, remembered
        self._in_own_source = in_own_source or {}
        self._table = np.full((len(sources), table_width(sources)), _UNMET, np.int8)
        self._table[:, : len(remembered)] = remembered

    def of(self, query_ids: Ids, words: Ids) -> np.ndarray:  # (R,), (R, K, C) -> (R, K, C)
        places = table_places(self._table, query_ids, words)
        classes = self._table.take(places)
        is_unmet = classes == _UNMET
        if not np.count_nonzero(is_unmet):
            return classes
        unmet_query_ids = query_ids[is_unmet.nonzero()[0]]
        for query_id, word in set(zip(unmet_query_ids.tolist(), words[is_unmet].tolist(), strict=True)):
            source = self._sources[query_id]
            found = self._classify(source.word(word))
            if found in self._in_own_source:
                found = self._in_own_source[found] if word in source.ext_ids else found
            elif word < len(self._remembered):
                self._remembered[word] = self._table[:, word] = found
            self._table[query_id, word] = found
        return self._table.take(places)
