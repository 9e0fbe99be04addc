"""`pgn view`: one page that shows where each output word came from."""

import argparse
from itertools import islice

from pgn_fairseq import load
from pgn_fairseq.apps.cli.shared import (
    add_decoding_arguments,
    first_device,
    input_texts,
    output_stream,
    search_settings,
)
from pgn_fairseq.errors import PgnError
from pgn_fairseq.files import Kind
from pgn_fairseq.settings.flags import require

MAX_TEXTS = 1000  # A page holds a number for each pair of source and output token.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_decoding_arguments(parser)
    parser.add_argument("--first", type=int, metavar="N", help="show only the first N texts")


def run(args: argparse.Namespace) -> None:
    from pgn_fairseq.viewer.page import render_page

    if args.first is not None:
        require("first", args.first, 1, MAX_TEXTS + 1)
    with output_stream(args, Kind.PAGE) as stream:
        # Texts are traced one at a time, so the model never moves on to a GPU as it does in `pgn generate`.
        model = load(args.checkpoint, first_device(args))
        texts = list(islice(input_texts(args, model.source_fields), args.first or MAX_TEXTS + 1))
        name = "standard input" if args.input == "-" else args.input
        if not texts:
            raise PgnError(f"{name} holds no text. Give one text a line.")
        if len(texts) > MAX_TEXTS:
            raise PgnError(f"{name} holds more than the {MAX_TEXTS:,} texts that fit a page. Add --first 50.")
        stream.write(render_page([model.trace(text, **search_settings(args)) for text in texts]))
