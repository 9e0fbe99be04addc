"""The tokenizer for text that is split already."""

import re

from pgn_fairseq.text.symbols import LINE_BREAK, SPECIAL_WORDS
from pgn_fairseq.text.tokenizers.base import Tokenizer

# Words that look escaped get one more backslash, so that escaping can be undone.
_RESERVED = re.compile(rf"\\*(?:{'|'.join([*SPECIAL_WORDS, LINE_BREAK])})")


def escape(word: str) -> str:
    return "\\" + word if _RESERVED.fullmatch(word) else word


class SpaceTokenizer(Tokenizer):
    """Splits at any whitespace, as fairseq-preprocess does."""

    name = "space"
    can_record_spaces = False

    def _encode_line(self, line: str) -> list[str]:
        return [escape(word) for word in line.split()] if "<" in line else line.split()

    def _piece(self, token: str, previous: str | None) -> str:
        word = token.removeprefix("\\") if _RESERVED.fullmatch(token) else token
        return word if previous is None else " " + word
