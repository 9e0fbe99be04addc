"""Numbers, names or all content words only if the source holds them.

The rule reads text, not tokens, so it also catches what is glued from pieces or from copied parts.
"""

from collections.abc import Collection, Sequence
from functools import cache, cached_property, lru_cache
from itertools import accumulate

from pgn_fairseq.decoding.rules import Rule
from pgn_fairseq.settings.model_spec import WordLists
from pgn_fairseq.text.facts import DIGITS, NUMBER_JOINERS, numbers_for, words_held
from pgn_fairseq.text.json_tokens import is_structure
from pgn_fairseq.text.literals import FACT_KINDS
from pgn_fairseq.text.normalization import caseless
from pgn_fairseq.text.segmentation import LETTERS
from pgn_fairseq.text.source import Source
from pgn_fairseq.text.symbols import EOS, SPECIAL_WORDS, WORD_START
from pgn_fairseq.text.vocabulary import Vocabulary

# The role that a token can have in an invention:
_PLAIN = 0  # None.
_GLUE = 1  # It can join two parts, as the dot in "3.5" does.
_WHOLE = 2  # It is a guarded word.
_PART = 3  # It is a number, or a piece of a word, so its neighbours decide what it spells.
_LITERAL = 4  # It is a fact without digits, such as an address.


class InventionGuard:
    """Knows which words one model may not invent. It serves all sources, and caches each word's role."""

    def __init__(self, kinds: Collection[str], lists: WordLists | None, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.numbers = numbers_for(vocabulary.tokenizer.options.literals) if "numbers" in kinds else None
        self._names = frozenset(map(caseless, lists.names) if lists and "names" in kinds else ())
        self._all_words = "words" in kinds
        # The vocabulary starts with the commonest words.
        commonest = vocabulary.tokenizer.pieces(vocabulary.words[:100])
        self.function_words = frozenset(
            map(caseless, lists.function_words) if lists else words_held(" ".join(commonest))
        )
        self.guards_words = self._all_words or bool(self._names)
        self.role = lru_cache(2**16)(self._role)

    def guards(self, word: str) -> bool:
        return word in self._names or (self._all_words and word not in self.function_words)

    def _role(self, word: str) -> int:
        tokenizer = self.vocabulary.tokenizer
        if word == SPECIAL_WORDS[EOS] or (tokenizer.options.writes_json and is_structure(word)):
            return _PLAIN
        text = tokenizer.decode([word])
        if self.numbers and DIGITS.search(text):
            return _PART
        if self.numbers and self.vocabulary.read(word).kind in FACT_KINDS:
            return _LITERAL
        words = words_held(text) if self.guards_words else ()
        if words and tokenizer.splits_words:
            return _PART
        if any(map(self.guards, words)):
            return _WHOLE
        return _PLAIN if text.strip(NUMBER_JOINERS) else _GLUE

    def rule(self, source: Source, prefix: Sequence[str]) -> Rule:
        """`prefix` holds the tokens that the user gave. What they hold is not invented."""
        return _FromSource(self, source, prefix).allows


class _FromSource:
    def __init__(self, guard: InventionGuard, source: Source, prefix: Sequence[str]) -> None:
        self._guard, self._source, self._tokenizer = guard, source, source.vocabulary.tokenizer
        self._prefix = prefix
        self._role = cache(self._find_role)
        self._verdicts: dict[tuple[tuple[str, ...], bool], bool] = {}

    def allows(self, written: tuple[int, ...], word: int) -> bool:
        source, highest = self._source, self._role(word)
        if highest <= _GLUE and len(written) > len(self._prefix) and self._role(written[-1]) == _PLAIN:
            return True  # This is by far the commonest case.
        if highest == _LITERAL:
            return False
        # Go back over the tokens that could form one word or number with this one.
        start = len(written)
        while start:
            role = self._role(written[start - 1]) if start > len(self._prefix) else _PART
            if role == _PLAIN:
                break
            start -= 1
            highest = max(highest, role)
            if source.word(written[start]).startswith(WORD_START):
                break
        if highest <= _GLUE:
            return True
        ends = word == EOS or (self._tokenizer.options.writes_json and is_structure(source.word(word)))
        generated = written[max(start, len(self._prefix)) :] + (() if ends else (word,))
        tail = (*self._prefix[start:], *map(source.word, generated)), ends
        if tail not in self._verdicts:
            text = self._tokenizer.decode(tail[0])
            self._verdicts[tail] = self._numbers_fit(text, ends) and self._words_fit(text, ends)
        return self._verdicts[tail]

    def _find_role(self, ext_id: int) -> int:
        """A whole word of the source is as good as a plain one."""
        role = self._guard.role(self._source.word(ext_id))
        return _PLAIN if role in (_WHOLE, _LITERAL) and ext_id in self._source.ext_ids else role

    def _numbers_fit(self, text: str, ended: bool) -> bool:
        if not self._guard.numbers:
            return True
        for number in self._guard.numbers.find(text):
            is_last = len(text) - number.end <= 1
            may_grow = not ended and is_last and text[number.start :].lower() in self._starts
            if not may_grow and number.text not in self._numbers:
                return False
        return True

    def _words_fit(self, text: str, ended: bool) -> bool:
        if not self._guard.guards_words:
            return True
        for match in LETTERS.finditer(text):
            word = caseless(match[0])
            if self._guard.guards(word) and word not in self._words:
                may_grow = self._tokenizer.splits_words and not ended and match.end() == len(text)
                if not may_grow:
                    return False
                allowed = self._words | self._guard.function_words
                if not any(longer.startswith(word) for longer in allowed):
                    return False
        return True

    @cached_property
    def _numbers(self) -> set[str]:
        assert self._guard.numbers
        return self._guard.numbers.held_by(f"{self._source.text}\n{self._tokenizer.decode(self._prefix)}")

    @cached_property
    def _words(self) -> set[str]:
        return words_held(f"{self._source.text}\n{self._tokenizer.decode(self._prefix)}")

    @cached_property
    def _starts(self) -> set[str]:
        """The unfinished numbers that an output holds while it copies one of the source token by token."""
        assert self._guard.numbers
        text = self._source.text
        ends = set(accumulate(map(len, self._source.pieces)))
        return {
            part.lower()
            for number in self._guard.numbers.find(text)
            for end in range(number.start + 1, number.end)
            if end in ends
            for part in (text[number.start : end], text[number.start : end].rpartition("-")[2])
        }
