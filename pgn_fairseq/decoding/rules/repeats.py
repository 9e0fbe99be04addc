"""No n-gram twice, and no runaway loop."""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import TypeVar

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
    size, last = len(ngram), ngram[-1]
    ends, end = [], -1
    for _ in range(words.count(last)):
        end = words.index(last, end + 1)
        if end >= size - 1 and words[end - size + 1 : end + 1] == ngram:
            ends.append(end)
    return ends
