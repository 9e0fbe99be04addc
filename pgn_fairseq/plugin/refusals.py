"""Refusing flags that cannot work, by the rules in `flags.py`, so that no flag is silently ignored."""

import os
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import torch

from pgn_fairseq.decoding.backends.checkpoint import Checkpoint, all_finite
from pgn_fairseq.errors import PgnError
from pgn_fairseq.model.kernels.products import has_bf16
from pgn_fairseq.plugin.flags import RULES
from pgn_fairseq.plugin.validation import METRICS
from pgn_fairseq.settings.flags import flag, require
from pgn_fairseq.settings.network import ADAM, CRITERION


def check_flags(args: Namespace, given: dict[str, Any], inherited: dict[str, Any], command: str) -> None:
    for name, reason in _unusable_flags(args, given, inherited, command):
        if given.get(name):
            raise PgnError(f"{flag(name)} cannot work here: {reason}. Leave it out.")
    for name, value in given.items():
        if name in RULES:
            RULES[name].check(name, value)
    require("shard_id", args.shard_id, 0, args.num_shards)
    if command == "train":
        _check_training(args)
    if command == "interactive" and args.print_alignment == "soft":
        raise PgnError(
            "fairseq-interactive cannot print a soft alignment; use fairseq-generate or `pgn view`."
        )
    if args.precision == "bf16" and not can_use_bf16(args):
        raise PgnError("--precision bf16 needs a CPU with bf16 instructions; on a GPU use --amp.")


def can_use_bf16(args: Namespace) -> bool:
    return has_bf16() and not on_gpu(args)


def on_gpu(args: Namespace) -> bool:
    return torch.cuda.is_available() and not args.cpu


def _unusable_flags(
    args: Namespace, given: dict[str, Any], inherited: dict[str, Any], command: str
) -> Iterator[tuple[str, str]]:
    """Each flag that could not work in this command, with the reason."""
    # fairseq-validate takes the --eval switches from the checkpoint, which has not been read yet.
    may_eval = command == "validate" or args.eval_bleu or args.eval_rouge or args.eval_exact
    for name, rules in RULES.items():
        if rules.refusal:
            yield name, rules.refusal
        if rules.commands and command not in rules.commands:
            yield name, f"it is only for {' and '.join(f'fairseq-{other}' for other in rules.commands)}"
        if rules.needs_eval and not may_eval:
            yield name, "it needs --eval-bleu, --eval-rouge or --eval-exact"
        for excluded in rules.excludes:
            if given.get(name):
                yield excluded, f"{flag(name)} rules it out"
            elif inherited.get(name):
                yield excluded, f"the checkpoint's {flag(name)} rules it out"
    if command == "train" and not getattr(args, "pretrained_encoder", ""):
        for name in ("finetune_encoder", "encoder_layers"):
            yield name, "it needs --pretrained-encoder"
    if not getattr(args, "finetune_encoder", False):
        yield "encoder_lr", "it needs --finetune-encoder"
    if not on_gpu(args):
        for name in ("fp16", "amp"):
            yield name, "it needs a GPU; on a CPU use --precision bf16"


def _check_training(args: Namespace) -> None:
    if args.criterion != CRITERION:
        raise PgnError(f"--criterion {args.criterion} knows nothing of copied words. Leave it out.")
    if getattr(args, "finetune_encoder", False) and (args.optimizer != ADAM or args.fp16):
        raise PgnError(
            f"--finetune-encoder needs --optimizer {ADAM}, for its own learning rate, and --amp for --fp16."
        )
    if args.num_shards != 1:
        raise PgnError("--num-shards is for decoding; train on several processes with torchrun.")
    if args.lr_scheduler == "inverse_sqrt" and args.warmup_updates < 1:
        raise PgnError(
            "the default schedule needs --warmup-updates of 1 or more; for none, add --lr-scheduler fixed."
        )
    metric = args.best_checkpoint_metric
    if metric not in METRICS:
        raise PgnError(f"--best-checkpoint-metric is {metric}, but must be one of {', '.join(METRICS)}.")
    family = next((name for name in ("rouge", "bleu", "exact") if metric.startswith(name)), None)
    if family and not getattr(args, f"eval_{family}"):
        raise PgnError(f"--best-checkpoint-metric {metric} needs --eval-{family}.")
    if args.maximize_best_checkpoint_metric and not family:
        raise PgnError(
            f"--maximize-best-checkpoint-metric would keep the model with the worst {metric}. Leave it out."
        )


def checked_checkpoint(paths: str) -> Checkpoint:
    """Check all checkpoints of an ensemble, and return the first. fairseq would not name the faulty file."""
    try:
        first, *others = map(Checkpoint.read, paths.split(os.pathsep))
    except OSError as error:
        raise PgnError(f"{error.filename}: {error.strerror}. Check --path.") from None
    for checkpoint in (first, *others):
        if not all_finite(checkpoint.decoding_weights()):
            raise PgnError(
                f"{checkpoint.path} is damaged (it has weights that are not finite). Use another checkpoint."
            )
    for other in others:
        if not other.reads_like(first):
            raise PgnError(
                f"{first.path} and {other.path} differ in vocabulary or tokenizer, or in their encoder, so "
                "they cannot form an ensemble. Train them on the same folder with the same --vocab-size, "
                "and without --finetune-encoder."
            )
    return first
