"""For references that mostly keep their source: how well the changed words are found, and a word list."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import regex

from pgn_fairseq.scoring.units import given_references, single_spaced
from pgn_fairseq.text.edits import edited_field, field_of, replacements
from pgn_fairseq.text.segmentation import UNSPACED

# Punctuation and case count here, since correcting them is a job too.
_WORD = regex.compile(rf"[{UNSPACED}]|[^\s{UNSPACED}]+")
_SPACE_IN_UNSPACED = regex.compile(rf"(?<=[{UNSPACED}]) (?=[{UNSPACED}])")


def field_to_edit(sources: Sequence[str], references: list[list[str]]) -> int | None:
    firsts = (given_references(group)[0] for group in references)
    return edited_field(list(zip(sources, firsts, strict=True)))


def _replaced(source: str, text: str) -> list[tuple[str, str]]:
    """Each word of the source, with what the text has in its place."""
    words = _WORD.findall(source)
    new = (" ".join(others) for others in replacements(words, _WORD.findall(text)))
    return list(zip(words, new, strict=True))


def edit_counts(source: str, output: str, references: list[str]) -> tuple[int, int, int]:
    """How many words the output changes rightly, how many it changes, and how many the reference does."""

    def edits(text: str) -> set[tuple[int, str]]:
        return {(place, new) for place, (old, new) in enumerate(_replaced(source, text)) if new != old}

    made = edits(output)
    wanted = min(map(edits, given_references(references)), key=lambda others: len(made ^ others))
    return len(made & wanted), len(made), len(wanted)


class WordList:
    """Replaces each word by what the pairs most often have in its place."""

    def __init__(self, pairs: Iterable[tuple[str, str]], is_scored_on_them: bool) -> None:
        """If it is scored on these same pairs, a text is corrected by the other texts' pairs alone."""
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        self._own: dict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
        for source, target in pairs:
            for old, new in _replaced(source, target):
                self._counts[old][new] += 1
                if is_scored_on_them:
                    self._own[source][old, new] += 1

    def corrected(self, source: str, field: int) -> str:
        text = field_of(source, field)
        own = self._own[text]

        def commonest(match: regex.Match[str]) -> str:
            old, counts = match[0], self._counts[match[0]]
            # At a tie the word stays, since it comes first.
            new = max([old, *counts], key=lambda new: counts[new] - own[old, new])
            return _SPACE_IN_UNSPACED.sub("", new)

        return single_spaced(_WORD.sub(commonest, text)).strip()
