"""What all tokenizers share."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple

from pgn_fairseq.text import json_tokens
from pgn_fairseq.text.case import TITLE, UNCASED, fold
from pgn_fairseq.text.escapes import CONTROL_SYMBOLS, ESCAPE_START, as_text, as_token, split_space, with_space
from pgn_fairseq.text.facts import DIGITS
from pgn_fairseq.text.literals import NUMERIC_KINDS, Literal, find_literals, kind_of
from pgn_fairseq.text.normalization import Alignment, normalize
from pgn_fairseq.text.symbols import LINE_BREAK

_CACHE_SIZE = 2**17


@dataclass(frozen=True)
class TextOptions:
    """A stored tokenizer that does not name an option gets the default given here."""

    lowercase: bool = False
    reads_plainly: bool = False  # Tokens are read in their normalized form. Stored files have this name.
    literals: tuple[str, ...] = ()  # The kinds of literal that are one token each.
    writes_json: bool = False  # The targets are JSON objects.
    source_fields: tuple[str, ...] = ()  # The columns that make a source, if there are several.


class Word(NamedTuple):
    """A token as a network reads it."""

    word: str
    case: int
    kind: str | None  # The kind of literal, or None for any other token.


class _Place(NamedTuple):
    """Where a token stands in its line, and where the space after the previous token with text begins."""

    token_index: int
    start: int
    end: int
    space_index: int
    space_start: int


def _span_of(text: str, line: str, offset: int) -> tuple[int, int]:
    """Where the text next stands in the line. A space inside a literal may stand for several there."""
    words = text.split(" ")
    start = end = line.index(words[0], offset)
    for word in words:
        end = line.index(word, end) + len(word)
    return start, end


def stretches(line: str, whole_kinds: Collection[str]) -> Iterator[str | Literal]:
    """Split a line in normalized form into the literals that are one token and the text between them."""
    if not whole_kinds:
        yield line
        return
    end = 0
    for literal in find_literals(line):
        if literal.kind in whole_kinds:
            parts = [literal]
        elif literal.kind in NUMERIC_KINDS:  # The targets rearrange its parts, so each must be a token.
            runs = DIGITS.finditer(line, literal.start, literal.end)
            parts = [Literal("number", run[0], *run.span()) for run in runs]
        else:
            continue
        for part in parts:
            yield from (line[end : part.start], part)
            end = part.end
    yield line[end:]


class Tokenizer(ABC):
    """Text to tokens and back. No token holds whitespace or is a control symbol; a newline is `<n>`.

    A token keeps the characters that were typed. `read` gives the vocabulary word that it stands for.
    """

    name: ClassVar[str]
    splits_words: ClassVar[bool] = False  # Whether a run of letters can be several tokens.
    can_record_spaces: ClassVar[bool] = True  # Whether tokens record unusual spaces, as in escapes.py.

    def __init__(self, options: TextOptions = TextOptions()) -> None:
        self.options = options
        self.records_spaces = options.reads_plainly and self.can_record_spaces
        self.normalized_token = lru_cache(_CACHE_SIZE)(self._normalized_token)
        self.read = lru_cache(_CACHE_SIZE)(self._read)
        self.text_of = lru_cache(_CACHE_SIZE)(self._text_of)

    def encode(self, text: str) -> list[str]:
        """The tokens of a source."""
        if self.options.lowercase:
            text = text.lower()
        first, *others = text.replace("\r\n", "\n").split("\n")
        tokens = self._encode_typed(first)
        for line in others:
            tokens.append(LINE_BREAK)
            tokens += self._encode_typed(line)
        return tokens

    def encode_target(self, text: str, is_whole: bool = True) -> list[str]:
        """The tokens of a target or, unless it `is_whole`, of the start of one."""
        if self.options.writes_json:
            tokens = json_tokens.encode(text if is_whole else json_tokens.closed(text), self._encode_written)
            if tokens is not None:
                return tokens
        return self._encode_written(text)

    def decode(self, tokens: Iterable[str]) -> str:
        return "".join(self.pieces(tokens))

    def pieces(self, tokens: Iterable[str]) -> list[str]:
        """The text of each token, with the space before it. Any sequence of tokens is accepted."""
        tokens = list(tokens)
        if self.options.writes_json and tokens[:1] == [json_tokens.ROOT]:
            return json_tokens.pieces(tokens, self._text_pieces)
        return self._text_pieces(tokens)

    def normalized_pieces(self, tokens: Iterable[str]) -> list[str]:
        return self.pieces(map(self.normalized_token, tokens))

    def settings(self) -> dict[str, Any]:
        """Plain values from which `tokenizer_from_settings` builds this tokenizer again."""
        # Options at their defaults are left out, so that the settings of a stored tokenizer stay equal.
        settings: dict[str, Any] = {"name": self.name}
        for name, value in asdict(self.options).items():
            if value or name == "lowercase":
                settings[name] = list(value) if isinstance(value, tuple) else value
        return settings

    @abstractmethod
    def _encode_line(self, line: str) -> list[str]: ...

    @abstractmethod
    def _piece(self, token: str, previous: str | None) -> str:
        """The token's text, with the space before it. `previous` is None at the start of a line."""

    def _text_of(self, token: str) -> str:
        """What one token says, without any space around it."""
        return self._text_pieces([token])[0].strip()

    def _normalized_token(self, token: str) -> str:
        """The token in its normalized form, and without any unusual space before it."""
        if not self.options.reads_plainly or (self.options.writes_json and json_tokens.is_structure(token)):
            return token
        if self.records_spaces:
            token = split_space(token)[1] or token
            if self._literal_kind(token):
                return self._respelled(token, as_text(token), normalize(as_text(token)))
        return normalize(token) or token

    def _read(self, token: str, folds_case: bool) -> Word:
        token = self.normalized_token(token)
        kind = self._literal_kind(token)
        if not folds_case:
            return Word(token, UNCASED, kind)
        # A literal reads like a name, so that a model copies even a kind that it has never seen.
        return Word(token, TITLE, kind) if kind else Word(*fold(token), None)

    def _literal_kind(self, token: str) -> str | None:
        # No literal is made of letters alone, and `<s>` only looks like a tag.
        if not self.options.literals or token.isalpha() or token in CONTROL_SYMBOLS:
            return None
        kind = kind_of(normalize(as_text(token)))
        return kind if kind in self.options.literals else None

    def _encode_typed(self, line: str) -> list[str]:
        """Tokenize the normalized form, so that equal spellings split alike, then restore the typed one."""
        if not self.records_spaces or (normalized_line := normalize(line)) == line:
            return self._encode_line(line)
        tokens = self._encode_line(normalized_line)
        alignment = Alignment(line)
        for place in self._places_touching(alignment.changes, tokens, normalized_line):
            text = normalized_line[place.start : place.end]
            typed_text = alignment.text(place.start, place.end)
            if typed_text is not None and typed_text != text:
                tokens[place.token_index] = self._as_typed(tokens[place.token_index], text, typed_text)
            space = alignment.space(place.space_start, place.start) if place.space_start else None
            if space and space.strip(" "):
                tokens[place.space_index] = with_space(space, tokens[place.space_index])
        return tokens

    def _places_touching(self, spans: list[tuple[int, int]], tokens: list[str], line: str) -> list[_Place]:
        """The place of each token that touches one of the spans, itself or by the space before it."""
        places = []
        spans_left = spans[::-1]
        space_index = space_start = 0
        for index, token in enumerate(tokens):
            if token.isalnum():  # Most tokens are plain words, which hold no mark of spacing.
                start = line.index(token, space_start)
                end = start + len(token)
            elif text := self.text_of(token):
                start, end = _span_of(text, line, space_start)
            else:
                continue
            if spans_left and spans_left[-1][0] <= end:
                places.append(_Place(index, start, end, space_index, space_start))
                while spans_left and spans_left[-1][1] < end:
                    spans_left.pop()
            space_index, space_start = index + 1, end
        return places

    def _as_typed(self, token: str, text: str, typed_text: str) -> str:
        """The token in its typed spelling, provided that it is still read as the same token."""
        typed = self._respelled(token, text, typed_text)
        return (
            typed
            if self.normalized_token(typed) == token and normalize(self.text_of(typed)) == text
            else token
        )

    def _respelled(self, token: str, old: str, new: str) -> str:
        """The token with another text, and the same marks of spacing."""
        return token.replace(as_token(old), as_token(new))

    def _encode_written(self, text: str) -> list[str]:
        """Tokenize target text. An unusual space becomes a token, so that a model can learn to write it."""
        tokens = self.encode(text)
        if not self.records_spaces or text.isprintable():
            return tokens
        written = []
        for token in tokens:
            space, bare = split_space(token)
            written += [with_space(space, ""), bare] if space and bare else [token]
        return written

    def _text_pieces(self, tokens: Sequence[str]) -> list[str]:
        pieces: list[str] = []
        previous = None
        after_space = False
        for token in tokens:
            if token == LINE_BREAK:
                pieces.append("\n")
                previous = None
                after_space = False
            elif after_space or (self.records_spaces and token.startswith(ESCAPE_START)):
                space, token = split_space(token)
                piece = self._piece(token, previous) if token else ""
                pieces.append(space + piece.lstrip(" ") if space or after_space else piece)
                previous = token or previous
                after_space = not token
            else:
                pieces.append(self._piece(token, previous))
                previous = token
        return pieces
