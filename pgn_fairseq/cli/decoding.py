"""What `pgn generate` and `pgn view` share: their input, their output and the search's flags."""

import argparse
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from pgn_fairseq.cli.search_flags import add_search_arguments
from pgn_fairseq.errors import PgnError
from pgn_fairseq.files import whole_file


def add_decoding_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", help="such as RUN/checkpoint_best.pt")
    parser.add_argument("--input", default="-", help="one text a line, or a table (default: standard input)")
    parser.add_argument("--source-field", help="the table's field that holds the texts")
    parser.add_argument("--encoding", default="utf-8", help="of the input (default: utf-8)")
    parser.add_argument(
        "--output", help="a file, which appears whole or not at all (default: standard output)"
    )
    parser.add_argument("--device", default="cpu", help="such as cuda (default: cpu)")
    add_search_arguments(parser)


@contextmanager
def output_stream(args: argparse.Namespace) -> Iterator[TextIO]:
    logging.basicConfig(format="pgn: %(message)s")
    if args.output in (None, "-"):
        sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
        yield sys.stdout
        return
    output = Path(args.output)
    for source in (args.checkpoint, "/dev/stdin" if args.input == "-" else args.input):
        if output.is_file() and Path(source).exists() and output.samefile(source):
            raise PgnError(f"{output} is also an input. Choose another --output.")
    with whole_file(output) as scratch, scratch.open("w", encoding="utf-8") as stream:
        yield stream
