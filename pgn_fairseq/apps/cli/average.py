"""`pgn average`: one checkpoint from several."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoints", nargs="+", metavar="CHECKPOINT", help="checkpoints of one run")
    parser.add_argument("--output", required=True, help="the checkpoint to write")


def run(args: argparse.Namespace) -> None:
    from pgn_fairseq.decoding.backends.checkpoint import average_checkpoints

    average_checkpoints(args.checkpoints, args.output)
