"""How a stored value becomes text."""

import datetime
import json
import math
import re
from dataclasses import dataclass
from decimal import Decimal

from pgn_fairseq.errors import PgnError
from pgn_fairseq.limits import MAX_RECORD_CHARACTERS

_SURROGATE = re.compile("[\ud800-\udfff]")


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
        text = json.dumps(value, ensure_ascii=False, default=lambda item: _spell(item, place))
    else:
        text = _spell(value, place).replace("\r\n", "\n").replace("\r", "\n").strip()
    if len(text) > MAX_RECORD_CHARACTERS:
        raise too_long(place)
    if not text.isascii() and (surrogate := _SURROGATE.search(text)):
        raise PgnError(
            f"{place}: \\u{ord(surrogate[0]):x} is half of a character, probably a cut emoji. Remove it."
        )
    return text


def _spell(value: object, place: str) -> str:
    match value:
        case str():
            return value
        case None | Unreadable():
            return ""
        case float() if math.isnan(value):  # NaN is how pandas writes a missing value.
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
