"""`pgn generate`: raw text in, raw text out, line for line."""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING

from pgn_fairseq import load
from pgn_fairseq.cli.decoding import add_decoding_arguments, output_stream
from pgn_fairseq.cli.search_flags import search_settings
from pgn_fairseq.errors import PgnError
from pgn_fairseq.spec.bounds import require
from pgn_fairseq.text.lines import to_line

if TYPE_CHECKING:
    from pgn_fairseq.pipeline.model import Result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_decoding_arguments(parser)
    parser.add_argument("--json", "--jsonl", action="store_true", help="write JSON Lines, with scores")
    parser.add_argument(
        "--nbest", type=int, default=1, help="outputs for each text, with --json (default: 1)"
    )
    parser.add_argument("--batch-size", type=int, help="texts searched at a time")
    parser.add_argument(
        "--num-shards", type=int, default=1, help="cut the input into this many consecutive parts"
    )
    parser.add_argument("--shard-id", type=int, default=0, help="the part to decode, from 0")


def run(args: argparse.Namespace) -> None:
    from pgn_fairseq.corpus import read_texts

    require("num_shards", args.num_shards, 1)
    require("shard_id", args.shard_id, 0, args.num_shards)
    as_json = args.json or (args.output or "").lower().endswith(".jsonl")
    if args.nbest > 1 and not as_json:
        raise PgnError("--nbest needs --json, since plain output has one line for each input.")
    settings = search_settings(args) | ({} if args.batch_size is None else {"batch_size": args.batch_size})
    with output_stream(args) as stream:
        model = load(args.checkpoint, args.device)
        texts = read_texts(args.input, args.source_field, args.encoding)
        if args.num_shards > 1:
            texts = _shard(texts, args.shard_id, args.num_shards)
        # Someone who types a line should not wait for a batch to fill.
        groups = ([text] for text in texts) if args.input == "-" and sys.stdin.isatty() else [texts]
        for result in chain.from_iterable(model.results(g, nbest=args.nbest, **settings) for g in groups):
            print(_as_json(result) if as_json else to_line(result.outputs[0].text), file=stream, flush=True)


def _as_json(result: "Result") -> str:
    outputs = [output._asdict() for output in result.outputs]
    return json.dumps({**outputs[0], "truncated": result.truncated, "nbest": outputs}, ensure_ascii=False)


def _shard(texts: Iterable[str], index: int, count: int) -> Iterator[str]:
    """Consecutive parts, so that `cat` joins their outputs. The texts wait on disk while they are counted."""
    with tempfile.TemporaryFile("w+") as spool:
        total = sum(bool(spool.write(json.dumps(text) + "\n")) for text in texts)
        spool.seek(0)
        yield from map(json.loads, islice(spool, index * total // count, (index + 1) * total // count))
