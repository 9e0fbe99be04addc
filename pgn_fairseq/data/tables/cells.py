"""How a stored value becomes text."""

import datetime
import json
import math
import re
from dataclasses import dataclass

from pgn_fairseq.errors import PgnError
from pgn_fairseq.limits import MAX_RECORD_CHARACTERS

_SURROGATE = re.compile("[\ud800-\udfff]")
_ENCODER = json.JSONEncoder(ensure_ascii=False)


@dataclass(frozen=True)
class Unreadable:
    """Stands for a cell that is not empty but has no usable value, such as a spreadsheet error."""

    cause: str
    content: str | None = None  # What to write in its place when the table is written out.


class TypedNumber(float):
    """A number from JSON that keeps its spelling, so that `1.50` does not become `1.5`."""

    def __init__(self, typed: str) -> None:
        self._typed = typed

    def __str__(self) -> str:
        return self._typed


class Variants(list[str]):
    """Several wordings of one text. A plain list is ambiguous, since its items may be sentences."""


def too_long(place: str, remedy: str = "Split or remove it.") -> PgnError:
    return PgnError(f"{place} is longer than the limit of {MAX_RECORD_CHARACTERS:,} characters. {remedy}")


def as_text(value: object, place: str, objects_as_json: bool = False) -> str:
    """Return a value as the same text whichever program saved it. The items of a list become lines."""
    if isinstance(value, list):
        text = "\n".join(filter(None, (as_text(item, place, objects_as_json) for item in value)))
    elif isinstance(value, dict) and objects_as_json:
        text = json.dumps(value, ensure_ascii=False, default=lambda item: _scalar_text(item, place))
    else:
        text = _scalar_text(value, place).replace("\r\n", "\n").replace("\r", "\n").strip()
    if len(text) > MAX_RECORD_CHARACTERS:
        raise too_long(place)
    if not text.isascii() and (surrogate := _SURROGATE.search(text)):
        raise PgnError(
            f"{place}: \\u{ord(surrogate[0]):x} is half of a character, probably a cut emoji. Remove it."
        )
    return text


def _scalar_text(value: object, place: str) -> str:
    """Like `spell`, but for a text that a model gets, so what is no text is refused."""
    if isinstance(value, str):
        return value
    if isinstance(value, dict | tuple):
        raise PgnError(
            f"{place}: the field holds records, not text. Choose a field with a text or a list of texts."
        )
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            raise PgnError(f"{place}: the field's bytes are not UTF-8. Save it as text.") from None
    return "" if isinstance(value, Unreadable) else spell(writable(value))


def writable(value: object) -> object:
    """Replace NaN, which is pandas' missing value, by None, and an uncomputed formula by its text."""
    if isinstance(value, Unreadable):
        return value.content
    if isinstance(value, float) and math.isnan(value):
        return None
    if isinstance(value, dict):
        return {key: writable(item) for key, item in value.items()}
    return list(map(writable, value)) if isinstance(value, list | tuple) else value


def spell(value: object) -> str:
    """Return a value as text, for a format that lacks its type."""
    if isinstance(value, dict | list | bool):
        return as_json(value)
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return "" if value is None else str(value)


def as_json(value: object) -> str:
    """Unlike `json.dumps`, this keeps the digits of a number, and never writes NaN or Infinity."""
    if isinstance(value, dict):
        items = (f"{_ENCODER.encode(key)}: {as_json(item)}" for key, item in value.items())
        return "{" + ", ".join(items) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(as_json, value)) + "]"
    if isinstance(value, TypedNumber):
        return str(value)
    value = writable(value)
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return _ENCODER.encode(value)
    return _ENCODER.encode(spell(value))
