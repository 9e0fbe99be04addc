"""`pgn export`: a checkpoint to a folder that runs without torch."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", metavar="CHECKPOINT", help="such as RUN/checkpoint_best.pt")
    parser.add_argument("--output", type=Path, required=True, metavar="FOLDER", help="the folder to write")
    parser.add_argument("--precision", choices=("int8", "fp32"), default="int8", help="(default: int8)")


def run(args: argparse.Namespace) -> None:
    from pgn_fairseq.decoding.export import export

    export(args.checkpoint, args.output, args.precision)
    size = sum(file.stat().st_size for file in args.output.iterdir())
    print(f"{args.output}: {size / 1e6:.1f} MB, {args.precision}")
