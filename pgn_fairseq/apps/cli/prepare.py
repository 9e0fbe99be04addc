"""`pgn prepare`: pairs of texts to a folder for fairseq-train."""

import argparse
import shlex
import sys
from dataclasses import fields
from pathlib import Path

from pgn_fairseq.apps.cli.shared import add_header_argument, add_list_argument
from pgn_fairseq.text.literals import KINDS
from pgn_fairseq.text.tokenizers import TOKENIZER_NAMES

_SPLIT_HELP = {
    "train": "two text files (sources, then targets), or tables (CSV, TSV, JSON, JSON Lines, Parquet, xlsx, "
    "TMX), or a folder of tables, .story files or tf.Example chunks; files may be compressed",
    "valid": "as --train; by default split off the training pairs",
    "test": "as --train; split off the training pairs if --valid is too",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for split, text in _SPLIT_HELP.items():
        parser.add_argument(
            f"--{split}", nargs="+", action="extend", required=split == "train", metavar="PATH", help=text
        )
    parser.add_argument("--out", type=Path, required=True, metavar="DATA", help="the folder to write")
    parser.add_argument(
        "--source-field",
        metavar="NAME",
        action="append",
        help="the source's column: its name, or its number from 1; repeat it for a source of several columns "
        "(default: the obvious one)",
    )
    parser.add_argument(
        "--target-field",
        metavar="NAME",
        action="append",
        help="as --source-field; repeat it for alternatives",
    )
    add_header_argument(parser)
    add_list_argument(parser)
    parser.add_argument("--encoding", default="utf-8", help="of the input files (default: utf-8)")
    parser.add_argument(
        "--tokenizer",
        choices=("auto", *TOKENIZER_NAMES),
        default="auto",
        help="word splits off punctuation; char takes characters; space is for text that is split already; "
        "sentencepiece learns pieces of words (default: auto, which is word unless that cannot work)",
    )
    parser.add_argument(
        "--literals",
        metavar="KINDS",
        help=f"what is one token and copied whole: none, or some of {','.join(KINDS)} "
        "(default: all that the targets do not take apart)",
    )
    parser.add_argument("--lowercase", action="store_true", help="lower-case all text, also at decoding")
    parser.add_argument(
        "--sentencepiece-size", type=int, metavar="N", help="the most pieces (default: to fit the corpus)"
    )
    parser.add_argument(
        "--workers", type=int, metavar="N", help="tokenizing processes (default: the cores, up to 8)"
    )


def run(args: argparse.Namespace) -> None:
    from pgn_fairseq.data.preparing.prepare import PrepareConfig, prepare

    config = PrepareConfig(**{field.name: getattr(args, field.name) for field in fields(PrepareConfig)})
    paths = {split: getattr(args, split) for split in _SPLIT_HELP if getattr(args, split)}
    # A column's or a file's name may hold characters that the terminal's encoding lacks.
    sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)  # type: ignore[union-attr]
    prepare(paths, args.out, config)
    data = shlex.quote(str(args.out))
    print(f"\nNext: fairseq-train {data} --user-dir pgn_fairseq --arch pgn_gru --save-dir RUN")
