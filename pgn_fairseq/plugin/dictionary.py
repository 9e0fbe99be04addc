"""Words and text as fairseq's commands expect to print them."""

from typing import Any, Protocol

from fairseq.data import Dictionary
from fairseq.data.data_utils import post_process
from torch import Tensor

from pgn_fairseq.text.lines import to_line
from pgn_fairseq.text.symbols import SPECIAL_WORDS
from pgn_fairseq.text.tokenizers import Tokenizer
from pgn_fairseq.text.tokenizers.space import SpaceTokenizer
from pgn_fairseq.text.vocabulary import Lexicon


class OpenDictionary(Dictionary):
    """A dictionary of length V that also spells any other word it has met, so that none prints as `<unk>`."""

    def __init__(self) -> None:
        self.lexicon = Lexicon(SPECIAL_WORDS)
        self.holds_plain_tokens = False  # True for fairseq-preprocess's tokens, which --remove-bpe can join.
        super().__init__()
        self.fill(list(SPECIAL_WORDS))

    def fill(self, vocabulary: list[str]) -> None:
        """This works in place, since fairseq-generate takes the dictionary before it opens the checkpoint."""
        self.lexicon = Lexicon(vocabulary)
        self.symbols = self.lexicon.vocabulary
        self.count = [1] * len(vocabulary)
        self.indices = {word: index for index, word in enumerate(vocabulary)}

    def add_symbol(self, word: str, n: int = 1, overwrite: bool = False) -> int:
        return self.lexicon.id(word)

    def __getitem__(self, index: int) -> str:
        return self.lexicon.words([int(index)])[0]

    def string(self, tensor: Tensor, bpe_symbol: str | None = None, *args: Any, **kwargs: Any) -> str:
        tokens = super().string(tensor, None, *args, **kwargs)
        return join_pieces(tokens, bpe_symbol) if self.holds_plain_tokens else tokens


class OuterTokenizer(Protocol):
    """What fairseq's `--tokenizer` builds."""

    def encode(self, line: str) -> str: ...

    def decode(self, line: str) -> str: ...


class Detokenizer:
    """Undoes the checkpoint's tokenizer, and then those of fairseq's `--remove-bpe` and `--tokenizer`."""

    def __init__(self, tokenizer: Tokenizer, outer: OuterTokenizer | None, remove_bpe: str | None) -> None:
        self._tokenizer, self._outer = tokenizer, outer
        # For plain tokens, `OpenDictionary.string` has joined the pieces already.
        self._remove_bpe = None if isinstance(tokenizer, SpaceTokenizer) else remove_bpe

    def encode(self, line: str) -> str:
        """The task applies the checkpoint's tokenizer itself, after fairseq's `--bpe`."""
        return self._outer.encode(line) if self._outer else line

    def decode(self, tokens: str) -> str:
        line = join_pieces(to_line(self._tokenizer.decode(tokens.split())), self._remove_bpe)
        return self._outer.decode(line) if self._outer else line


# Each scheme of --remove-bpe has a mark. Some delete every space, so a text without it is left alone.
_MARKS = {
    "subword_nmt": "@@", "@@ ": "@@", "@@": "@@", "sentencepiece": "▁", "wordpiece": "_", "letter": "|",
    "_EOW": "_EOW", "silence": "<SIL>", "none": "",
}  # fmt: skip
SCHEMES = tuple(_MARKS)
_MARKED_SHARE = 0.02  # Stray marks in ordinary text stay far below this share of the vocabulary.


def join_pieces(line: str, scheme: str | None) -> str:
    return post_process(line, scheme) if scheme and _MARKS[scheme] in line else line


def marked_scheme(vocabulary: list[str]) -> str | None:
    """The scheme that these tokens were cut by, if they show one."""
    least = _MARKED_SHARE * len(vocabulary)
    if sum(token.endswith("@@") for token in vocabulary) > least:
        return "subword_nmt"
    return "sentencepiece" if sum(token.startswith("▁") for token in vocabulary) > least else None
