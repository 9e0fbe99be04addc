"""The default tokenizer: words, punctuation marks and single characters of scripts without spaces.

A word has one form wherever it stands, or it could not be copied. So spacing is recorded elsewhere:

    (Hi, Zoë!)   (￭ Hi ￭, Zoë ￭! ￭)    punctuation carries a joiner on each side that lacks a space
    ok🙂         ok ￭ 🙂               two words are apart unless a joiner stands between them
    用 GPU算     用 <sp> GPU 算        an unspaced character touches a word unless <sp> stands between them
"""

from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

import regex

from pgn_fairseq.text.base import ODD_SPACES, Tokenizer, spelled_out

JOINER = "￭"
SPACE = "<sp>"

_ESCAPES = spelled_out(ODD_SPACES + JOINER)
_UNESCAPES = {token: character for character, token in _ESCAPES.items()}

_SCRIPTS = ("Han", "Hiragana", "Katakana", "Bopomofo", "Yi", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan")
_IN_SCRIPTS = "".join(rf"\p{{Script={script}}}" for script in _SCRIPTS)
_UNSPACED_LETTER = rf"[[\p{{L}}\p{{N}}]&&[{_IN_SCRIPTS}ーｰ〆]]"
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


def _split(chunk: str) -> tuple[list[str], _Kind, _Kind]:
    """The tokens of a stretch between two spaces, and the kinds of the first and the last."""
    if chunk.isascii() and chunk.isalnum():
        return [chunk], _WORD, _WORD
    tokens: list[str] = []
    kinds: list[_Kind] = []
    for match in _TOKEN.finditer(chunk):
        kind = _Kind[str(match.lastgroup)]
        token = _ESCAPES.get(match[0], match[0])
        if kinds:
            if kind is _PUNCTUATION:
                token = JOINER + token
            elif kinds[-1] is _PUNCTUATION:
                tokens[-1] += JOINER
            elif not _touch_by_default(kinds[-1], kind):
                tokens.append(JOINER)
        tokens.append(token)
        kinds.append(kind)
    return tokens, kinds[0], kinds[-1]


_split_cached = lru_cache(_CACHE_SIZE)(_split)


class _Shape(NamedTuple):
    text: str
    kind: _Kind
    joins_left: bool
    joins_right: bool


@lru_cache(_CACHE_SIZE)
def _shape(token: str) -> _Shape:
    if token == SPACE:
        return _Shape(" ", _PUNCTUATION, True, True)
    bare = token.strip(JOINER)
    text = _UNESCAPES.get(bare, bare)
    first = _TOKEN.match(text)
    kind = _Kind[str(first.lastgroup)] if first else _PUNCTUATION
    return _Shape(text, kind, token.startswith(JOINER), token.endswith(JOINER))


class WordTokenizer(Tokenizer):
    """Decoding gives the text back, but for plain spaces that are repeated or at the ends of a line."""

    name = "word"

    def _encode_line(self, line: str) -> list[str]:
        tokens: list[str] = []
        previous = _PUNCTUATION
        for chunk in filter(None, line.split(" ")):
            parts, first, last = _split_cached(chunk) if len(chunk) <= _LONGEST_CACHED else _split(chunk)
            if _touch_by_default(previous, first):
                tokens.append(SPACE)
            tokens += parts
            previous = last
        return tokens

    def _piece(self, token: str, previous: str | None) -> str:
        right = _shape(token)
        if previous is None:
            return right.text
        left = _shape(previous)
        touching = left.joins_right or right.joins_left or _touch_by_default(left.kind, right.kind)
        return right.text if touching else " " + right.text
