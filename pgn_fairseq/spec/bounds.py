"""Checks on the numbers that users give as flags."""

import math

from pgn_fairseq.errors import PgnError


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def require(name: str, value: float, least: float = -math.inf, below: float = math.inf) -> None:
    """Refuse a value outside `least <= value < below`, and one that is not finite."""
    if not (least <= value < below and math.isfinite(value)):
        limits = [f"at least {least:,}"] * math.isfinite(least) + [f"below {below:,}"] * math.isfinite(below)
        raise PgnError(f"{flag(name)} is {value}, but must be {' and '.join(limits) or 'finite'}.")
