"""JSON objects as tokens of structure, with the words of their strings between them.

    {"intent": "Play", "n": 2, "tags": ["hip hop"], "live": true}
    <{>  <"intent":">  Play  <"n":#>  2  <"tags":[>  <,">  hip  hop  <}>  <"live":true>

One token holds a key, or a comma in a list, and says how its value starts. Nothing stands for the quotes and
brackets that must follow. They are written from the structure, so the text is always valid.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from pgn_fairseq.text.normalization import normalize

ROOT, CLOSE = "<{>", "<}>"
_ITEM = ","
_STRING, _NUMBER = '"', "#"
_CLOSERS = {"{": "}", "[": "]"}
_MEMBER = re.compile(r'<(?:,|("(?:[^"\\]|\\["\\/bfnrt]|\\u[0-9a-f]{4})*"):)(["#{[]|true|false|null)>')
_NUMBER_TEXT = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*("?)|[][{}]')


class _Number(str):
    """A number as it was typed."""


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def parse_object(text: str) -> dict[str, Any] | None:
    """Parse a JSON object, or return None for anything else. Numbers stay text, so that 1.50 stays 1.50."""
    try:
        value = json.loads(text, parse_int=_Number, parse_float=_Number, parse_constant=_refuse_constant)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def is_structure(token: str) -> bool:
    return token in (ROOT, CLOSE) or bool(_MEMBER.fullmatch(token))


def encode(text: str, encode_words: Callable[[str], list[str]]) -> list[str] | None:
    """The tokens of a JSON object, or None if the text is not one."""
    if (value := parse_object(text)) is None:
        return None
    tokens = [ROOT, *_members(value, encode_words)]
    while tokens[-1] == CLOSE:  # The end of the output closes all that is open.
        tokens.pop()
    return tokens


def _members(
    container: dict[str, Any] | list[Any], encode_words: Callable[[str], list[str]]
) -> Iterator[str]:
    if isinstance(container, dict):
        members = [(f"{_key_without_spaces(key)}:", value) for key, value in container.items()]
    else:
        members = [(_ITEM, value) for value in container]
    for label, value in members:
        if isinstance(value, str):
            yield f"<{label}{_NUMBER if isinstance(value, _Number) else _STRING}>"
            yield from encode_words(value)
        elif isinstance(value, dict | list):
            yield f"<{label}{'{' if isinstance(value, dict) else '['}>"
            yield from _members(value, encode_words)
            yield CLOSE
        else:
            yield f"<{label}{json.dumps(value)}>"


def _key_without_spaces(key: str) -> str:
    return json.dumps(key).replace(" ", "\\u0020")


def values_text(text: str) -> str:
    """The strings and numbers of a JSON object, one a line."""
    return "\n".join(token for token in encode(text, lambda value: [value]) or [] if not is_structure(token))


def value_spans(tokens: Sequence[str]) -> Iterator[tuple[int, range]]:
    """For each innermost value, the place of the token with its key, and the places of its words."""
    keys: list[int] = []  # Of the containers that are open.
    starts = [index for index, token in enumerate(tokens) if is_structure(token)]
    for start, stop in pairwise([*starts, len(tokens)]):
        if member := _MEMBER.fullmatch(tokens[start]):
            key = start if member[1] or not keys else keys[-1]  # An item has the key of its list.
            if member[2] in _CLOSERS:
                keys.append(key)
            else:
                yield key, range(start + 1, stop)
        elif tokens[start] == CLOSE:
            del keys[-1:]


def opens_number(token: str) -> bool:
    return token.endswith(f"{_NUMBER}>")


def closed(start: str) -> str:
    """Complete the start of a JSON text, by closing the quote and the brackets that it leaves open."""
    closers: list[str] = []
    for match in _STRING_OR_BRACKET.finditer(start):
        if match[0] in _CLOSERS:
            closers.append(_CLOSERS[match[0]])
        elif match[1] is None:
            closers = closers[:-1]
        elif not match[1]:
            return start + '"' + "".join(reversed(closers))
    return start.rstrip(", ") + "".join(reversed(closers))


class _OpenContainer(NamedTuple):
    bracket: str
    keys: frozenset[str] = frozenset()  # The keys written so far. A list with items holds `_ITEM` here.


class Position(NamedTuple):
    """Where a sequence of tokens stands in its object."""

    containers: tuple[_OpenContainer, ...] = ()
    in_value: bool = False  # The words of a string or a number may follow.

    def after(self, token: str) -> "Position | None":
        """The position after this token, or None if the token cannot stand here."""
        if not self.containers:
            return Position((_OpenContainer("{"),)) if token == ROOT else None
        if token == ROOT:
            return None
        if token == CLOSE:
            return Position(self.containers[:-1]) if len(self.containers) > 1 else None
        if not (member := _MEMBER.fullmatch(token)):
            return self if self.in_value else None
        key, opener = member.groups()
        inner = self.containers[-1]
        expected_bracket = "[" if key is None else "{"
        if inner.bracket != expected_bracket or key in inner.keys:
            return None
        containers = (*self.containers[:-1], inner._replace(keys=inner.keys | {key or _ITEM}))
        if opener in _CLOSERS:
            return Position((*containers, _OpenContainer(opener)))
        return Position(containers, opener in (_STRING, _NUMBER))


def pieces(tokens: Sequence[str], word_pieces: Callable[[Sequence[str]], list[str]]) -> list[str]:
    """The text of each token, spaced as `json.dumps` does. A misplaced token gets an empty text."""
    texts = [""] * len(tokens)
    position = Position()
    starts = [index for index, token in enumerate(tokens) if is_structure(token)]
    for start, stop in zip(starts, [*starts[1:], len(tokens)], strict=True):
        if (following := position.after(tokens[start])) is None:
            continue
        if member := _MEMBER.fullmatch(tokens[start]):
            key, opener = member.groups()
            comma = ", " if position.containers[-1].keys else ""
            label = f"{json.dumps(json.loads(key), ensure_ascii=False)}: " if key else ""
            value = _value(opener, word_pieces(tokens[start + 1 : stop]))
            texts[start:stop] = comma + label + value[0], *value[1:]
        else:
            texts[start] = "{" if tokens[start] == ROOT else _CLOSERS[position.containers[-1].bracket]
        position = following
    texts[-1] += "".join(_CLOSERS[container.bracket] for container in reversed(position.containers))
    return texts


def _value(opener: str, words: list[str]) -> list[str]:
    """The texts of the token that opens a value, and of the words after it."""
    if opener not in (_STRING, _NUMBER):
        return [opener, *("" for _ in words)]
    if opener == _NUMBER and _NUMBER_TEXT.fullmatch(normalize("".join(words))):
        return ["", *map(normalize, words)]
    # Where a number belongs and "12 500" was copied, a string keeps it whole and the text valid.
    texts = ['"', *(json.dumps(word, ensure_ascii=False)[1:-1] for word in words)]
    texts[-1] += '"'
    return texts
