"""What several commands share: flags, input, output and the way to log."""

import argparse
import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from pgn_fairseq.data.tables.reading import open_table, text_of
from pgn_fairseq.data.tables.selection import SOURCE, Field, Selection
from pgn_fairseq.data.tables.streams import STDIN, Input
from pgn_fairseq.data.tables.writing import open_text
from pgn_fairseq.errors import PgnError
from pgn_fairseq.files import Kind, atomic_file, check_output
from pgn_fairseq.hardware import AUTO_DEVICE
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


def add_decoding_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "checkpoint",
        metavar="MODEL",
        help="a checkpoint, such as RUN/checkpoint_best.pt, or an exported folder",
    )
    parser.add_argument("--input", default="-", help="one text a line, or a table (default: standard input)")
    parser.add_argument(
        "--source-field",
        metavar="NAME",
        action="append",
        help="the table's field that holds the texts; repeat it for a source of several parts",
    )
    add_header_argument(parser)
    parser.add_argument("--encoding", default="utf-8", help="of the input (default: utf-8)")
    parser.add_argument(
        "--output", help="a file, which appears whole or not at all (default: standard output)"
    )
    parser.add_argument(
        "--device", default=AUTO_DEVICE, help="cpu, cuda and so on (default: auto, a GPU where it helps)"
    )
    add_search_arguments(parser)


def first_device(args: argparse.Namespace) -> str:
    """With --device auto, start on the CPU, which finishes a few texts before CUDA would have started."""
    return "cpu" if args.device == AUTO_DEVICE else args.device


def source_selection(args: argparse.Namespace, stored_fields: Sequence[str] = ()) -> Selection:
    """Without the flag, a table is read by `stored_fields`, the names that the model was trained on.

    If one name is stored and the table lacks it, the usual rule chooses. Several must all be there.
    """
    settled = [list(stored_fields)] if stored_fields and not args.source_field else []
    field = Field.of(SOURCE, args.source_field, "--source-field")
    return Selection((field,), log, args.no_header, settled=settled)


def input_texts(args: argparse.Namespace, stored_fields: Sequence[str] = ()) -> Iterator[str]:
    selection = source_selection(args, stored_fields)
    return (text_of(row, selection) for row in open_table(Input(args.input, args.encoding), selection).rows())


@contextmanager
def output_file(args: argparse.Namespace, kind: Kind) -> Iterator[Path]:
    """Yield a scratch path, which becomes --output if the block succeeds."""
    logging.basicConfig(format="pgn: %(message)s")
    output = Path(args.output)
    for source in map(Path, (args.checkpoint, "/dev/stdin" if args.input == STDIN else args.input)):
        files = source.iterdir() if source.is_dir() else [source]
        if output.is_file() and any(file.exists() and output.samefile(file) for file in files):
            raise PgnError(f"{output} is also an input. Choose another --output.")
    check_output(output, kind)
    with atomic_file(output) as scratch:
        yield scratch


@contextmanager
def output_stream(args: argparse.Namespace, kind: Kind) -> Iterator[TextIO]:
    if args.output in (None, "-"):
        logging.basicConfig(format="pgn: %(message)s")
        sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
        yield sys.stdout
        return
    with output_file(args, kind) as path, open_text(path, args.output) as stream:
        yield stream
