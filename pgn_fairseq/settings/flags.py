"""How a setting is declared: once, with its default, its help, its range and what later runs inherit."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from enum import Enum, auto
from typing import Any, TypeVar

from pgn_fairseq.errors import PgnError

Value = TypeVar("Value")


class Inherited(Enum):
    """When a run takes a flag's value from the checkpoint that it starts from. A given flag always wins."""

    NEVER = auto()  # The flag is about one command or one machine.
    IN_SAVE_DIR = auto()  # Only when a run is resumed in its own folder. The flag names a place to write.
    ON_RESUMING = auto()
    IF_GIVEN = auto()  # On fine-tuning too, if the user gave it. Its default follows the new corpus.
    ALWAYS = auto()


@dataclass(frozen=True)
class Rules:
    """What a flag accepts, where it works, and how it is inherited."""

    least: float | None = None
    below: float = math.inf
    choices: tuple[str, ...] = ()
    inherited: Inherited = Inherited.ON_RESUMING
    commands: tuple[str, ...] = ()  # The only commands of fairseq in which it works, such as "train".
    needs_eval: bool = False  # It has an effect only beside --eval-bleu, --eval-rouge or --eval-exact.
    excludes: tuple[str, ...] = ()  # The flags that this one makes meaningless.
    refusal: str = ""  # Why it can never work with this model.

    def check(self, name: str, value: Any) -> None:
        if self.least is not None:
            for number in value if isinstance(value, list) else [value]:
                require(name, number, self.least, self.below)
        if self.choices and value not in self.choices:
            raise PgnError(f"{flag(name)} is {value}, but must be one of {', '.join(self.choices)}.")


def setting(
    default: Value,
    help: str,
    least: float | None = None,
    below: float = math.inf,
    *,
    alias: str | None = None,
    bare_value: str | None = None,
    **rules: Any,
) -> Value:
    """A dataclass field that becomes a flag. `bare_value` holds when the flag is given without a value."""
    for_fairseq = {"help": help, "argparse_alias": alias, "argparse_const": bare_value}
    return field(default=default, metadata={**for_fairseq, "rules": Rules(least, below, **rules)})


def rules_of(settings: Any) -> dict[str, Rules]:
    """The rules of each field of a dataclass that was declared with `setting`."""
    return {entry.name: entry.metadata["rules"] for entry in fields(settings) if "rules" in entry.metadata}


def check_ranges(settings: Any) -> None:
    """A default is not checked, since it may stand for "off", as -1 does in fairseq."""
    for entry in fields(settings):
        value = getattr(settings, entry.name)
        if "rules" in entry.metadata and value != entry.default:
            entry.metadata["rules"].check(entry.name, value)


def require(name: str, value: float, least: float = -math.inf, below: float = math.inf) -> None:
    """Refuse a value outside `least <= value < below`, and one that is not finite."""
    if least <= value < below and math.isfinite(value):
        return
    limits = []
    if math.isfinite(least):
        limits.append(f"at least {least:,}")
    if math.isfinite(below):
        limits.append(f"below {below:,}")
    raise PgnError(f"{flag(name)} is {value}, but must be {' and '.join(limits) or 'finite'}.")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def as_flags(settings: Mapping[str, object]) -> list[str]:
    """The words of a command line that gives these settings. Each item of a list repeats its flag."""
    words = []
    for name, value in settings.items():
        if value is True:
            words.append(flag(name))
        elif value is not None and value is not False:
            for item in value if isinstance(value, list | tuple) else [value]:
                words += [flag(name), str(item)]
    return words
