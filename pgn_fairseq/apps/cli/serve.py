"""`pgn serve`: a model behind HTTP, with a page to try it on."""

import argparse
import logging
from dataclasses import fields

from pgn_fairseq import load
from pgn_fairseq.apps.cli.shared import add_search_arguments, search_settings
from pgn_fairseq.apps.serving.home import Home, model_name
from pgn_fairseq.apps.serving.messages import Limits
from pgn_fairseq.errors import PgnError
from pgn_fairseq.hardware import AUTO_DEVICE
from pgn_fairseq.settings.flags import flag


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="an exported folder such as RUN/model, or a checkpoint")
    add("--host", default="127.0.0.1", help="0.0.0.0 lets other machines in (default: 127.0.0.1)")
    add("--port", type=int, default=8000, help="0 takes any free one (default: 8000)")
    add("--allow-host", action="append", metavar="NAME", help="a name that clients use, as behind a proxy")
    add("--device", default=AUTO_DEVICE, help="cpu, cuda and so on (default: auto, any GPU for a checkpoint)")
    add("--example", action="append", metavar="TEXT", help="the pages' sample text; once for each field")
    add_search_arguments(parser)
    limits = parser.add_argument_group("limits")
    for limit in fields(Limits):
        text = f"{limit.metadata['help']} (default: %(default)s)"
        limits.add_argument(flag(limit.name), type=int, default=limit.default, metavar="N", help=text)


def run(args: argparse.Namespace) -> None:
    try:
        from pgn_fairseq.apps.serving.server import listen, serve
    except ModuleNotFoundError as error:
        raise PgnError(
            f"serving needs {error.name}. Install the `serve` extra, or: pip install fastapi-offline uvicorn"
        ) from None

    limits = Limits(**{limit.name: getattr(args, limit.name) for limit in fields(Limits)})
    logging.getLogger("pgn_fairseq").setLevel(logging.ERROR)  # A text's warnings go to its client.
    with listen(args.host, args.port) as listener:
        model = load(args.model, args.device)
        home = Home(model_name(args.model), args.example or ())
        serve(model, listener, limits, args.allow_host or (), search_settings(args), home)
