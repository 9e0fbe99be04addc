"""Case apart from spelling: "Contract" is the word "contract" in the case TITLE."""

from collections.abc import Iterable
from functools import lru_cache

import regex

UNCASED, LOWER, TITLE, UPPER = CASES = range(4)

_SYMBOL = regex.compile(r"\\*<.+>")  # Folded, <S> would be a control symbol and <U+00A0> no escape.
_FIGURE = regex.compile(r"\W*\d")
_CASED = regex.compile(r"\p{Cased}")


@lru_cache(2**17)
def fold(token: str) -> tuple[str, int]:
    """The word and its case. Mixed forms such as "iPhone" count as TITLE, so that no case is rare."""
    word = token.lower()
    if word == token.upper() or _SYMBOL.fullmatch(token):
        return token, UNCASED
    if token == word:
        return word, LOWER
    return word, UPPER if token == word.upper() != in_case(word, TITLE) else TITLE


def in_case(word: str, case: int) -> str:
    if case == TITLE:
        return _CASED.sub(lambda letter: letter[0].title(), word, count=1)
    return word.upper() if case == UPPER else word


def is_mixed(token: str) -> bool:
    """Whether only its own spelling can give it back: "McKay", "iPhone"."""
    return in_case(*fold(token)) != token


def spell(word: str, case: int, in_source: Iterable[str], usual_title: str | None) -> str:
    """The word in that case, as the source or else the training texts type it."""
    if fold(word)[1] == UNCASED:
        return word
    forms = list(in_source)
    if forms and (all(map(is_mixed, forms)) or _FIGURE.match(word)):  # "3.5km" has no title case.
        return forms[0]
    typed = (form for form in forms if fold(form)[1] == case)
    return next(typed, usual_title if usual_title and case == TITLE else in_case(word, case))
