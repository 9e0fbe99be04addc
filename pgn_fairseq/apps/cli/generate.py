"""`pgn generate`: raw text in, raw text out, line for line; or a table in, and the same table out."""

import argparse
import json
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, cast

from pgn_fairseq import load
from pgn_fairseq.apps.cli.shared import (
    add_decoding_arguments,
    first_device,
    log,
    output_file,
    output_stream,
    search_settings,
    source_selection,
)
from pgn_fairseq.data.tables.formats import FORMATS
from pgn_fairseq.data.tables.reading import open_table, text_of
from pgn_fairseq.data.tables.streams import STDIN, Input, format_suffix
from pgn_fairseq.data.tables.table import Table
from pgn_fairseq.data.tables.writing import table_format, write_table
from pgn_fairseq.errors import PgnError
from pgn_fairseq.files import Kind
from pgn_fairseq.hardware import AUTO_DEVICE
from pgn_fairseq.settings.flags import require
from pgn_fairseq.text.lines import to_line

if TYPE_CHECKING:
    from pgn_fairseq.decoding.backends.torch_backend import TorchBackend
    from pgn_fairseq.decoding.model import Model, Result

_NEW_COLUMNS = {"output": str, "confidence": float, "warnings": list}
_BINARY_TABLES: dict[str | None, Kind] = {"parquet": Kind.PARQUET, "workbook": Kind.WORKBOOK}
_INPUTS_NAMED = 10  # At most this many inputs are named for each kind of warning.
# A CPU needs a few seconds for this many texts or characters, which is about what starting CUDA costs.
_TEXTS_WORTH_A_GPU, _CHARACTERS_WORTH_A_GPU = 256, 100_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_decoding_arguments(parser)
    parser.add_argument(
        "--json", action="store_true", help="write JSON Lines, with scores, confidence and warnings"
    )
    parser.add_argument(
        "--nbest", type=int, default=1, help="outputs for each text, with --json (default: 1)"
    )
    parser.add_argument("--batch-size", type=int, help="texts searched at a time")
    parser.add_argument(
        "--num-shards", type=int, default=1, help="cut the input into this many consecutive parts"
    )
    parser.add_argument("--shard-id", type=int, default=0, help="the part to decode, from 0")
    parser.epilog = (
        "An --output that ends in .csv, .tsv, .jsonl, .json, .parquet or .xlsx gets the input's rows, "
        "with the columns output, confidence and warnings added."
    )


def run(args: argparse.Namespace) -> None:
    require("num_shards", args.num_shards, 1)
    require("shard_id", args.shard_id, 0, args.num_shards)
    file = Input(args.input, args.encoding)
    form = _output_form(args, file)
    model = load(args.checkpoint, first_device(args))
    selection = replace(source_selection(args, model.source_fields), whole_rows=form == "table")
    table = open_table(file.rereadable() if form == "table" or args.num_shards > 1 else file, selection)
    if args.num_shards > 1:
        table = _shard(table, args.shard_id, args.num_shards)
    results = _results(args, model, (text_of(row, selection) for row in table.rows()))
    if args.output not in (None, "-") and sys.stderr.isatty():
        results = _with_progress(results, table)
    if form == "table":
        _write_table(args, table, results)
        return
    if form == "text":
        results = _with_warnings_logged(results)
    with output_stream(args, Kind.TEXT) as stream:
        for result in results:
            print(_as_json(result) if form == "json" else to_line(result.text), file=stream, flush=True)


def _output_form(args: argparse.Namespace, file: Input) -> str:
    """Return "text", "json" or "table"."""
    writer = table_format(args.output or "")
    if args.json and writer not in (None, "json_values"):
        raise PgnError(f"--json writes JSON Lines, which {args.output} is not. Leave out --json.")
    is_lines = format_suffix(args.output or "") in (".jsonl", ".ndjson")
    is_plain_input = file.suffix not in FORMATS and args.source_field is None and not file.is_folder
    if args.json or (is_lines and (is_plain_input or args.nbest > 1)):
        return "json"
    if args.nbest > 1:
        raise PgnError("--nbest needs --json, since other output has one text for each input.")
    return "table" if writer else "text"


def _shard(table: Table, index: int, count: int) -> Table:
    """Keep one of `count` consecutive parts of the rows, so that `cat` can join the shards' outputs."""
    total = sum(1 for _ in table.rows())
    return replace(
        table, rows=lambda: islice(table.rows(), index * total // count, (index + 1) * total // count)
    )


def _results(args: argparse.Namespace, model: "Model", texts: Iterable[str]) -> Iterator["Result"]:
    settings = search_settings(args)
    if args.batch_size is not None:
        settings["batch_size"] = args.batch_size
    groups: Iterable[Iterable[str]] = [texts]
    if args.input == STDIN and sys.stdin.isatty():
        groups = ([text] for text in texts)  # Someone who types a line should not wait for a batch to fill.
    elif args.device == AUTO_DEVICE and Path(args.checkpoint).is_file():
        groups = [_with_gpu_for_many(model, iter(texts))]
    yield from chain.from_iterable(model.results(group, nbest=args.nbest, **settings) for group in groups)


def _with_gpu_for_many(model: "Model", texts: Iterator[str]) -> Iterator[str]:
    """Yield the same texts, but first read ahead, and move the model to a GPU if they are many."""
    ahead = []
    characters = 0
    for text in texts:
        ahead.append(text)
        characters += len(text)
        if len(ahead) >= _TEXTS_WORTH_A_GPU or characters >= _CHARACTERS_WORTH_A_GPU:
            cast("TorchBackend", model.token_search.backend).move_to_any_gpu()
            break
    yield from chain(ahead, texts)


def _with_progress(results: Iterator["Result"], table: Table) -> Iterator["Result"]:
    from tqdm import tqdm

    total = None if table.file.is_pipe else sum(1 for _ in table.rows())
    yield from tqdm(results, total=total, unit=" texts", leave=False, smoothing=0)


def _with_warnings_logged(results: Iterator["Result"]) -> Iterator["Result"]:
    """Yield the same results, naming the first inputs with each warning, and any larger total at the end."""
    counts: defaultdict[str, int] = defaultdict(int)
    for number, result in enumerate(results, 1):
        # The model logs truncation itself.
        warnings = [warning for warning in result.warnings if warning != "truncated"]
        for warning in warnings:
            counts[warning] += 1
        if named := [warning for warning in warnings if counts[warning] <= _INPUTS_NAMED]:
            log(f"input {number}: {', '.join(named)}")
        yield result
    for warning, count in counts.items():
        if count > _INPUTS_NAMED:
            log(f"{count:,} inputs in all: {warning}. --json, or a table as --output, shows each.")


def _write_table(args: argparse.Namespace, table: Table, results: Iterator["Result"]) -> None:
    values = ((result.text, result.confidence, list(result.warnings)) for result in results)
    kind = _BINARY_TABLES.get(table_format(args.output), Kind.TEXT)
    with output_file(args, kind) as path:
        names = write_table(path, args.output, table, _NEW_COLUMNS, values).names
    if names != list(_NEW_COLUMNS):
        log(f"{args.output}: the new columns are {', '.join(names)}, since a usual name was taken")
    if any(map(any, table.titles)) and table_format(args.output) in ("json_values", "parquet"):
        log(f"{args.output}: this format has no place for the titles above the header")


def _as_json(result: "Result") -> str:
    outputs = [{"text": output.text, "score": output.score} for output in result.outputs]
    facts = {"truncated": result.truncated, "confidence": result.confidence, "warnings": result.warnings}
    return json.dumps({**outputs[0], **facts, "nbest": outputs}, ensure_ascii=False)
