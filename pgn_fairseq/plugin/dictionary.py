"""Words and text as fairseq's commands expect to print them."""

from typing import Any

from fairseq.data import Dictionary

from pgn_fairseq.text.lines import to_line
from pgn_fairseq.text.symbols import SPECIAL_WORDS
from pgn_fairseq.text.tokenizers import Tokenizer
from pgn_fairseq.text.vocabulary import Lexicon


class OpenDictionary(Dictionary):
    """Its length is V, but it spells any word that it has been shown. So no line prints `<unk>` for one."""

    def __init__(self) -> None:
        self.lexicon = Lexicon(SPECIAL_WORDS)
        super().__init__()
        self.fill(list(SPECIAL_WORDS))

    def fill(self, vocabulary: list[str]) -> None:
        """In place: fairseq-generate takes the dictionary before it opens the checkpoint."""
        self.lexicon = Lexicon(vocabulary)
        self.symbols, self.count = self.lexicon.vocabulary, [1] * len(vocabulary)
        self.indices = {word: index for index, word in enumerate(vocabulary)}

    def add_symbol(self, word: str, n: int = 1, overwrite: bool = False) -> int:
        return self.lexicon.id(word)

    def __getitem__(self, index: int) -> str:
        return self.lexicon.words([int(index)])[0]


class Detokenizer:
    """Undoes the checkpoint's tokenizer, and then the one of fairseq's `--tokenizer` flag, if any."""

    def __init__(self, own: Tokenizer, outer: Any) -> None:
        self._own, self._outer = own, outer

    def encode(self, line: str) -> str:
        """The task applies the checkpoint's tokenizer itself, after fairseq's `--bpe`."""
        return self._outer.encode(line) if self._outer else line

    def decode(self, tokens: str) -> str:
        line = to_line(self._own.decode(tokens.split()))
        return self._outer.decode(line) if self._outer else line
