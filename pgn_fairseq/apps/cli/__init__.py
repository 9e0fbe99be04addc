"""The `pgn` command. This file picks the subcommand, and turns faults into one-line messages."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from pgn_fairseq import __version__
from pgn_fairseq.errors import PgnError

# Each command is a module of this package with `add_arguments(parser)` and `run(args)`.
COMMANDS = {
    "train": "prepare, train, tune and export in one go, and write a report on the model",
    "prepare": "turn pairs of texts into a folder for fairseq-train",
    "tune": "choose a checkpoint's search settings and fit its confidence, on validation data",
    "export": "turn a checkpoint into a folder that runs without torch",
    "generate": "summarize or translate raw text with a model",
    "score": "compare outputs with references by ROUGE, BLEU, exact match and more",
    "view": "write a page that shows where each output word came from",
    "serve": "answer HTTP requests with a model, and show a page to try it on",
    "average": "average the weights of several checkpoints",
}


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="pgn", description="The pointer-generator network with coverage.")
    parser.add_argument("--version", action="version", version=f"pgn {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if argv and argv[0] == name:
            module = importlib.import_module(f"pgn_fairseq.apps.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
            if name == "train":  # What follows `--` is passed on to fairseq-train.
                cut = argv.index("--") if "--" in argv else len(argv)
                command.set_defaults(passed_on=argv[cut + 1 :])
                args, unknown = parser.parse_known_args(argv[:cut])
                if unknown:
                    command.error(f"unknown: {' '.join(unknown)}. Flags for fairseq-train go after --.")
                return args
    return parser.parse_args(argv)


def main(argv: Sequence[str] | None = None) -> int:
    try:
        args = parse_arguments(sys.argv[1:] if argv is None else argv)
        args.run(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # Python flushes stdout again at exit, and would complain there.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except PgnError as error:
        print(f"pgn: error: {error}", file=sys.stderr)
        return 1
    except ModuleNotFoundError as error:
        remedy = "Install all of pgn_fairseq, or for an exported model its requirements.txt."
        print(f"pgn: error: this needs the package {error.name}. {remedy}", file=sys.stderr)
        return 1
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        print(f"pgn: error: {place}{error.strerror or error}", file=sys.stderr)
        return 1
    return 0
