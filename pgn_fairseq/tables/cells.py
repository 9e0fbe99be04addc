"""How a stored value becomes text."""

import datetime
import re
from decimal import Decimal
from typing import NamedTuple

from pgn_fairseq.errors import PgnError
from pgn_fairseq.spec.limits import MAX_RECORD_CHARACTERS

_SURROGATE = re.compile("[\ud800-\udfff]")


class Unreadable(NamedTuple):
    """Stands for a cell that has no value, though it is not empty."""

    cause: str


def too_long(place: str, remedy: str = "Split or remove it.") -> PgnError:
    return PgnError(f"{place} is longer than the limit of {MAX_RECORD_CHARACTERS:,} characters. {remedy}")


def as_text(value: object, place: str) -> str:
    """The same text whichever program saved it. The items of a list become its lines."""
    if isinstance(value, list):
        text = "\n".join(filter(None, (as_text(item, place) for item in value)))
    else:
        text = _spell(value, place).replace("\r\n", "\n").replace("\r", "\n").strip()
    if len(text) > MAX_RECORD_CHARACTERS:
        raise too_long(place)
    if not text.isascii() and (half := _SURROGATE.search(text)):
        raise PgnError(
            f"{place}: \\u{ord(half[0]):x} is half of a character, probably a cut emoji. Remove it."
        )
    return text


def _spell(value: object, place: str) -> str:
    match value:
        case str():
            return value
        case None | Unreadable():
            return ""
        case float() if value != value:  # NaN is how pandas writes a missing value.
            return ""
        case bool():
            return str(value).lower()
        case bytes():
            try:
                return value.decode()
            except UnicodeDecodeError:
                raise PgnError(f"{place}: the field's bytes are not UTF-8. Save it as text.") from None
        case datetime.datetime():
            return str(value).removesuffix(" 00:00:00")
        case int() | float() | Decimal() | datetime.date() | datetime.time() | datetime.timedelta():
            return str(value)
    raise PgnError(
        f"{place}: the field holds records, not text. Choose a field with a text or a list of texts."
    )
