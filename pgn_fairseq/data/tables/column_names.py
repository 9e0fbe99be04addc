"""What the name of a column tells about it."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import count, product

SOURCE, TARGET, OUTPUT = range(3)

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
_USUAL = [
    {source for source, _ in _PLAIN_PAIRS + _OTHER_PAIRS},
    {target for _, target in _PLAIN_PAIRS + _OTHER_PAIRS} | _REFERENCES | {"refs", "targets", "summaries"},
    {"output", "prediction", "predictions", "pred", "hypothesis", "hyp", "generated", "generated_text"},
]
USUAL_NAMES = _USUAL[SOURCE] | _USUAL[TARGET] | _USUAL[OUTPUT]
ANSWER_NAMES = USUAL_NAMES - _USUAL[SOURCE]  # These names can only mean a target or an output.
_BOOKKEEPING = re.compile(
    r"|#|(.*[ _])?id|idx|index|unnamed: 0|__index_level_0__"
    r"|score|truncated|nbest|(confidence|warnings)(_\d+)?"
)


def canonical(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).replace("\ufeff", "").casefold().split())


def stem(name: str) -> str:
    """Return the canonical name without its trailing number: `Summary_2` becomes `summary`."""
    return re.sub(r"[ _.#-]*\d{1,2}$", "", canonical(name))


def is_number(name: str) -> bool:
    """Whether a flag's value can be the number of a column, from 1."""
    return bool(re.fullmatch(r"\s*[0-9]{1,9}\s*", name)) and int(name.strip()) > 0


def is_bookkeeping(name: str) -> bool:
    """Whether the column has no name, numbers the rows, or was added by `pgn generate` beside its output."""
    return bool(_BOOKKEEPING.fullmatch(canonical(name)))


def distinct(names: Sequence[str]) -> list[str]:
    """Make the names unique. A column whose name is blank or repeats an earlier one gets its number."""
    unique: dict[str, None] = {}
    for number, name in enumerate(names, 1):
        if not name.strip() or name in unique:
            numbered = (f"{name.strip()}_{n}".removeprefix("_") for n in count(number))
            name = next(other for other in numbered if other not in unique and other not in names)
        unique[name] = None
    return list(unique)


def columns_called(name: str, columns: Sequence[str], role: int) -> list[int]:
    """Find the columns of that name. Failing that, a target `summary` matches `summary1`, `summary2`, ..."""
    key = canonical(name)
    indices = [index for index, column in enumerate(columns) if column == name]
    if not indices:
        indices = [index for index, column in enumerate(columns) if canonical(column) == key]
    if not indices and role == TARGET:
        indices = [index for index, column in enumerate(columns) if stem(column) == key]
    return indices


def columns_with_alternatives(name: str, columns: Sequence[str]) -> list[int]:
    """Find a target's column and its numbered siblings. `references` counts as a sibling of `target`."""
    key = canonical(name)
    exact_matches = [index for index, column in enumerate(columns) if canonical(column) == key]
    if exact_matches and key == "output":  # Beside `output`, `output_2` is a model's text.
        return exact_matches
    stems = {key, "references"} if key in ("target", "tgt") else {key}
    return [index for index, column in enumerate(columns) if index in exact_matches or stem(column) in stems]


def usual_columns(role: int, columns: Sequence[str]) -> list[int]:
    """Find the columns whose name is usual for this role. Return none if several different names fit."""
    if role == OUTPUT:
        indices = [index for index, name in enumerate(columns) if stem(name) in _USUAL[OUTPUT]]
        return indices if len(indices) == 1 else []
    keys = {stem(name) if stem(name) in _USUAL[TARGET] else canonical(name) for name in columns}
    if keys & {"target", "tgt"}:
        keys.discard("references")  # That column holds more alternatives of the target.
    names = _usual_names(role, keys)
    if role == TARGET:
        names |= keys & _REFERENCES
    if len(names) != 1:
        return []
    name = names.pop()
    if role == TARGET:
        return columns_with_alternatives(name, columns)
    return [index for index, column in enumerate(columns) if canonical(column) == name]


def _usual_names(role: int, keys: set[str]) -> set[str]:
    """Return the keys that are usual for this role, preferring those that form a usual pair."""
    for pairs in (_PLAIN_PAIRS, _OTHER_PAIRS):
        if names := {pair[role] for pair in pairs if keys.issuperset(pair)}:
            return names
    names = _USUAL[role] & keys
    if sum(not is_bookkeeping(key) for key in keys) == 2:
        # A name such as `abstract` fits either side, so it is left to the column's position to decide.
        names -= _USUAL[TARGET if role == SOURCE else SOURCE]
    return names
