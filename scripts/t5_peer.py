"""Fine-tune T5 for a fixed amount of CPU time and decode test files, as a yardstick for pgn_gru.

    python scripts/t5_peer.py --train train.json.gz --test test.json.gz \
        --source-field dialogue --target-field summary --prefix "summarize: " --out runs/t5

Writes OUT/<test name>.txt for each test file, one text a line, and the costs to OUT/t5.json.
Everything runs on one thread. Decoding is by CTranslate2 in int8, the fast way to run T5 on a CPU, and its
time includes tokenizing. Needs the `hf` extra and ctranslate2.
"""

import argparse
import json
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from measuring import disk_mb
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from pgn_fairseq.data.tables.reading import read_texts
from pgn_fairseq.errors import PgnError
from pgn_fairseq.files import atomic_file
from pgn_fairseq.text.lines import to_line
from pgn_fairseq.text.symbols import LINE_BREAK

sys.path.append(str(Path(__file__).resolve().parents[1] / "examples"))
from seq2seq import MAX_SOURCE_PIECES, Seq2Seq, convert

MAX_TARGET_PIECES = 128
PAIRS_SORTED_TOGETHER = 512
WARMUP_SHARE = 0.05
IGNORED_LABEL = -100

Pair = tuple[list[int], list[int]]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--train", required=True, help="table of training pairs")
    parser.add_argument("--test", required=True, nargs="+", help="tables to decode")
    parser.add_argument("--out", required=True, type=Path, help="folder for the outputs and t5.json")
    parser.add_argument("--source-field", default="source")
    parser.add_argument("--target-field", default="target")
    parser.add_argument("--model", default="google-t5/t5-small", help="name on the hub, or a folder")
    parser.add_argument("--prefix", default="", help='put before each source, such as "summarize: "')
    parser.add_argument("--cpu-minutes", type=float, default=5, help="training time (default: 5)")
    parser.add_argument("--lr", type=float, default=5e-4, help="peak rate of AdamW (default: 5e-4)")
    parser.add_argument(
        "--dropout", type=float, default=0, help="default: 0, as short runs see no pair twice"
    )
    parser.add_argument("--batch-size", type=int, default=8, help="pairs an update (default: 8)")
    parser.add_argument("--decode-batch-size", type=int, default=16, help="default: 16")
    parser.add_argument("--beam", type=int, default=4, help="default: 4")
    parser.add_argument("--no-repeat-ngram-size", type=int, default=0, help="default: 0, no blocking")
    parser.add_argument("--bf16", action="store_true", help="train in bfloat16: faster on recent CPUs")
    parser.add_argument("--seed", type=int, default=1)
    return parser.parse_args()


def prompts(path: str, args: argparse.Namespace) -> list[str]:
    return [args.prefix + text for text in read_texts(path, args.source_field)]


def encode_targets(tokenizer: Any, path: str, args: argparse.Namespace) -> list[list[int]]:
    lines = [to_line(text) for text in read_texts(path, args.target_field)]
    return tokenizer(lines, truncation=True, max_length=MAX_TARGET_PIECES).input_ids


def padded(rows: list[list[int]], filler: int) -> Tensor:
    return pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=filler)


def endless_batches(pairs: list[Pair], size: int, rng: random.Random) -> Iterator[list[Pair]]:
    """Random batches whose sources have about one length, so that little time goes on padding."""
    while True:
        shuffled = rng.sample(pairs, len(pairs))
        for start in range(0, len(shuffled), PAIRS_SORTED_TOGETHER):
            pool = sorted(shuffled[start : start + PAIRS_SORTED_TOGETHER], key=lambda pair: len(pair[0]))
            batches = [pool[first : first + size] for first in range(0, len(pool), size)]
            yield from rng.sample(batches, len(batches))


def train(model: Any, pairs: list[Pair], args: argparse.Namespace) -> dict[str, float]:
    """The rate rises and then falls to zero with the CPU clock, so the whole budget is used well."""
    optimizer = torch.optim.AdamW(model.parameters(), lr=args.lr, weight_decay=0, fused=True)
    batches = endless_batches(pairs, args.batch_size, random.Random(args.seed))
    pad = model.config.pad_token_id
    model.train()
    updates = pairs_seen = 0
    start = time.process_time()
    while (progress := (time.process_time() - start) / (60 * args.cpu_minutes)) < 1:
        optimizer.param_groups[0]["lr"] = args.lr * min(
            progress / WARMUP_SHARE, (1 - progress) / (1 - WARMUP_SHARE)
        )
        batch = next(batches)
        sources = padded([source for source, _ in batch], pad)
        labels = padded([target for _, target in batch], IGNORED_LABEL)
        with torch.autocast("cpu", torch.bfloat16, enabled=args.bf16):
            loss = model(input_ids=sources, attention_mask=sources != pad, labels=labels).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        updates += 1
        pairs_seen += len(batch)
        if updates % 25 == 0:
            print(f"update {updates}, {progress:.0%} of the time, loss {loss.item():.2f}", file=sys.stderr)
    return {"train_cpu_seconds": time.process_time() - start, "updates": updates, "pairs_seen": pairs_seen}


def converted(model: Any, tokenizer: Any) -> tuple[Seq2Seq, float]:
    """The model in int8, and its MB."""
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        convert(folder, int8 := Path(folder, "int8"))
        return Seq2Seq(int8), disk_mb(int8)


def decode(model: Seq2Seq, sources: list[str], args: argparse.Namespace) -> list[str]:
    texts = model.generate(
        sources,
        args.decode_batch_size,
        beam_size=args.beam,
        max_decoding_length=MAX_TARGET_PIECES,
        no_repeat_ngram_size=args.no_repeat_ngram_size,
    )
    return ["\n".join(sentence.strip() for sentence in text.split(LINE_BREAK)) for text in texts]


def write(path: Path, text: str) -> None:
    with atomic_file(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def run(args: argparse.Namespace) -> None:
    names = [Path(path).name.split(".")[0] for path in args.test]
    if len(set(names)) < len(names):
        raise PgnError("two test files have the same name, so their outputs would too. Rename one.")
    if args.cpu_minutes <= 0:
        raise PgnError("--cpu-minutes must be above 0.")
    torch.set_num_threads(1)
    torch.manual_seed(args.seed)
    tokenizer = AutoTokenizer.from_pretrained(args.model)
    tokenizer.add_tokens([LINE_BREAK])  # T5 has no line break, but its embedding table has spare rows.
    model = AutoModelForSeq2SeqLM.from_pretrained(args.model, dropout_rate=args.dropout)
    sources = tokenizer(prompts(args.train, args), truncation=True, max_length=MAX_SOURCE_PIECES).input_ids
    pairs = list(zip(sources, encode_targets(tokenizer, args.train, args), strict=True))
    if not pairs:
        raise PgnError(f"{args.train} holds no pairs.")
    tests = {name: prompts(path, args) for name, path in zip(names, args.test, strict=True)}
    args.out.mkdir(parents=True, exist_ok=True)

    report: dict[str, Any] = {
        "settings": {**vars(args), "out": str(args.out)},
        "parameters": sum(weight.numel() for weight in model.parameters()),
        "weight_bytes": sum(weight.nbytes for weight in model.parameters()),
        **train(model, pairs, args),
        "tests": {},
    }
    trained, report["int8_mb"] = converted(model, tokenizer)
    for name, test_sources in tests.items():
        start = time.process_time()
        outputs = decode(trained, test_sources, args)
        seconds = time.process_time() - start
        report["tests"][name] = {
            "decode_cpu_seconds": seconds,
            "texts": len(outputs),
            "texts_per_cpu_second": len(outputs) / seconds,
        }
        write(args.out / f"{name}.txt", "".join(to_line(output) + "\n" for output in outputs))
    write(args.out / "t5.json", json.dumps(report, indent=2) + "\n")


if __name__ == "__main__":
    try:
        run(parse_arguments())
    except (PgnError, OSError) as error:
        sys.exit(f"t5_peer.py: error: {error}")
