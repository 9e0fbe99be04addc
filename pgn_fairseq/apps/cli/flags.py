"""What several commands share: the flags of tables and of the search, and the way to log."""

import argparse
import sys
from typing import Any

from pgn_fairseq.settings.flags import flag
from pgn_fairseq.settings.search import SEARCH_FLAGS

_OPTIONS: dict[type, dict[str, Any]] = {
    bool: {"action": "store_true"},
    tuple: {"action": "append", "metavar": "TEXT"},
}


def add_header_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--no-header", action="store_true", help="the first row of a table is data")


def add_list_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--join-lists",
        action="store_true",
        help="a list in a target or reference is the sentences of one text, not alternatives",
    )


def add_search_arguments(parser: argparse.ArgumentParser) -> None:
    search = parser.add_argument_group("search", "The model carries the defaults.")
    for declared in SEARCH_FLAGS.values():
        kind = type(declared.default)
        options = _OPTIONS.get(kind, {"type": kind})
        search.add_argument(flag(declared.name), default=None, help=declared.metadata["help"], **options)


def search_settings(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in SEARCH_FLAGS}


def log(message: str) -> None:
    """Print a message on stderr, since stdout holds the result."""
    print(f"pgn: {message}", file=sys.stderr)
