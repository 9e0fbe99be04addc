"""An output must be a JSON object: no key stands twice, and words stand only inside a value."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from pgn_fairseq.decoding.backends import Ids
from pgn_fairseq.decoding.rules import Rule, Screen, Verdicts
from pgn_fairseq.decoding.rules.word_classes import WordClasses
from pgn_fairseq.text.json_tokens import Position, is_structure, opens_words
from pgn_fairseq.text.source import Source
from pgn_fairseq.text.symbols import EOS

_WORD, _OPENS_WORDS, _OTHER_STRUCTURE = range(3)


def json_structure(source: Source) -> Rule:
    positions: dict[tuple[int, ...], Position] = {(): Position()}

    @cache
    def after(position: Position, word: int) -> Position | None:
        return position.after(source.word(word))

    def position_of(written: tuple[int, ...]) -> Position:
        known = len(written)
        while written[:known] not in positions:
            known -= 1
        position = positions[written[:known]]
        for word in written[known:]:
            # A prefix is the user's own, and may break the rule.
            position = after(position, word) or position
        positions[written] = position
        return position

    def allows(written: tuple[int, ...], word: int) -> bool:
        return bool(written) if word == EOS else after(position_of(written), word) is not None

    return allows


def structure_screen(sources: Sequence[Source], remembered: np.ndarray) -> Screen:
    """The screen doubts all but a word inside a value. `remembered` is the cache of `WordClasses`."""

    def classify(word: str) -> int:
        if opens_words(word):
            return _OPENS_WORDS
        return _OTHER_STRUCTURE if is_structure(word) else _WORD

    word_classes = WordClasses(sources, classify, remembered)

    def screen(query_ids: Ids, written: Ids, words: Ids) -> Verdicts:
        if not written.size:
            return np.ones(words.shape, bool)
        classes = word_classes.of(query_ids, np.concatenate([written[..., -1:], words], 2))
        return (classes[..., :1] == _OTHER_STRUCTURE) | (classes[..., 1:] != _WORD)

    return screen
