"""Which columns of a table, or keys of a record, the user means. Every command goes by this one rule."""

import dataclasses
import re
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import chain, product
from typing import NamedTuple

from pgn_fairseq.errors import PgnError
from pgn_fairseq.tables.cells import Unreadable, as_text
from pgn_fairseq.tables.table import Choice, Row

SOURCE, TARGET, OUTPUT = range(3)
_ROLES = ("source", "target", "output")

_PLAIN_PAIRS = [("source", "target"), ("src", "tgt"), ("src", "trg")]
_OTHER_PAIRS = [
    *product(("input", "input_text", "source_text"), ("output", "target", "output_text", "target_text")),
    *product(
        ("article", "document", "dialogue", "text", "content", "body"),
        ("highlights", "summary", "abstract", "title", "headline"),
    ),
    *[("abstract", "title"), ("user", "assistant"), ("prompt", "completion"), ("mr", "ref")],
]
_REFERENCES = {"references", "reference"}
_NAMES = [
    {source for source, _ in _PLAIN_PAIRS + _OTHER_PAIRS},
    {target for _, target in _PLAIN_PAIRS + _OTHER_PAIRS} | _REFERENCES | {"refs", "targets", "summaries"},
    {"output", "prediction", "predictions", "pred", "hypothesis", "hyp", "generated", "generated_text"},
]
USUAL_NAMES = set(chain(*_NAMES))
# They number the rows, or `pgn generate` added them, so they are never a guess.
_NO_TEXT = re.compile(
    r"|#|(.*[ _])?id|idx|index|unnamed: 0|__index_level_0__"
    r"|score|truncated|nbest|(confidence|warnings)(_\d+)?"
)


def canonical(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).replace("\ufeff", "").casefold().split())


def stem(name: str) -> str:
    """`summary` of `Summary_2`."""
    return re.sub(r"[ _.#-]*\d{1,2}$", "", canonical(name))


def _number(name: str) -> int:
    return int(name) if re.fullmatch(r"\s*[0-9]{1,9}\s*", name) else 0


class Field(NamedTuple):
    role: int  # SOURCE, TARGET or OUTPUT
    names: Sequence[str]  # Names, or numbers from 1; none asks for the obvious. Only a target has several.
    flag: str

    @classmethod
    def of(cls, role: int, names: str | Sequence[str] | None, flag: str) -> "Field":
        return cls(role, [names] if isinstance(names, str) else names or [], flag)


@dataclasses.dataclass(frozen=True)
class Selection:
    """The fields to read, and how. `tell` is given each choice that was made, in words."""

    fields: tuple[Field, ...]
    tell: Callable[[str], None] = lambda _: None
    no_header: bool = False
    join_lists: bool = False  # A list in a target is the sentences of one text.
    whole_rows: bool = False  # They are to be written again.
    taken: Collection[int] = ()  # Columns that serve another purpose already.
    # The names chosen in the first file. Later files may have their columns in another order.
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
        return [name for name in self.given if not _number(name)]

    def is_named_in(self, columns: Sequence[str]) -> bool:
        """Whether names alone show these to be the columns' names."""
        if self.given_names:
            return all(_called(name, columns, TARGET) for name in self.given_names)
        choice = dataclasses.replace(self, fields=tuple(f._replace(names=()) for f in self.fields)).find(
            columns
        )
        return choice is not None and not choice.is_guess

    def find(self, columns: Sequence[str], numeric: Collection[int] = ()) -> Choice | None:
        """By the flags, then by the first file's names, then by usual names, then by position."""
        found: list[list[int]] = []
        for field in self.fields:
            each = [
                _called(name, columns, field.role) or [_number(name) - 1][: 0 < _number(name) <= len(columns)]
                for name in field.names
            ]
            if not all(each):
                return None
            found.append(list(dict.fromkeys(chain(*each))))

        def free() -> list[str]:
            used = {*self.taken, *chain(*found)}
            return ["" if index in used else name for index, name in enumerate(columns)]

        obvious = [_usual(field.role, free()) for field in self.fields]
        for side, names in enumerate(self.settled):
            same = [_called(name, free(), self.fields[side].role, widen=True) for name in names]
            obvious[side] = sorted(set(chain(*same))) or obvious[side]
        if len(self.fields) == 1 or not set(obvious[0]) & set(obvious[1]):
            found = [given or usual for given, usual in zip(found, obvious, strict=True)]
        missing = [field.role for field, indices in zip(self.fields, found, strict=True) if not indices]
        if not missing:
            return Choice(found)
        left = self._by_position(missing, free(), numeric)
        return Choice([indices or [left.pop(0)] for indices in found], is_guess=True) if left else None

    def _by_position(self, roles: list[int], columns: list[str], numeric: Collection[int]) -> list[int]:
        """A column for each role, if there is no other that it could be."""
        left = [index for index, name in enumerate(columns) if not _NO_TEXT.fullmatch(canonical(name))]
        if len(self.fields) == 1 and roles != [OUTPUT] and (len(left) > 1 or self.taken):
            # One side of a pair, whose other side may have a usual name.
            other = _usual(TARGET - roles[0], columns)
            # Two references look like a pair, unless names that differ by more than a mark tell them apart.
            alike = len({re.sub(r"[ _-].$", "", stem(columns[index])) for index in left}) == 1
            if other or (roles == [SOURCE] and set(left) & set(numeric)):
                left = [index for index in left if index not in (other or numeric)]
            elif len(left) == 2 and not (roles == [TARGET] and alike):
                left = [left[roles[0]]]
        return left if len(left) == len(roles) and (roles[0] != SOURCE or left[0] not in numeric) else []

    def choose(self, file: str, columns: Sequence[str], noun: str, numeric: Collection[int] = ()) -> Choice:
        """As `find`, but it tells the choice, or raises an error that lists the columns."""
        choice = self.find(columns, numeric)
        if choice is None:
            raise self._not_found(file, columns, noun)
        names = [[columns[index] for index in indices] for indices in choice.columns]
        for field, own in zip(self.fields, names, strict=True):
            if len(set(map(canonical, own))) < len(own) and len(own) > len(field.names):
                raise PgnError(
                    f'{file} has {len(own)} {noun}s called "{own[0].strip()}". Rename all but one.'
                )
        if not self.settled and not self.given:
            self.settled.extend(names)
        self.announce(file, noun, [[f'"{name.strip()}"' for name in own] for own in names])
        return choice

    def announce(self, file: str, noun: str, names: Sequence[Sequence[str]], remark: str = "") -> None:
        parts = [
            f"{_ROLES[field.role]} is {noun}{'s' * (len(own) > 1)} {' and '.join(own)}"
            for field, own in zip(self.fields, names, strict=True)
        ]
        self._tell_once(file, ", ".join(parts) + remark)

    def _tell_once(self, place: str, message: str) -> None:
        """A folder of stories would say the same thing for each."""
        if message not in self.told:
            self.told.add(message)
            self.tell(f"{place}: {message}")

    def _not_found(self, file: str, columns: Sequence[str], noun: str) -> PgnError:
        shown = [" ".join(column.split()) for column in columns if column.strip()]
        listed = ", ".join(name if len(name) <= 40 else name[:37] + "..." for name in shown[:30]) or "none"
        for field in self.fields:
            for name in field.names:
                if not _called(name, columns, field.role) and not 0 < _number(name) <= len(columns):
                    return PgnError(
                        f'{file} has no {noun} "{name}"; its {noun}s are {listed}. '
                        f"Choose one with {field.flag}."
                    )
        if len(shown) < len(self.fields):
            return PgnError(
                f"{file} has only one {noun}, and pairs need two. "
                "Give a table, or two text files: the sources, then the targets."
            )
        flags = " and ".join(field.flag for field in self.fields if not field.names)
        return PgnError(f"{file} has the {noun}s {listed}. Say which to read with {flags}.")

    def row(
        self, place: str, number: int, values: list[Mapping[str, object]], cells: dict[str, object]
    ) -> Row:
        """`values` holds each field's stored values, by column."""
        texts = []
        for field, own in zip(self.fields, values, strict=True):
            items = []
            for name, value in own.items():
                # A story's highlights are the sentences of one summary.
                if field.role != TARGET or self.join_lists or stem(name) == "highlights":
                    value = [value]
                elif isinstance(value, list) and len(value) > 1:
                    self._tell_once(
                        place,
                        f'the items of a list in "{name}" are alternatives. '
                        "Add --join-lists if they are the sentences of one text.",
                    )
                items += [as_text(item, place) for item in (value if isinstance(value, list) else [value])]
            texts.append(list(dict.fromkeys(filter(None, items))) if field.role == TARGET else items)
        faults = [value.cause for own in values for value in own.values() if isinstance(value, Unreadable)]
        lacks_text = not all(any(own) for own in texts)
        return Row(place, number, texts, cells, faults[0] if faults and lacks_text else None)


def _called(name: str, columns: Sequence[str], role: int, widen: bool = False) -> list[int]:
    """The column of a name. For a target, else or with `widen` also, the columns of its alternatives."""
    key, keys = canonical(name), [canonical(column) for column in columns]
    exact = [index for index, column in enumerate(columns) if column == name and not widen]
    exact = exact or [index for index, other in enumerate(keys) if other == key]
    # Beside `output`, `output_2` is a model's text.
    if role != TARGET or (exact and (not widen or key == "output")):
        return exact
    alike = {key, "references"} if widen and key in ("target", "tgt") else {key}
    return [index for index, other in enumerate(keys) if other == key or stem(other) in alike]


def _usual(role: int, columns: Sequence[str]) -> list[int]:
    """The columns of the one usual name that a role can mean."""
    if role == OUTPUT:
        found = [index for index, name in enumerate(columns) if stem(name) in _NAMES[OUTPUT]]
        return found if len(found) == 1 else []
    keys = {stem(name) if stem(name) in _NAMES[TARGET] else canonical(name) for name in columns}
    if keys & {"target", "tgt"}:
        keys.discard("references")  # They go with the target.
    for pairs in (_PLAIN_PAIRS, _OTHER_PAIRS):
        if names := {pair[role] for pair in pairs if keys.issuperset(pair)}:
            break
    else:
        names = _NAMES[role] & keys
        if sum(not _NO_TEXT.fullmatch(key) for key in keys) == 2:
            names -= _NAMES[TARGET - role]  # An abstract can be either side, so its position decides.
    if role == TARGET:
        names |= keys & _REFERENCES
    return _called(names.pop(), columns, role, widen=True) if len(names) == 1 else []
