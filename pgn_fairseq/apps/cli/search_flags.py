"""The search's settings as flags of `pgn`."""

import argparse
from typing import Any

from pgn_fairseq.settings.flags import flag
from pgn_fairseq.settings.search import SEARCH_FLAGS

_OPTIONS: dict[type, dict[str, Any]] = {
    bool: {"action": "store_true"},
    tuple: {"action": "append", "metavar": "TEXT"},
}


def add_search_arguments(parser: argparse.ArgumentParser) -> None:
    search = parser.add_argument_group("search", "The model carries the defaults.")
    for declared in SEARCH_FLAGS.values():
        kind = type(declared.default)
        options = _OPTIONS.get(kind, {"type": kind})
        search.add_argument(flag(declared.name), default=None, help=declared.metadata["help"], **options)


def search_settings(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in SEARCH_FLAGS}
