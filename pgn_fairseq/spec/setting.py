"""How a setting is declared: once, with its type, default, help and range."""

import math
from dataclasses import field, fields
from typing import TYPE_CHECKING, TypeVar

from pgn_fairseq.spec.bounds import require

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Value = TypeVar("Value")


def setting(default: Value, help: str, least: float | None = None, below: float = math.inf) -> Value:
    """A dataclass field that becomes a flag. With `least`, `check_ranges` holds it to its range."""
    limits = {} if least is None else {"range": (least, below)}
    return field(default=default, metadata={"help": help, **limits})


def check_ranges(settings: "DataclassInstance") -> None:
    for declared in fields(settings):
        value = getattr(settings, declared.name)
        if "range" in declared.metadata and value != declared.default:
            require(declared.name, value, *declared.metadata["range"])
