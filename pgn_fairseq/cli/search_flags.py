"""The search's settings as flags of `pgn`."""

import argparse
from typing import Any

from pgn_fairseq.spec.bounds import flag
from pgn_fairseq.spec.search import USER_SETTINGS

_OPTIONS: dict[type, dict[str, Any]] = {
    bool: {"action": "store_true"},
    tuple: {"action": "append", "metavar": "TEXT"},
}


def add_search_arguments(parser: argparse.ArgumentParser) -> None:
    search = parser.add_argument_group("search", "The model carries the defaults.")
    for declared in USER_SETTINGS:
        kind = type(declared.default)
        options = _OPTIONS.get(kind, {"type": kind})
        search.add_argument(flag(declared.name), default=None, help=declared.metadata["help"], **options)


def search_settings(args: argparse.Namespace) -> dict[str, Any]:
    return {declared.name: getattr(args, declared.name) for declared in USER_SETTINGS}
