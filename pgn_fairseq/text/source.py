"""One source as a model sees it, and the words that its ids stand for."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from pgn_fairseq.text.case import UNCASED, fold, spell
from pgn_fairseq.text.symbols import EOS, UNK
from pgn_fairseq.text.tokenizers import Tokenizer


class Vocabulary:
    """A model's words, and how it reads and writes tokens."""

    def __init__(
        self, words: Sequence[str], tokenizer: Tokenizer, folds_case: bool, spellings: Iterable[str] = ()
    ) -> None:
        self.words, self.tokenizer, self.folds_case = words, tokenizer, folds_case
        self.ids = {word: index for index, word in enumerate(words)}
        self.spellings = {fold(form)[0]: form for form in spellings}

    def read(self, token: str) -> tuple[str, int]:
        """The token's word and its case."""
        return fold(token) if self.folds_case else (token, UNCASED)


class Source:
    """A word outside the vocabulary gets the id V + k, where k is its first position. `</s>` comes last."""

    def __init__(self, tokens: Sequence[str], vocabulary: Vocabulary) -> None:
        self.tokens, self.vocabulary = tokens, vocabulary
        read = list(map(vocabulary.read, tokens))
        self.words = [word for word, _ in read]
        self._places: dict[str, int] = {}
        self.first = [*(self._places.setdefault(w, k) for k, w in enumerate(self.words)), len(tokens)]
        self.ext_ids = [*map(self.ext_id, self.words), EOS]
        self.cases = [*(case for _, case in read), UNCASED]

    @cached_property
    def pieces(self) -> list[str]:
        return self.vocabulary.tokenizer.pieces(self.tokens)

    @cached_property
    def text(self) -> str:
        return "".join(self.pieces)

    def ext_id(self, word: str) -> int:
        """`<unk>` for a word that neither the vocabulary nor this source holds."""
        if word in self.vocabulary.ids:
            return self.vocabulary.ids[word]
        return len(self.vocabulary.words) + self._places[word] if word in self._places else UNK

    def word(self, ext_id: int) -> str:
        known = self.vocabulary.words
        return known[ext_id] if ext_id < len(known) else self.words[ext_id - len(known)]

    def token(self, ext_id: int, case: int) -> str:
        word = self.word(ext_id)
        if not self.vocabulary.folds_case:
            return word
        return spell(word, case, self._forms.get(word, ()), self.vocabulary.spellings.get(word))

    @cached_property
    def _forms(self) -> dict[str, list[str]]:
        forms: dict[str, list[str]] = {}
        for token, word in dict(zip(self.tokens, self.words, strict=True)).items():
            forms.setdefault(word, []).append(token)
        return forms
