"""Restores the spelling of the words that a search found. A copied word keeps its source's spelling."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import regex

from pgn_fairseq.text import json_tokens
from pgn_fairseq.text.case import LOWER, TITLE, UNCASED, UPPER, fold, in_case, is_mixed
from pgn_fairseq.text.escapes import ESCAPE_START, as_text, split_space, with_space
from pgn_fairseq.text.lines import FIELD_SEPARATOR
from pgn_fairseq.text.normalization import differing_variants, normalize
from pgn_fairseq.text.source import Source
from pgn_fairseq.text.symbols import JOINER, LINE_BREAK, WORD_START
from pgn_fairseq.text.tokenizers import Tokenizer

_CASED_PIECE = regex.compile(rf"{WORD_START}?[\p{{Cased}}\p{{M}}]+")
_FIGURE = regex.compile(r"\W*\d")
_OPENING_MARKS = f"{JOINER}{WORD_START}\"'“„‘«»([*#-"
_BEFORE_A_SENTENCE = (*".!?:…。！？", FIELD_SEPARATOR, LINE_BREAK)
_CASE_NAMES = {UNCASED: "lower", LOWER: "lower", TITLE: "title", UPPER: "upper"}


class TypedWord(NamedTuple):
    """A whole word of a text, however many tokens it has."""

    form: str
    start: int
    stop: int


def typed_words(tokens: Sequence[str], tokenizer: Tokenizer) -> Iterator[TypedWord]:
    """The whole words of a text. The pieces of a split word are joined; other tokens stand alone."""
    forms = [_without_space(token, tokenizer) for token in tokens]
    joins = tokenizer.splits_words and tokenizer.options.reads_plainly
    start = 0
    while start < len(forms):
        form, stop = forms[start], start + 1
        if joins and _is_cased_piece(form):
            while stop < len(forms) and _is_cased_piece(forms[stop]) and forms[stop][0] != WORD_START:
                stop += 1
            form = "".join(forms[start:stop]).removeprefix(WORD_START)
        yield TypedWord(form, start, stop)
        start = stop


def _without_space(token: str, tokenizer: Tokenizer) -> str:
    return (split_space(token)[1] or token) if tokenizer.records_spaces else token


def _is_cased_piece(token: str) -> bool:
    return bool(_CASED_PIECE.fullmatch(normalize(token)))


def starts_sentence(tokens: Sequence[str], index: int) -> bool:
    for before in range(index - 1, -1, -1):
        if text := tokens[before].strip(_OPENING_MARKS):
            return text.endswith(_BEFORE_A_SENTENCE) or json_tokens.is_structure(text)
    return True


def case_change(old: str, old_starts_sentence: bool, new: str, new_starts_sentence: bool) -> str:
    """The name of this kind of change, such as "lower to title at a start". Stored models list these."""

    def shape(form: str) -> str:
        return "mixed" if is_mixed(form) else _CASE_NAMES[fold(form)[1]]

    # A capital at the start of a sentence says less about a word than a capital in mid-sentence does.
    old_place = " at a start" if old_starts_sentence and shape(old) == "title" else ""
    new_place = " at a start" if new_starts_sentence else ""
    return f"{shape(old)}{old_place} to {shape(new)}{new_place}"


class Speller:
    """Spells the outputs of one source."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._vocabulary = source.vocabulary
        self._tokenizer = source.vocabulary.tokenizer
        self._style = source.vocabulary.style
        self._found: dict[str, list[TypedWord]] = {}  # The outputs of one source share most of their words.

    def tokens(self, ext_ids: Sequence[int], cases: Sequence[int]) -> list[str]:
        words = [self._source.word(ext_id) for ext_id in ext_ids]
        tokens = [self._vocabulary.in_case(word, case) for word, case in zip(words, cases, strict=True)]
        for form, start, stop in list(typed_words(tokens, self._tokenizer)):
            # Reading the token again might give another word: "MASSE" stands for "Maße" and for "Masse".
            if form == tokens[start]:
                word = words[start]
                case = cases[start] if fold(form)[1] != UNCASED else UNCASED
            else:
                word, case, _ = self._vocabulary.read(form)
            spelled = self._spelled(word, case, form, tokens, start)
            if spelled != form:
                tokens[start:stop] = _cut_like(tokens[start:stop], form, spelled)
        if self._spaces:
            for index, pair in enumerate(pairwise(words), 1):
                tokens[index] = with_space(self._spaces.get(pair, ""), tokens[index])
        return tokens

    def _spelled(self, word: str, case: int, predicted: str, tokens: Sequence[str], index: int) -> str:
        """Choose among the source's spelling of a word, the targets' usual one and the `predicted` one."""
        usual = self._vocabulary.spellings.get((word, case))
        if not (places := self._places(word)):
            return usual or predicted
        first = places[0].form
        if not self._vocabulary.folds_case or fold(word)[1] == UNCASED or _FIGURE.match(word):
            return self._copied(first, usual)
        if self._vocabulary.read(first).kind:
            return self._copied(first, usual)
        in_that_case = [place for place in places if self._vocabulary.read(place.form).case == case]
        wanted = usual or predicted
        if in_that_case:
            kept = in_that_case[0].form
            if normalize(kept) == normalize(wanted) or not self._targets_change(
                in_that_case, wanted, tokens, index
            ):
                return self._copied(kept, usual)
            return wanted
        if self._style.case_changes is None:
            may_change = not all(is_mixed(place.form) for place in places)
        else:
            may_change = bool(usual) or self._targets_change(places, wanted, tokens, index)
        if not may_change:
            return self._copied(first, None)
        keeps_characters = self._tokenizer.normalized_token(first) != first and not self._respells(
            first, None
        )
        return in_case(first.lower(), case) if keeps_characters else wanted

    def _targets_change(
        self, places: list[TypedWord], wanted: str, tokens: Sequence[str], index: int
    ) -> bool:
        """Whether the training targets make the change of case from each of `places` to `wanted`."""
        at_start = starts_sentence(tokens, index)
        return all(
            case_change(place.form, starts_sentence(self._source.tokens, place.start), wanted, at_start)
            in (self._style.case_changes or ())
            for place in places
        )

    def _copied(self, form: str, usual: str | None) -> str:
        return (usual or self._tokenizer.normalized_token(form)) if self._respells(form, usual) else form

    def _respells(self, typed: str, usual: str | None) -> bool:
        """Whether the targets make every change that leads from the typed spelling to their usual one."""
        if not self._style.respelled or typed == usual:
            return False
        changes = differing_variants(as_text(typed), as_text(usual or ""))
        return bool(changes) and changes.issubset(self._style.respelled)

    def _places(self, word: str) -> list[TypedWord]:
        """Each occurrence of the word in the source."""
        if self._tokenizer.splits_words:
            return self._joined_words.get(word, [])
        if word not in self._found:
            self._found[word] = list(self._occurrences(word))
        return self._found[word]

    def _occurrences(self, word: str) -> Iterator[TypedWord]:
        tokens, words = self._source.tokens, self._source.words
        start = -1
        for _ in range(words.count(word)):
            start = words.index(word, start + 1)
            yield TypedWord(_without_space(tokens[start], self._tokenizer), start, start + 1)

    @cached_property
    def _joined_words(self) -> dict[str, list[TypedWord]]:
        places: dict[str, list[TypedWord]] = {}
        for typed in typed_words(self._source.tokens, self._tokenizer):
            places.setdefault(self._vocabulary.read(typed.form).word, []).append(typed)
        return places

    @cached_property
    def _spaces(self) -> dict[tuple[str, str], str]:
        """The unusual spaces of the source, each keyed by the two words that it stands between."""
        if not self._tokenizer.records_spaces or ESCAPE_START not in "".join(self._source.tokens):
            return {}
        spaces = (split_space(token)[0] for token in self._source.tokens[1:])
        pairs = zip(pairwise(self._source.words), spaces, strict=True)
        return {pair: space for pair, space in pairs if space and not self._respells(space, None)}


def _cut_like(pieces: list[str], form: str, spelled: str) -> list[str]:
    """Split a word's new spelling into as many pieces as it had. None is empty: fairseq would drop it."""
    prefix = "".join(pieces).removesuffix(form)
    text = prefix + spelled
    if len(text) < len(pieces):
        return pieces
    cuts = []
    for count, old_cut in enumerate(accumulate(map(len, pieces[:-1])), 1):
        pieces_left = len(pieces) - count
        cuts.append(min(old_cut, len(text) - pieces_left))
    return [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]
