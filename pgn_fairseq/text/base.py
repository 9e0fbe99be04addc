"""What all tokenizers share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar

from pgn_fairseq.text.symbols import LINE_BREAK

# Everything but the plain space and the newline at which `str.split`, and so fairseq, splits words.
ODD_SPACES = (
    "\t\v\f\r\x1c\x1d\x1e\x1f\x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000"
)


def spelled_out(characters: str) -> dict[str, str]:
    """Tokens such as `<U+00A0>` for characters that cannot stand in a token."""
    return {character: f"<U+{ord(character):04X}>" for character in characters}


class Tokenizer(ABC):
    """Text to tokens and back. No token holds whitespace or is a control symbol; a newline is `<n>`."""

    name: ClassVar[str]
    splits_words: ClassVar[bool] = False  # Whether a run of letters can be several tokens.

    def __init__(self, lowercase: bool = False) -> None:
        self.lowercase = lowercase

    def encode(self, text: str) -> list[str]:
        if self.lowercase:
            text = text.lower()
        first, *others = text.replace("\r\n", "\n").split("\n")
        tokens = self._encode_line(first)
        for line in others:
            tokens.append(LINE_BREAK)
            tokens += self._encode_line(line)
        return tokens

    def decode(self, tokens: Iterable[str]) -> str:
        return "".join(self.pieces(tokens))

    def pieces(self, tokens: Iterable[str]) -> list[str]:
        """The text of each token, with the space before it. Any sequence of tokens is accepted."""
        pieces: list[str] = []
        previous = None
        for token in tokens:
            if token == LINE_BREAK:
                pieces.append("\n")
                previous = None
            else:
                pieces.append(self._piece(token, previous))
                previous = token
        return pieces

    def settings(self) -> dict[str, Any]:
        """Plain values from which `tokenizer_from_settings` builds this tokenizer again."""
        return {"name": self.name, "lowercase": self.lowercase}

    @abstractmethod
    def _encode_line(self, line: str) -> list[str]: ...

    @abstractmethod
    def _piece(self, token: str, previous: str | None) -> str:
        """`previous` is None at the start of a line."""
