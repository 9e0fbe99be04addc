"""Escapes for the characters that cannot stand in a token, since fairseq would split it there.

An unusual space between two tokens, such as a no-break space or an invisible character, is recorded on the
token that follows it.
"""

import re

from pgn_fairseq.text.normalization import INVISIBLE, ODD_SPACES
from pgn_fairseq.text.symbols import JOINER, LINE_BREAK, SPACE, SPECIAL_WORDS, WORD_START

ESCAPE_START = "<U+"


def spelled_out(characters: str) -> dict[str, str]:
    """Tokens such as `<U+00A0>` for characters that cannot stand in a token."""
    return {character: f"{ESCAPE_START}{ord(character):04X}>" for character in characters}


_SPACE_CODES = spelled_out(" " + ODD_SPACES + INVISIBLE)
_SPACE_CHARACTERS = {code: character for character, code in _SPACE_CODES.items()}
_SPACE_CODE = re.compile("|".join(map(re.escape, _SPACE_CHARACTERS)))
_LEADING_SPACE = re.compile(f"(?:{_SPACE_CODE.pattern})+")
_SPACE_TABLE = str.maketrans(_SPACE_CODES)
_INNER_TABLE = str.maketrans({" ": WORD_START, **spelled_out(ODD_SPACES)})
CONTROL_SYMBOLS = {*SPECIAL_WORDS, LINE_BREAK, SPACE}


def with_space(space: str, token: str) -> str:
    """Attach an unusual space to the token that follows it, as in `<U+00A0>Khan`."""
    return space.translate(_SPACE_TABLE) + token


def split_space(token: str) -> tuple[str, str]:
    """The inverse of `with_space`."""
    if token.startswith(ESCAPE_START) and (space := _LEADING_SPACE.match(token)):
        return _decoded(space[0]), token[space.end() :]
    return "", token


def as_token(text: str) -> str:
    """Make a text one token, as in `12▁500`. A tag that spells a control symbol gets a backslash."""
    return "\\" + text if text in CONTROL_SYMBOLS else text.translate(_INNER_TABLE)


def as_text(token: str) -> str:
    """The inverse of `as_token`, after `split_space`. It also strips joiners and a leading `▁`."""
    text = token.strip(JOINER).removeprefix(WORD_START)
    if text.startswith("\\") and text[1:] in CONTROL_SYMBOLS:
        return text[1:]
    return _decoded(text.replace(WORD_START, " "))


def _decoded(text: str) -> str:
    return _SPACE_CODE.sub(lambda code: _SPACE_CHARACTERS[code[0]], text) if ESCAPE_START in text else text
