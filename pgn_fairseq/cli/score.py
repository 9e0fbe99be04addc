"""`pgn score`: compare outputs with references."""

import argparse
import json
from collections.abc import Iterable
from typing import TypeVar

from pgn_fairseq.errors import PgnError

Row = TypeVar("Row")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("output", metavar="OUTPUT", help="the texts to score, one a line, or a table; - is standard input")
    add("--output-field", metavar="NAME", help="the field of OUTPUT, if it is a table")
    add(
        "--reference", metavar="FILE", action="append", required=True, help="repeat it for several references"
    )
    add("--reference-field", metavar="NAME", help="the field of a table; a list there is several references")
    add("--source", metavar="FILE", help="also give the lead-3 baseline and the rates of novel n-grams")
    add("--source-field", metavar="NAME", help="the field of --source, if it is a table")
    add("--lowercase", action="store_true", help="ignore case in BLEU and chrF, as ROUGE always does")
    add("--encoding", default="utf-8", help="of --reference and --source (default: utf-8, as OUTPUT is)")
    add("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> None:
    from pgn_fairseq.corpus import read_references, read_texts
    from pgn_fairseq.scoring.report import score
    from pgn_fairseq.scoring.table import format_report

    if [args.output, args.source, *args.reference].count("-") > 1:
        raise PgnError("only one file can come from standard input. Give the others by name.")
    if args.source_field and not args.source:
        raise PgnError("--source-field needs --source, which may name the same file as --reference.")
    outputs = list(read_texts(args.output, args.output_field))
    if not outputs:
        raise PgnError(f"{_name(args.output)} is empty, so there is nothing to score.")

    def one_for_each_output(path: str, rows: Iterable[Row]) -> list[Row]:
        found = list(rows)
        if len(found) != len(outputs):
            raise PgnError(
                f"{_name(args.output)} has {len(outputs)} texts but {_name(path)} has {len(found)}. "
                "They must match line for line; write a line break inside a text as ' <n> '."
            )
        return found

    files = [
        one_for_each_output(path, read_references(path, args.reference_field, args.encoding))
        for path in args.reference
    ]
    references = [[text for own in row for text in own] for row in zip(*files, strict=True)]
    sources = None
    if args.source:
        sources = one_for_each_output(args.source, read_texts(args.source, args.source_field, args.encoding))
    report = score(outputs, references, sources, args.lowercase)
    print(json.dumps(report) if args.json else format_report(report))


def _name(path: str) -> str:
    return "standard input" if path == "-" else path
