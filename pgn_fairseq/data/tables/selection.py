"""Which columns of a table, or keys of a record, the user means. Every command goes by this one rule."""

import dataclasses
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from pgn_fairseq.data.tables.column_names import (
    ANSWER_NAMES,
    OUTPUT,
    SOURCE,
    TARGET,
    canonical,
    columns_called,
    columns_with_alternatives,
    is_bookkeeping,
    is_number,
    stem,
    usual_columns,
)
from pgn_fairseq.data.tables.table import Choice, Row, Unreadable, Variants, as_text
from pgn_fairseq.errors import PgnError
from pgn_fairseq.text.lines import join_fields

_ROLES = ("source", "target", "output")

Cells = Sequence[tuple[str, object]]  # The stored values of one field, each with its column's name.


class Field(NamedTuple):
    role: int  # SOURCE, TARGET or OUTPUT
    # These are column names or numbers from 1. If there are none, the obvious column is chosen. Several
    # name the parts of a source, in order, or the alternatives of a target.
    names: Sequence[str]
    flag: str

    @classmethod
    def of(cls, role: int, names: str | Sequence[str] | None, flag: str) -> "Field":
        return cls(role, [names] if isinstance(names, str) else names or [], flag)


def join_source(texts: Sequence[str]) -> str:
    """Join the parts of a source. If all are empty, the result is empty, and not a row of separators."""
    return join_fields(texts) if any(map(str.strip, texts)) else ""


@dataclasses.dataclass(frozen=True)
class Selection:
    """The fields to read, and how. `log` is given each choice that was made, in words."""

    fields: tuple[Field, ...]
    log: Callable[[str], None] = lambda _: None
    no_header: bool = False
    join_lists: bool = False  # A list in a target is the sentences of one text.
    whole_rows: bool = False  # Every cell is kept, because the rows will be written out again.
    taken: Collection[str] = ()  # The names of columns that serve another purpose already.
    # For each field, this holds the names chosen in the first table or stored in a model. Names are kept
    # rather than indices, since later tables may have their columns in another order.
    settled: list[list[str]] = dataclasses.field(default_factory=list)
    told: set[str] = dataclasses.field(default_factory=set)

    @property
    def flags(self) -> str:
        return " and ".join(field.flag for field in self.fields)

    @property
    def given(self) -> list[str]:
        return [name for field in self.fields for name in field.names]

    @property
    def given_names(self) -> list[str]:
        return [name for name in self.given if not is_number(name)]

    @property
    def source_fields(self) -> tuple[str, ...]:
        """The names of the first field's columns in the first table, in order. Plain text has none."""
        return tuple(self.settled[0]) if self.settled else ()

    # Choosing the columns.

    def is_named_in(self, columns: Sequence[str]) -> bool:
        """Whether every field is found in `columns` by name, which shows that they are a header."""
        if self.given_names:
            return all(columns_called(name, columns, TARGET) for name in self.given_names)
        without_numbers = dataclasses.replace(
            self,
            fields=tuple(field._replace(names=()) for field in self.fields),
            settled=[[name for name in names if not is_number(name)] for names in self.settled],
        )
        choice = without_numbers.find(columns)
        return choice is not None and not choice.is_guess

    def find(self, columns: Sequence[str], numeric: Collection[int] = ()) -> Choice | None:
        """Choose the columns by the flags, then by settled names, then by usual names, then by position."""
        if self._missing_name(columns):
            return None
        chosen = [_flagged_columns(field, columns) for field in self.fields]
        obvious = [
            self._obvious(field_index, self._free(columns, chosen)) for field_index in range(len(self.fields))
        ]
        if len(self.fields) == 1 or set(obvious[0]).isdisjoint(obvious[1]):
            chosen = [flagged or by_name for flagged, by_name in zip(chosen, obvious, strict=True)]
        open_roles = [field.role for field, indices in zip(self.fields, chosen, strict=True) if not indices]
        if open_roles:
            positional = self._by_position(open_roles, self._free(columns, chosen), numeric)
            if not positional:
                return None
            chosen = [indices or [positional.pop(0)] for indices in chosen]
        names = [[columns[index].strip() or str(index + 1) for index in indices] for indices in chosen]
        unused = [name.strip() for name in self._free(columns, chosen) if not is_bookkeeping(name)]
        return Choice(chosen, names, is_guess=bool(open_roles), unused=unused)

    def _missing_name(self, columns: Sequence[str]) -> tuple[str, str] | None:
        """Return a required name that the columns lack, with the remedy for the error message."""
        for field in self.fields:
            for name in field.names:
                if not _columns_of_flag(name, columns, field.role):
                    return name, f"Choose one with {field.flag}."
        # No usual name or position can stand in for a source of several parts.
        if len(self.source_fields) > 1 and self.fields[0].role == SOURCE and not self.fields[0].names:
            for name in self.source_fields:
                if not columns_called(name, columns, SOURCE):
                    return name, (
                        f"The model reads {_quoted(self.source_fields)}. "
                        f"Give {self.fields[0].flag} once for each of these, in that order."
                    )
        return None

    def _free(self, columns: Sequence[str], chosen: list[list[int]]) -> list[str]:
        """Return the columns' names, with those that are already chosen or taken blanked out."""
        used = set(chain(*chosen))
        inside_taken = tuple(f"{name}." for name in self.taken)
        return [
            "" if index in used or name.strip() in self.taken or name.startswith(inside_taken) else name
            for index, name in enumerate(columns)
        ]

    def _obvious(self, field_index: int, columns: Sequence[str]) -> list[int]:
        role = self.fields[field_index].role
        names = self.settled[field_index] if self.settled else []
        if role == TARGET:
            indices = sorted({index for name in names for index in columns_with_alternatives(name, columns)})
        else:
            indices = [index for name in names for index in columns_called(name, columns, role)]
        return indices or usual_columns(role, columns)

    def _by_position(self, roles: list[int], columns: list[str], numeric: Collection[int]) -> list[int]:
        """Return one column for each role, or none at all if the choice would be ambiguous."""
        candidates = [index for index, name in enumerate(columns) if not is_bookkeeping(name)]
        if len(self.fields) == 1 and roles != [OUTPUT] and (len(candidates) > 1 or self.taken):
            candidates = _one_side_of_pair(roles[0], candidates, columns, numeric)
        if len(candidates) != len(roles) or (roles[0] == SOURCE and candidates[0] in numeric):
            return []
        return candidates

    def choose(self, file: str, columns: Sequence[str], noun: str, numeric: Collection[int] = ()) -> Choice:
        """Like `find`, but settle and tell the choice, or raise an error that lists the columns."""
        choice = self.find(columns, numeric)
        if choice is None:
            raise self._not_found(file, columns, noun)
        for field, names in zip(self.fields, choice.names, strict=True):
            asked = field.names or (self.source_fields if field.role == SOURCE else ())
            keys = list(map(canonical, names))
            repeated = [name for name, key in zip(names, keys, strict=True) if keys.count(key) > 1]
            if repeated and len(names) > len(asked):
                raise PgnError(
                    f'{file} has {len(repeated)} {noun}s called "{repeated[0]}". Rename all but one.'
                )
        self.settle(file, choice, noun)
        return choice

    def settle(self, file: str, choice: Choice, noun: str, has_header: bool = True) -> None:
        """Keep the first choice for later tables, and tell this one."""
        if not self.settled:
            self.settled.extend(choice.names)
        parts = []
        for field, names in zip(self.fields, choice.names, strict=True):
            nouns = f"{noun}s" if len(names) > 1 else noun
            listed = _quoted(names) if has_header else " and ".join(names)
            parts.append(f"{_ROLES[field.role]} is {nouns} {listed}")
        self._tell_once(file, ", ".join(parts) + ("" if has_header else "; there is no header"))

    def _tell_once(self, place: str, message: str) -> None:
        """Skip a repeated message, or a folder of stories would give the same one for each file."""
        if message not in self.told:
            self.told.add(message)
            self.log(f"{place}: {message}")

    def _not_found(self, file: str, columns: Sequence[str], noun: str) -> PgnError:
        shown = [" ".join(column.split()) for column in columns if column.strip()]
        listed = ", ".join(name if len(name) <= 40 else name[:37] + "..." for name in shown[:30]) or "none"
        if missing := self._missing_name(columns):
            name, remedy = missing
            return PgnError(f'{file} has no {noun} "{name}"; its {noun}s are {listed}. {remedy}')
        if len(shown) < len(self.fields):
            return PgnError(
                f"{file} has only one {noun}, and pairs need two. "
                "Give a table, or two text files: the sources, then the targets."
            )
        flags = " and ".join(field.flag for field in self.fields if not field.names)
        return PgnError(f"{file} has the {noun}s {listed}. Say which to read with {flags}.")

    # Objects inside a record.

    def reads_whole(self, name: str) -> bool:
        """Whether the object of this name is read as one value, as it is for a target or an output."""
        flagged = {canonical(given) for field in self.fields if field.role != SOURCE for given in field.names}
        return stem(name) in ANSWER_NAMES or stem(name) in flagged or canonical(name) in flagged

    def reads_inside(self, name: str) -> bool:
        """Whether the fields inside the object of this name can be chosen, as `translation.de` can."""
        if not self.reads_whole(name):
            return True
        return any(
            canonical(key).startswith(f"{canonical(name)}.") for key in chain(self.given, *self.settled)
        )

    # Reading the chosen cells.

    def row(self, place: str, number: int, chosen: Sequence[Cells], cells: Mapping[str, object]) -> Row:
        """`chosen` holds the cells of each field, and `cells` those of the whole row."""
        texts, fault = [], None
        for field, values in zip(self.fields, chosen, strict=True):
            if field.role == TARGET:
                texts.append(self._alternatives(values, place))
            else:
                texts.append([self._one_text(field.role, values, place)])
            # A target needs only one of its alternatives, but a source needs all of its parts.
            if field.role != TARGET or not texts[-1]:
                for _, value in values:
                    if isinstance(value, Unreadable):
                        fault = fault or value.cause
        return Row(place, number, texts, cells, fault)

    def _one_text(self, role: int, values: Cells, place: str) -> str:
        parts = []
        for name, value in values:
            if isinstance(value, Variants):
                self._tell_once(place, f'of several variants in "{name}", the first is the {_ROLES[role]}')
                value = value[0]
            parts.append(as_text(value, place, objects_as_json=role != SOURCE))
        return parts[0] if len(parts) == 1 else join_source(parts)

    def _alternatives(self, values: Cells, place: str) -> list[str]:
        items: list[object] = []
        for name, value in values:
            if isinstance(value, Variants):
                items += value
            # A story's highlights are the sentences of one summary.
            elif not isinstance(value, list) or self.join_lists or stem(name) == "highlights":
                items.append(value)
            else:
                items += value
                if len(value) > 1:
                    self._tell_once(
                        place,
                        f'the items of a list in "{name}" are alternatives. '
                        "Add --join-lists if they are the sentences of one text.",
                    )
        texts = (as_text(item, place, objects_as_json=True) for item in items)
        return list(dict.fromkeys(filter(None, texts)))


def _quoted(names: Sequence[str]) -> str:
    return " and ".join(f'"{name}"' for name in names)


def _columns_of_flag(name: str, columns: Sequence[str], role: int) -> list[int]:
    indices = columns_called(name, columns, role)
    if not indices and is_number(name) and int(name.strip()) <= len(columns):
        return [int(name.strip()) - 1]
    return indices


def _flagged_columns(field: Field, columns: Sequence[str]) -> list[int]:
    indices = [index for name in field.names for index in _columns_of_flag(name, columns, field.role)]
    return list(dict.fromkeys(indices)) if field.role == TARGET else indices


def _one_side_of_pair(
    role: int, candidates: list[int], columns: list[str], numeric: Collection[int]
) -> list[int]:
    """Narrow the candidate columns to those that fit `role`, if the table holds the other side too."""
    if other_side := usual_columns(TARGET if role == SOURCE else SOURCE, columns):
        return [index for index in candidates if index not in other_side]
    if role == SOURCE and any(index in numeric for index in candidates):
        return [index for index in candidates if index not in numeric]
    if len(candidates) != 2:
        return candidates
    if role == SOURCE:
        return candidates[:1]
    # Names such as `gold_a` and `gold_b`, or no names, could be two references just as well as a pair.
    are_alike = len({re.sub(r"[ _-].$", "", stem(columns[index])) for index in candidates}) == 1
    return candidates if are_alike else candidates[1:]
