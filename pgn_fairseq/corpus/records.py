"""What every reader yields, and how a stored value becomes text."""

import datetime
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, NamedTuple

from pgn_fairseq.errors import PgnError
from pgn_fairseq.spec.limits import MAX_RECORD_CHARACTERS

_SURROGATE = re.compile("[\ud800-\udfff]")


class Record(NamedTuple):
    place: str  # For messages: the file, and the line or row.
    values: list[Any]  # One for each selected field.


def too_long(place: str, remedy: str = "Split or remove it.") -> PgnError:
    return PgnError(f"{place} is longer than the limit of {MAX_RECORD_CHARACTERS:,} characters. {remedy}")


def flatten(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The fields of a record. Those of an inner one get names such as `translation.de`."""
    for name, value in record.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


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
        case None:
            return ""
        case bool():
            return str(value).lower()
        case bytes():
            try:
                return value.decode()
            except UnicodeDecodeError:
                raise PgnError(
                    f"{place}: the field holds bytes that are not UTF-8. Save it as text."
                ) from None
        case datetime.datetime():
            return str(value).removesuffix(" 00:00:00")
        case int() | float() | Decimal() | datetime.date() | datetime.time() | datetime.timedelta():
            return str(value)
    raise PgnError(
        f"{place}: the field holds records, not text. Choose a field with a text or a list of texts."
    )
