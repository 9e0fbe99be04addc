"""An output must be a JSON object: no key stands twice, and words stand only inside a value."""

from functools import cache

from pgn_fairseq.decoding.rules import Rule
from pgn_fairseq.text.json_tokens import Position
from pgn_fairseq.text.source import Source
from pgn_fairseq.text.symbols import EOS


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
