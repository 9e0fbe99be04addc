"""The flags and messages that the commands which read tables share."""

import argparse
import sys


def add_header_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--no-header", action="store_true", help="the first row of a table is data")


def add_list_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--join-lists",
        action="store_true",
        help="a list in a target or reference is the sentences of one text, not alternatives",
    )


def log(message: str) -> None:
    """Print a message on stderr, since stdout holds the result."""
    print(f"pgn: {message}", file=sys.stderr)
