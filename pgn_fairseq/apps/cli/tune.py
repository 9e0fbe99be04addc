"""`pgn tune`: fit the search and the confidence to validation data."""

import argparse

from pgn_fairseq.files import Kind, check_output
from pgn_fairseq.hardware import AUTO_DEVICE


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", metavar="CHECKPOINT", help="such as RUN/checkpoint_best.pt")
    parser.add_argument("data", metavar="DATA", help="a prepared folder")
    parser.add_argument("--output", required=True, metavar="FILE", help="the tuned checkpoint to write")
    parser.add_argument("--valid-subset", default="valid", help="the split to fit to (default: valid)")
    parser.add_argument("--device", default=AUTO_DEVICE, help="cpu, cuda and so on (default: auto, any GPU)")


def run(args: argparse.Namespace) -> None:
    from pgn_fairseq.apps.tuning import tune

    check_output(args.output, Kind.CHECKPOINT)
    tune(args.checkpoint, args.data, args.output, split=args.valid_subset, device=args.device)
