"""The default tokenizer: words, punctuation marks and single characters of scripts without spaces.

A word has one form wherever it stands, or it could not be copied. So spacing is recorded elsewhere:

    (Hi, Zoë!)   (￭ Hi ￭, Zoë ￭! ￭)    punctuation carries a joiner on each side that lacks a space
    %dKB         %d ￭ KB               two words are apart unless a joiner stands between them
    12 500       12▁500                a literal is one token, with any space inside it
    用 GPU算     用 <sp> GPU 算        an unspaced character touches a word unless <sp> stands between them
"""

from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

import regex

from pgn_fairseq.text.escapes import as_text, as_token, spelled_out
from pgn_fairseq.text.literals import PUNCTUATION_KINDS
from pgn_fairseq.text.normalization import ODD_SPACES, normalize
from pgn_fairseq.text.segmentation import WORD_TOKENIZER_UNSPACED
from pgn_fairseq.text.symbols import JOINER, SPACE
from pgn_fairseq.text.tokenizers.base import TextOptions, Tokenizer, stretches

_ESCAPES = spelled_out(ODD_SPACES + JOINER)
_UNESCAPES = {token: character for character, token in _ESCAPES.items()}

_UNSPACED_LETTER = rf"[[\p{{L}}\p{{N}}]&&[{WORD_TOKENIZER_UNSPACED}]]"
# Accents and vowel signs, the soft hyphen, zero-width joiners, and the voicing marks of half-width kana.
_MARK = r"[\p{M}\xad\u200c\u200d\uff9e\uff9f]"
_LETTER = rf"[[\p{{L}}\p{{N}}{_MARK}]--{_UNSPACED_LETTER}]"
# The pictographs below U+2600 are signs such as © and ™.
_EMOJI = r"[\p{Emoji_Presentation}[\p{Extended_Pictographic}--[\x00-\u25ff]]]"
_TOKEN = regex.compile(
    rf"(?P<WORD>{_LETTER}++(?:(?<=\d)[.,:٫٬](?=\d){_LETTER}++)*+|(?={_EMOJI})\X)"
    rf"|(?P<UNSPACED>{_UNSPACED_LETTER}{_MARK}*|[{ODD_SPACES}])"
    rf"|(?P<PUNCTUATION>{JOINER}|.{_MARK}*)",
    regex.VERSION1 | regex.DOTALL,
)
_CACHE_SIZE = 2**17
_LONGEST_CACHED = 24


class _Kind(Enum):
    WORD = auto()
    UNSPACED = auto()
    PUNCTUATION = auto()


_WORD, _UNSPACED, _PUNCTUATION = _Kind


def _touch_by_default(left: _Kind, right: _Kind) -> bool:
    if left is _UNSPACED:
        return right is not _PUNCTUATION
    return right is _UNSPACED and left is not _PUNCTUATION


class _Run(NamedTuple):
    """Tokens with no space between them, and the kinds of the first and the last."""

    tokens: list[str]
    first: _Kind
    last: _Kind


def _add_touching(tokens: list[str], last: _Kind, run: _Run) -> None:
    """Append a run that follows the tokens with no space."""
    if run.first is _PUNCTUATION:
        tokens += [JOINER + run.tokens[0], *run.tokens[1:]]
        return
    if last is _PUNCTUATION:
        tokens[-1] += JOINER
    elif not _touch_by_default(last, run.first):
        tokens.append(JOINER)
    tokens += run.tokens


def _add_apart(tokens: list[str], last: _Kind, run: _Run) -> None:
    """Append a run that follows the tokens after a space."""
    if _touch_by_default(last, run.first):
        tokens.append(SPACE)
    tokens += run.tokens


def _is_ascii_word(chunk: str) -> bool:
    return chunk.isascii() and chunk.isalnum()


def _split(chunk: str) -> _Run:
    """Cut a stretch that holds no space and no literal."""
    if _is_ascii_word(chunk):
        return _Run([chunk], _WORD, _WORD)
    # The next commonest case needs no pattern either.
    if _is_ascii_word(chunk[:-1]) and chunk[-1] in ".,;:!?":
        return _Run([chunk[:-1], JOINER + chunk[-1]], _WORD, _PUNCTUATION)
    tokens: list[str] = []
    kinds: list[_Kind] = []
    for match in _TOKEN.finditer(chunk):
        kind = _Kind[str(match.lastgroup)]
        token = _ESCAPES.get(match[0], match[0])
        if kinds:
            _add_touching(tokens, kinds[-1], _Run([token], kind, kind))
        else:
            tokens.append(token)
        kinds.append(kind)
    return _Run(tokens, kinds[0], kinds[-1])


_split_cached = lru_cache(_CACHE_SIZE)(_split)


def _run_of(chunk: str) -> _Run:
    return _split_cached(chunk) if len(chunk) <= _LONGEST_CACHED else _split(chunk)


def _kind_of_literal(kind: str) -> _Kind:
    return _PUNCTUATION if kind in PUNCTUATION_KINDS else _WORD


class _Shape(NamedTuple):
    text: str
    kind: _Kind
    joins_left: bool
    joins_right: bool


class WordTokenizer(Tokenizer):
    """Decoding gives the text back, except for repeated spaces and the spaces at a line's ends."""

    name = "word"

    def __init__(self, options: TextOptions = TextOptions()) -> None:
        super().__init__(options)
        self._shape = lru_cache(_CACHE_SIZE)(self._find_shape)

    def _encode_line(self, line: str) -> list[str]:
        tokens: list[str] = []
        last = _PUNCTUATION
        touching = False
        for stretch in stretches(line, self.options.literals):
            if isinstance(stretch, str):
                first_chunk, *after_spaces = stretch.split(" ")
                first_run = _run_of(first_chunk) if first_chunk else None
            else:
                kind = _kind_of_literal(stretch.kind)
                first_run = _Run([as_token(stretch.text)], kind, kind)
                after_spaces = []
            if first_run:
                if touching:
                    _add_touching(tokens, last, first_run)
                else:
                    _add_apart(tokens, last, first_run)
                last, touching = first_run.last, True
            for chunk in after_spaces:
                # Most chunks are such words. They are kept out of the cache, which rare names would flood.
                if _is_ascii_word(chunk) and last is not _UNSPACED:
                    tokens.append(chunk)
                    last = _WORD
                elif chunk:
                    run = _run_of(chunk)
                    _add_apart(tokens, last, run)
                    last = run.last
            if after_spaces:
                touching = bool(after_spaces[-1])
        return tokens

    def _piece(self, token: str, previous: str | None) -> str:
        right = self._shape(token)
        if previous is None:
            return right.text
        left = self._shape(previous)
        touching = left.joins_right or right.joins_left or _touch_by_default(left.kind, right.kind)
        return right.text if touching else " " + right.text

    def _find_shape(self, token: str) -> _Shape:
        if token == SPACE:
            return _Shape(" ", _PUNCTUATION, True, True)
        joins = token.startswith(JOINER), token.endswith(JOINER)
        if literal_kind := self._literal_kind(token):
            return _Shape(as_text(token), _kind_of_literal(literal_kind), *joins)
        bare = token.strip(JOINER)
        text = _UNESCAPES.get(bare, bare)
        first = _TOKEN.match(normalize(text) if self.options.reads_plainly else text)
        return _Shape(text, _Kind[str(first.lastgroup)] if first else _PUNCTUATION, *joins)
