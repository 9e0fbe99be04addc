"""Scores for jobs with one right answer. Each function gives one example's counts, which add up."""

import json
import unicodedata
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from rapidfuzz.distance import Levenshtein

from pgn_fairseq.scoring.units import given_references
from pgn_fairseq.text.lines import from_line

_JSON_SHARE = 0.9  # A few broken references do not make a corpus one of plain text.


def need_json_scores(references: list[list[str]]) -> bool:
    """Lists count too. `data.defaults.job.are_json` asks for objects, since a model writes only those."""
    texts = [text for group in references for text in given_references(group)]
    return sum(map(is_valid_json, texts)) >= _JSON_SHARE * len(texts)


def is_exact(output: str, references: list[str], lowercase: bool = False) -> bool:
    """Whether the output equals a reference. In JSON, spacing and the order of keys do not count."""
    written, *wanted = (_comparable(text, lowercase) for text in (output, *given_references(references)))
    if written in wanted:
        return True
    value = _parsed(written)
    return value is not None and value in map(_parsed, wanted)


def character_errors(output: str, references: list[str], lowercase: bool = False) -> tuple[int, int]:
    """The edits that turn the output into the nearest reference, and the length of that reference."""
    written, *wanted = (_comparable(text, lowercase) for text in (output, *given_references(references)))
    return min((Levenshtein.distance(written, text), len(text)) for text in wanted)


def is_valid_json(output: str) -> bool:
    """Whether the output is a JSON object or list that has no key twice."""
    return _parsed(_comparable(output, lowercase=False)) is not None


def field_counts(output: str, references: list[str], lowercase: bool = False) -> tuple[int, int]:
    """The numerator and the denominator of the fields' F1, against the reference that gives the best."""
    written = _counted_fields(output, lowercase)
    wanted = [_counted_fields(text, lowercase) for text in given_references(references)]
    counts = [(2 * (written & fields).total(), written.total() + fields.total()) for fields in wanted]
    return max(counts, key=lambda fraction: fraction[0] / fraction[1] if fraction[1] else 1)


def _counted_fields(text: str, lowercase: bool) -> Counter[tuple[tuple[str, ...], object]]:
    value = _parsed(_comparable(text, lowercase))
    return Counter(_fields(value, ())) if value else Counter()


def _comparable(text: str, lowercase: bool) -> str:
    text = unicodedata.normalize("NFC", from_line(text)).strip()
    return text.lower() if lowercase else text


def _parsed(text: str) -> dict[str, Any] | list[Any] | None:
    if not text.lstrip().startswith(("{", "[")):
        return None
    try:
        return json.loads(
            text,
            object_pairs_hook=_object,
            parse_int=_number,
            parse_float=_number,
            parse_constant=_refuse_constant,
        )
    except (ValueError, RecursionError, ArithmeticError):
        return None


def _object(members: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(dict(members)) < len(members):
        raise ValueError("a key stands twice")
    return dict(members)


def _number(text: str) -> tuple[Decimal]:
    """A number is wrapped, since Python would take a bare 1 as equal to true."""
    return (Decimal(text),)


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def _fields(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], object]]:
    """Each innermost value, with the keys that lead to it. The items of a list count in any order."""
    if value and isinstance(value, dict):
        for key, item in value.items():
            yield from _fields(item, (*keys, key))
    elif value and isinstance(value, list):
        for item in value:
            yield from _fields(item, keys)
    elif isinstance(value, dict | list):
        yield keys, type(value)  # An empty container cannot be hashed, so its type stands for it.
    else:
        yield keys, value
