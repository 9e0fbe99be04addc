"""The search's settings as flags of `pgn`."""

import argparse
from typing import Any

from pgn_fairseq.spec.bounds import flag
from pgn_fairseq.spec.search import USER_SETTINGS


def add_search_arguments(parser: argparse.ArgumentParser) -> None:
    search = parser.add_argument_group("search", "The model carries the defaults.")
    search.add_argument(
        "--truncate-source-at", type=int, help="read only this many tokens of a text; 0 reads all"
    )
    for setting in USER_SETTINGS:
        search.add_argument(flag(setting.name), type=type(setting.default), help=setting.metadata["help"])


def search_settings(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in ("truncate_source_at", *(s.name for s in USER_SETTINGS))}
