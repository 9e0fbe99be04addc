"""Swapping parts of a pair for parts of other pairs, in source and target alike (after Jia and Liang 2016).

A network that meets a value or a correction in one sentence only learns that sentence by heart. Met in many,
it has to be learnt for what it is. Texts are lists of token ids here.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from pgn_fairseq.data.defaults.job import NEARLY_ALL
from pgn_fairseq.text import json_tokens
from pgn_fairseq.text.edits import replacements
from pgn_fairseq.text.symbols import JOINER
from pgn_fairseq.text.vocabulary import Lexicon

Text = tuple[int, ...]
Pair = tuple[Text, Text]

_EDITS_IN_A_TEXT = 6


class Slot(NamedTuple):
    """A part of the source and its counterpart in the target, with the pairs that may replace them."""

    spans: tuple[range, range]
    fillers: Sequence[Pair]


def swapped(pair: Pair, slots: Iterable[Slot], chance: float, rng: np.random.Generator) -> list[list[int]]:
    drawn = [
        (spans, fillers[int(rng.integers(len(fillers)))]) for spans, fillers in slots if rng.random() < chance
    ]
    texts = [list(text) for text in pair]
    for side, text in enumerate(texts):
        for spans, filler in sorted(drawn, key=lambda swap: -swap[0][side].start):
            text[spans[side].start : spans[side].stop] = filler[side]
    return texts


class WordSwaps:
    """For a corrector. A word that is copied gives way to one that is respelled, or to another copied one."""

    def __init__(
        self, respelled: dict[str, tuple[str, ...]], pairs: Iterable[Pair], lexicon: Lexicon
    ) -> None:
        self._lexicon = lexicon
        self._edits = [((lexicon.id(old),), tuple(lexicon.ids(new))) for old, new in respelled.items()]
        copied = {pair[0][span.start] for pair in pairs for span, _ in self._copies(pair)}
        self._known = sorted(
            copied.intersection(range(len(lexicon.vocabulary))) - set(lexicon.ids(respelled))
        )

    def slots(self, pair: Pair, rng: np.random.Generator) -> Iterable[Slot]:
        """A text gets few different fillers, so that words recur in it, also those that an edit writes."""
        if not self._edits or not self._known:
            return []
        edits = [self._edits[n] for n in rng.integers(len(self._edits), size=_EDITS_IN_A_TEXT)]
        # Without words that stay, the model would learn that any word out of place must be changed.
        staying = [edits[0][1], *((self._known[n],) for n in rng.integers(len(self._known), size=2))]
        fillers = [*edits, *((words, words) for words in staying)]
        # As a part of a compound the same letters mean something else, as the "d" of "we'd" does.
        in_compound = [(old, old) for old, _ in edits]
        is_joining = [token[0] == token[-1] == JOINER for token in ("-", *self._lexicon.words(pair[0]), "-")]
        return [
            Slot(
                (read, written),
                in_compound if is_joining[read.start] or is_joining[read.start + 2] else fillers,
            )
            for read, written in self._copies(pair)
        ]

    def _copies(self, pair: Pair) -> Iterator[tuple[range, range]]:
        source, target = map(self._lexicon.words, pair)
        written = 0
        for read, (word, new) in enumerate(zip(source, replacements(source, target), strict=True)):
            if new == [word] and word.isalpha():
                yield range(read, read + 1), range(written, written + 1)
            written += len(new)


class _Values(NamedTuple):
    """A JSON target's values, by whether they are copied from one place of the source."""

    copied: list[tuple[int, tuple[range, range]]]  # Each one's key, and its spans.
    others: frozenset[Text]  # Each starts with its key.


class ValueSwaps:
    """For JSON targets. A copied value gives way to another value of its key.

    A value may decide one that is not copied, as a city decides its country. So it comes only from a pair
    whose other values are all the same.
    """

    def __init__(self, pairs: Sequence[Pair], lexicon: Lexicon) -> None:
        self._lexicon = lexicon
        self._fillers: dict[tuple[int, frozenset[Text]], list[Pair]] = defaultdict(list)
        by_wording = defaultdict(list)
        for source, target in pairs:
            copied, others = self._values((source, target))
            for key, (span, _) in copied:
                self._fillers[key, others].append((source[span.start : span.stop],) * 2)
            in_values = {place for _, (span, _) in copied for place in span}
            wording = tuple(word for place, word in enumerate(source) if place not in in_values)
            by_wording[wording, tuple(key for key, _ in copied)].append(others)
        # Several values may decide another together, as in a sum. Then equal wordings have different answers.
        agreements = [other == group[0] for group in by_wording.values() for other in group[1:]]
        self._wording_decides = fmean(agreements or [True]) >= NEARLY_ALL

    def slots(self, pair: Pair, rng: np.random.Generator) -> Iterable[Slot]:
        copied, others = self._values(pair)
        has_own_number = any(json_tokens.opens_number(self._lexicon.words(value)[0]) for value in others)
        if has_own_number or (others and not self._wording_decides):
            return []
        return [
            Slot(spans, fillers) for key, spans in copied if (fillers := self._fillers.get((key, others)))
        ]

    def _values(self, pair: Pair) -> _Values:
        source, target = pair
        found: list[tuple[int, range | None, range]] = []
        for key, span in json_tokens.value_spans(self._lexicon.words(target)):
            value = target[span.start : span.stop]
            places = [n for n in range(len(source)) if value and source[n : n + len(value)] == value]
            found.append((key, range(places[0], places[0] + len(value)) if len(places) == 1 else None, span))
        used = [place for _, read, _ in found for place in read or ()]
        copied, others = [], set()
        for key, read, written in found:
            if read and all(used.count(place) == 1 for place in read):
                copied.append((target[key], (read, written)))
            else:
                others.add((target[written.start - 1], target[key], *target[written.start : written.stop]))
        return _Values(copied, frozenset(others))
