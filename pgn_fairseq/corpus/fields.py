"""Which columns of a table, or keys of a record, the user means."""

import dataclasses
import unicodedata
from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

from pgn_fairseq.errors import PgnError

SOURCE, TARGET = range(2)

_PLAIN_PAIRS = [("source", "target"), ("src", "tgt"), ("src", "trg")]
_OTHER_PAIRS = [
    *product(("input", "input_text", "source_text"), ("output", "target", "output_text", "target_text")),
    *product(
        ("article", "document", "dialogue", "text", "content", "body"),
        ("highlights", "summary", "abstract", "title", "headline"),
    ),
    ("abstract", "title"),
]
_NAMES = [{pair[side] for pair in _PLAIN_PAIRS + _OTHER_PAIRS} for side in (SOURCE, TARGET)]
_REFERENCES = ("references", "reference")
_ROW_LABELS = {"", "#", "id", "idx", "index", "unnamed: 0", "__index_level_0__"}
USUAL_NAMES = _NAMES[SOURCE] | _NAMES[TARGET] | set(_REFERENCES)


def canonical(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).replace("\ufeff", "").casefold().split())


class Field(NamedTuple):
    side: int  # SOURCE or TARGET
    name: str | None  # A name or a number from 1; None asks for the obvious column.
    flag: str
    is_references: bool = False

    @property
    def number(self) -> int | None:
        digits = (self.name or "").strip()
        return int(digits) if digits.isascii() and digits.isdigit() and len(digits) < 10 else None


@dataclasses.dataclass(frozen=True)
class Selection:
    """The fields to read. `tell` is given each choice that was made, in words."""

    fields: tuple[Field, ...]
    tell: Callable[[str], None] = lambda _: None
    # The names chosen in the first file. Later files may have their columns in another order.
    settled: list[str] = dataclasses.field(default_factory=list)

    @property
    def flags(self) -> str:
        return " and ".join(field.flag for field in self.fields)

    def by_name(self, columns: Sequence[str]) -> list[int] | None:
        """The index of each field, if the columns' names settle it."""
        keys = [canonical(column) for column in columns]
        if self.settled and all(key in keys for key in self.settled):
            return [keys.index(key) for key in self.settled]
        given = {canonical(field.name) for field in self.fields if field.name is not None}
        found = []
        for field in self.fields:
            if field.name in columns:
                found.append(columns.index(field.name))
                continue
            key = _obvious(field, keys, given) if field.name is None else canonical(field.name)
            if key is None or key not in keys:
                return None
            found.append(keys.index(key))
        return found if len(set(found)) == len(found) else None

    def by_position(self, columns: Sequence[str]) -> list[int] | None:
        """The index of each field, by its number or because there is no other column that it could be."""
        numbers = [field.number for field in self.fields if field.name is not None]
        if not all(number is not None and 1 <= number <= len(columns) for number in numbers):
            return None
        free = [
            index
            for index, column in enumerate(columns)
            if canonical(column) not in _ROW_LABELS and index + 1 not in numbers
        ]
        found = []
        for field in self.fields:
            if field.number is not None:
                found.append(field.number - 1)
            elif len(free) == 1 and len(self.fields) == len(numbers) + 1:
                found.append(free[0])
            elif len(free) == 2 and not numbers:
                first, second = (canonical(columns[index]) for index in free)
                backwards = (
                    first in _NAMES[TARGET] - _NAMES[SOURCE] or second in _NAMES[SOURCE] - _NAMES[TARGET]
                )
                found.append((free[::-1] if backwards else free)[field.side])
            else:
                return None
        return found

    def choose(self, file: str, columns: Sequence[str], noun: str = "column") -> list[int]:
        """The index of each field among named columns, or an error that lists them."""
        found = self.by_name(columns) or self.by_position(columns)
        if found is None:
            raise self.not_found(file, columns, noun)
        for field, index in zip(self.fields, found, strict=True):
            name = columns[index]
            alike = [column for column in columns if canonical(column) == canonical(name)]
            if field.number is None and len(alike) > 1 and (field.name != name or alike.count(name) > 1):
                raise PgnError(
                    f'{file} has {len(alike)} {noun}s called "{name.strip()}". Rename all but one.'
                )
        if not self.settled and all(field.name is None for field in self.fields):
            self.settled.extend(canonical(columns[index]) for index in found)
        self.announce(file, [f'{noun} "{columns[index].strip()}"' for index in found])
        return found

    def announce(self, file: str, choices: Sequence[str], remark: str = "") -> None:
        sides = [("source", "target")[field.side] for field in self.fields]
        self.tell(f"{file}: " + ", ".join(map(" is ".join, zip(sides, choices, strict=True))) + remark)

    def not_found(self, file: str, columns: Sequence[str], noun: str = "column") -> PgnError:
        shown = [" ".join(column.split()) for column in columns if column.strip()]
        listed = ", ".join(name if len(name) <= 40 else name[:37] + "..." for name in shown[:30]) or "none"
        keys = set(map(canonical, columns))
        for field in self.fields:
            if field.name is None or canonical(field.name) in keys or 0 < (field.number or 0) <= len(columns):
                continue
            return PgnError(
                f'{file} has no {noun} "{field.name}"; its {noun}s are {listed}. '
                f"Choose one with {field.flag}."
            )
        if len(shown) < len(self.fields):
            return PgnError(
                f"{file} has only one {noun}, and pairs need two. "
                "Give a table, or two text files: the sources, then the targets."
            )
        return PgnError(f"{file} has the {noun}s {listed}. Say which to read with {self.flags}.")


def _obvious(field: Field, keys: list[str], taken: set[str]) -> str | None:
    """The one name among `keys` that a field can mean, given that the other field has `taken` its own."""
    free = [key for key in keys if key not in taken]
    if field.is_references and (references := [key for key in _REFERENCES if key in free]):
        return references[0]
    for pairs in (_PLAIN_PAIRS, _OTHER_PAIRS):
        names = {pair[field.side] for pair in pairs if pair[SOURCE] in free and pair[TARGET] in free}
        if names:
            return names.pop() if len(names) == 1 else None
    others = [key for key in free if key not in _ROW_LABELS]
    if taken and len(others) == 1:
        return others[0]
    names = _NAMES[field.side].intersection(free)
    return names.pop() if len(names) == 1 else None
