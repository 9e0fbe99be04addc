"""No n-gram twice, and no runaway loop."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import TypeVar

import numpy as np

from pgn_fairseq.decoding.backends import Ids
from pgn_fairseq.decoding.rules import DOUBTFUL, REFUSED, Screen, Verdicts
from pgn_fairseq.decoding.rules.word_classes import table_places, table_width
from pgn_fairseq.text.source import Source

Word = TypeVar("Word", bound=Hashable)

# A source repeats an n-gram only if it has it again within this many tokens, which is about a long sentence.
# Further apart, as in an article and its captions, it says the same thing twice, and a summary should not.
_NEARBY_TOKENS = 30


def no_repeats(size: int, source: Sequence[Word] = ()) -> Callable[[tuple[Word, ...], Word], bool]:
    """An n-gram that `source` itself repeats may be written as often, but not as a stutter."""
    source = tuple(source)

    @cache
    def times_in_source(ngram: tuple[Word, ...]) -> int:
        ends = _ends(source, ngram)
        return max((bisect_left(ends, end + _NEARBY_TOKENS) - n for n, end in enumerate(ends)), default=0)

    def allows(written: tuple[Word, ...], word: Word) -> bool:
        if word not in written or len(written) < size:
            return True
        ngram = (*written[len(written) - size + 1 :], word)
        if not (ends := _ends(written, ngram)):
            return True
        if len(ends) >= times_in_source(ngram):
            return False
        # "Jane Jane" and "Jane and Jane" need a source that has just that, not only two Janes.
        distance = len(written) - ends[-1]
        return distance > size + 1 or times_in_source((*written[ends[-1] - size + 1 :], word)) > 0

    return allows


def repeats_screen(size: int, sources: Sequence[Source], follows_source: bool) -> Screen:
    if_repeated = np.full((len(sources), table_width(sources)), REFUSED, np.int8)
    for query_id, source in enumerate(sources if follows_source else ()):
        counts = Counter(zip(*(source.ext_ids[start:] for start in range(size)), strict=False))
        if_repeated[query_id, [ngram[-1] for ngram, count in counts.items() if count > 1]] = DOUBTFUL

    def screen(query_ids: Ids, written: Ids, words: Ids) -> Verdicts | None:
        if (repeats := _repeats(written, words, size)) is None:
            return None
        return np.logical_or.reduce(repeats) * if_repeated.take(table_places(if_repeated, query_ids, words))

    return screen


def _repeats(written: Ids, words: Ids, size: int) -> np.ndarray | None:  # (N, R, K, C)
    """For each of the N n-grams that were written, whether a word would repeat it. None if none could."""
    history = written.transpose(2, 0, 1)  # numpy reduces a first axis much faster than a short last one.
    count = len(history) - size + 1
    if count < 1:
        return None
    last_words = history[size - 1 :]
    for offset in range(size - 1):
        last_words = np.where(history[offset : offset + count] == history[count + offset], last_words, -1)
    return last_words[..., None] == words


def no_loops(most_copies: int, source: Sequence[int]) -> Callable[[tuple[int, ...], int], bool]:
    """No phrase more than `most_copies` times in a row, unless the source has some phrase that often."""

    @cache
    def in_source() -> int:
        return copies_in_a_row(source)

    def allows(written: tuple[int, ...], word: int) -> bool:
        if written.count(word) < most_copies:
            return True
        copies = _copies_at_end((*written, word))
        return copies <= most_copies or copies <= in_source()

    return allows


def loops_screen(most_copies: int) -> Screen:
    def screen(query_ids: Ids, written: Ids, words: Ids) -> Verdicts | None:
        if written.shape[2] < most_copies:
            return None
        # A phrase that loops has ended in the same two words at least this often, even if it is one word.
        # Of a phrase's second copy, only the last word need have stood before.
        size, times = (2, most_copies - 1) if most_copies > 1 else (1, 1)
        repeats = _repeats(written, words, size)
        return np.ones(words.shape, bool) if repeats is None else repeats.sum(0, dtype=np.int16) >= times

    return screen


def copies_in_a_row(words: Sequence[Word]) -> int:
    """How many times the most repeated phrase follows itself. Periods of over 50 words are not looked for."""
    most = 1
    for period in range(1, min(len(words) // 2, 50) + 1):
        run = 0
        for word, earlier in zip(words[period:], words, strict=False):
            run = run + 1 if word == earlier else 0
            if run >= most * period:
                most = run // period + 1
    return most


def _copies_at_end(words: tuple[Word, ...]) -> int:
    most = 1
    for period in range(1, len(words) // 2 + 1):
        if words[-1 - period] == words[-1]:
            copies = 1
            while words[-(copies + 1) * period : -copies * period] == words[-period:]:
                copies += 1
            most = max(most, copies)
    return most


def _ends(words: tuple[Word, ...], ngram: tuple[Word, ...]) -> list[int]:
    """The places of the n-gram's last word."""
    size = len(ngram)
    return [
        end
        for end in range(size - 1, len(words))
        if words[end] == ngram[-1] and words[end - size + 1 : end + 1] == ngram
    ]
