"""`pgn score`: compare outputs with references."""

import argparse
import json

from pgn_fairseq.apps.cli.shared import add_header_argument, add_list_argument, log
from pgn_fairseq.data.tables.selection import OUTPUT, SOURCE, TARGET, Field, Selection
from pgn_fairseq.data.tables.streams import STDIN, Input
from pgn_fairseq.errors import PgnError
from pgn_fairseq.scoring.inputs import Scored, Wanted, read_scored


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("output", metavar="OUTPUT", help="the texts to score, one a line, or a table; - is standard input")
    add("--output-field", metavar="NAME", help="the field of OUTPUT, if it is a table")
    add(
        "--reference", metavar="FILE", action="append", required=True, help="repeat it for several references"
    )
    add(
        "--reference-field",
        metavar="NAME",
        action="append",
        help="the field of a table; repeat it for several",
    )
    add("--source", metavar="FILE", help="also give a trivial baseline, and count what the outputs invent")
    add(
        "--source-field",
        metavar="NAME",
        action="append",
        help="the field of --source or, without that, of --reference; repeat it for several parts",
    )
    add("--compare", metavar="OUTPUT", help="another system's texts: test whether the two differ")
    add("--compare-field", metavar="NAME", help="the field of --compare, if it is a table")
    add("--lowercase", action="store_true", help="ignore case in all scores, as ROUGE always does")
    add("--encoding", default="utf-8", help="of --reference and --source (default: utf-8, as OUTPUT is)")
    add_header_argument(parser)
    add_list_argument(parser)
    add("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> None:
    from pgn_fairseq.scoring.compare import compare
    from pgn_fairseq.scoring.printing import format_comparison, format_report
    from pgn_fairseq.scoring.report import score

    outputs, references, sources = _read(args)
    if args.compare:
        comparison = compare(outputs[0], outputs[1], references, args.lowercase)
        print(json.dumps(comparison) if args.json else format_comparison(comparison))
    else:
        report = score(outputs[0], references, sources, args.lowercase)
        print(json.dumps(report) if args.json else format_report(report))


def _read(args: argparse.Namespace) -> Scored:
    if [args.output, args.compare, args.source, *args.reference].count(STDIN) > 1:
        raise PgnError("only one file can come from standard input. Give the others by name.")
    if args.compare_field and not args.compare:
        raise PgnError("--compare-field needs --compare, which may name the same file as OUTPUT.")

    def wanted(path: str, names: str | None, flag: str) -> Wanted:
        is_also_input = path in (args.source, *args.reference)
        return Wanted(Input(path, args.encoding if is_also_input else "utf-8"), Field.of(OUTPUT, names, flag))

    outputs = [wanted(args.output, args.output_field, "--output-field")]
    if args.compare:
        outputs.append(wanted(args.compare, args.compare_field, "--compare-field"))
    # Given as many fields as files, each file is read by its field. Otherwise every file is read by all.
    names = args.reference_field or []
    if len(names) == len(args.reference):
        names_by_file = [[name] for name in names]
    else:
        names_by_file = [names] * len(args.reference)
    references = [
        Wanted(Input(path, args.encoding), Field(TARGET, field_names, "--reference-field"))
        for path, field_names in zip(args.reference, names_by_file, strict=True)
    ]
    return read_scored(
        outputs,
        references,
        Input(args.source, args.encoding) if args.source else None,
        Field.of(SOURCE, args.source_field, "--source-field"),
        Selection((), log, args.no_header, args.join_lists),
    )
