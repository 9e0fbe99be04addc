"""`pgn train`: from pairs to a model that is ready to use, and a report on it."""

import argparse
import logging
import signal
import sys
from dataclasses import fields
from pathlib import Path

from pgn_fairseq.apps.cli import prepare
from pgn_fairseq.errors import PgnError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "pgn train PAIRS... --out RUN [options] [-- FLAGS FOR fairseq-train]"
    parser.epilog = (
        "Run it again to carry on. To stop early, for example: pgn train ... -- --max-epoch 5. "
        "It trains and tunes on a GPU where there is one, unless you add: -- --cpu"
    )
    parser.add_argument("pairs", nargs="*", metavar="PAIRS", help="the same as --train")
    prepare.add_arguments(parser)
    shared = {action.dest: action for action in parser._actions}
    shared["train"].required = False
    shared["out"].metavar, shared["out"].help = "RUN", "the folder for the data, the model and the report"
    parser.add_argument(
        "--pretrained-encoder",
        default="auto",
        metavar="NAME",
        help="a Hugging Face name, a folder, or none (default: auto, which takes one if the pairs are few)",
    )
    parser.add_argument(
        "--finetune-encoder",
        action=argparse.BooleanOptionalAction,
        help="train the encoder too (default: where that pays, and takes no more than about 20 minutes)",
    )
    parser.add_argument(
        "--unlabelled", metavar="FILE", help="texts without targets, through which a small model learns too"
    )


def run(args: argparse.Namespace) -> None:
    from pgn_fairseq.apps.training import train
    from pgn_fairseq.data.preparing.prepare import PrepareConfig

    if bool(args.pairs) == bool(args.train):
        raise PgnError("name the training pairs once, as in: pgn train pairs.xlsx --out RUN")
    splits = {"train": args.pairs or args.train, "valid": args.valid, "test": args.test}
    config = PrepareConfig(**{field.name: getattr(args, field.name) for field in fields(PrepareConfig)})
    # The report counts the texts' warnings, so they need not be logged.
    logging.getLogger("pgn_fairseq.decoding").setLevel(logging.ERROR)
    sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)  # type: ignore[union-attr]
    # SIGTERM is turned into an exception, so that the clean-up ends fairseq-train too.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    given = {name: paths for name, paths in splits.items() if paths}
    flags = args.passed_on
    if args.finetune_encoder is not None:
        flags = ["--finetune-encoder" if args.finetune_encoder else "--no-finetune-encoder", *flags]
    train(given, Path(args.out), config, args.pretrained_encoder, flags, unlabelled=args.unlabelled)
