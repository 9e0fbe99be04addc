"""The words that a model knows, and how it reads a token as one of them."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from pgn_fairseq.text.case import UNCASED, UPPER, in_case
from pgn_fairseq.text.normalization import caseless
from pgn_fairseq.text.tokenizers.base import Tokenizer, Word

_CACHE_SIZE = 2**17


@dataclass(frozen=True)
class SpellingStyle:
    """How the training targets spell what they write."""

    # Spellings that the targets use even where their source does not: "YouTube", "The".
    spellings: list[str] = field(default_factory=list)
    # The changes that the targets make to a copied word's case. None allows any, unless its case is mixed.
    case_changes: list[str] | None = None
    # The variants of spelling, such as full-width digits, that the targets add or remove when they copy.
    respelled: list[str] = field(default_factory=list)


class Vocabulary:
    def __init__(
        self, words: Sequence[str], tokenizer: Tokenizer, folds_case: bool, style: SpellingStyle | None = None
    ) -> None:
        self.words, self.tokenizer, self.folds_case = words, tokenizer, folds_case
        self.style = style or SpellingStyle()
        self.ids = {word: index for index, word in enumerate(words)}
        self.read = lru_cache(_CACHE_SIZE)(self._read)

    def in_case(self, word: str, case: int) -> str:
        """Put a word into a case. A literal, or a word without case, is left as it is."""
        read = self.read(word)
        return word if read.kind or read.case == UNCASED else in_case(word, case)

    @cached_property
    def spellings(self) -> dict[tuple[str, int], str]:
        """The spelling that the targets use, for each word and case that has one."""
        return {self.read(form)[:2]: form for form in self.style.spellings}

    def _read(self, token: str) -> Word:
        read = self.tokenizer.read(token, self.folds_case)
        if read.kind or read.case == UNCASED or not self.tokenizer.options.reads_plainly:
            return read
        # Lowering capitals does not give every word back: "STRASSE" is "straße", and "IŞIK" is "ışık".
        if read.word not in self.ids or (read.case == UPPER and "ss" in read.word):
            return read._replace(word=self._by_caseless.get(caseless(read.word), read.word))
        return read

    @cached_property
    def _by_caseless(self) -> dict[str, str]:
        """Maps a caseless form to the commonest vocabulary word that has it."""
        return {
            caseless(word): word for word in reversed(self.words) if word.islower() and word[-1].isalpha()
        }


class Lexicon:
    """A vocabulary, followed by whatever other words have been seen. Their ids are V and above."""

    def __init__(self, vocabulary: Sequence[str]) -> None:
        self.vocabulary = list(vocabulary)
        self._known = {word: index for index, word in enumerate(self.vocabulary)}
        self._unknown: dict[str, int] = {}
        self._unknown_words: list[str] = []

    def __len__(self) -> int:
        return len(self.vocabulary) + len(self._unknown_words)

    def id(self, word: str) -> int:
        if word in self._known:
            return self._known[word]
        if word not in self._unknown:
            self._unknown[word] = len(self.vocabulary) + len(self._unknown_words)
            self._unknown_words.append(word)
        return self._unknown[word]

    def ids(self, words: Iterable[str]) -> list[int]:
        return [self.id(word) for word in words]

    def words(self, ids: Iterable[int]) -> list[str]:
        size = len(self.vocabulary)
        return [
            self.vocabulary[index] if index < size else self._unknown_words[index - size] for index in ids
        ]

    def all_words(self) -> list[str]:
        return self.vocabulary + self._unknown_words

    def with_no_unknown_words(self) -> "Lexicon":
        """A cheap copy without the unknown words, so that memory stays flat over a stream of texts."""
        fresh = Lexicon([])
        fresh.vocabulary, fresh._known = self.vocabulary, self._known
        return fresh


def unknown_share(words: Iterable[Word], vocabulary: Container[str]) -> float:
    """The share of words outside the vocabulary, among the tokens that end in a letter.

    Literals and punctuation are not counted: most literals are new, and punctuation never is.
    """
    unknown = [word not in vocabulary for word, _, kind in words if word[-1].isalpha() and not kind]
    return sum(unknown) / max(len(unknown), 1)
