"""Wrapping fairseq's parsing of its command line, since fairseq gives a plugin no way to set defaults.

The wrapper finds out which flags the user gave. `resolving.py` then decides the values of the others.
"""

import logging
import os
import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Callable
from typing import Any

import torch
from fairseq import options

from pgn_fairseq.data.defaults.training import COMPONENTS
from pgn_fairseq.errors import PgnError
from pgn_fairseq.plugin.flags import TaskConfig
from pgn_fairseq.plugin.inherited import LAST, Origin
from pgn_fairseq.plugin.patches import commands
from pgn_fairseq.plugin.resolving import resolve_decoding, resolve_training
from pgn_fairseq.plugin.validation import BLEU
from pgn_fairseq.settings.flags import rules_of
from pgn_fairseq.settings.network import CRITERION, TASK
from pgn_fairseq.settings.search import SEARCH_FLAGS

logger = logging.getLogger(__name__)

# A parser does not name its command, so the first of these flags that it has decides. None is for eval-lm.
_COMMANDS = {
    "max_update": "train", "buffer_size": "interactive", "beam": "generate",
    "output_word_probs": None, "path": "validate",
}  # fmt: skip
# Loading a batch takes less time than passing it between processes or threads.
_LOADING = {"num_workers": 0, "data_buffer_size": 0}
# fairseq's translation recipe names a task and a criterion. Ours do the same, but know about copied words.
_STAND_INS = {"task": ("translation", TASK), "criterion": ("label_smoothed_cross_entropy", CRITERION)}


def begin(ours: bool) -> None:
    """Call this when a command starts. It undoes what was changed for the last command of this process."""
    commands.changes.close()
    if ours:
        commands.report_errors_plainly()
        commands.drop_noise()
        commands.serve_pgn_train()


def install() -> None:
    parse = options.parse_args_and_arch

    def parse_args_and_arch(
        parser: ArgumentParser,
        input_args: list[str] | None = None,
        parse_known: bool = False,
        suppress_defaults: bool = False,
        modify_parser: Callable[[ArgumentParser], None] | None = None,
    ) -> Any:
        command = _command_of(parser)
        words = list(sys.argv[1:] if input_args is None else input_args)
        early = _peek(words) if command else Namespace()
        if command is None or not _is_ours(command, early):
            begin(ours=False)
            return parse(parser, input_args, parse_known, suppress_defaults, modify_parser)

        begin(ours=True)
        origin = Origin.of(early) if command == "train" else None
        defaults = _parser_defaults(command, early, origin)
        if command == "train":
            _add_training_flags(parser)
            words += _stand_in_flags(early)
        elif command != "validate":
            _add_search_flags(parser)

        def modify(parser: ArgumentParser) -> None:
            parser.set_defaults(**defaults)
            if modify_parser:
                modify_parser(parser)

        parsed = parse(parser, words, parse_known, False, modify)
        args = parsed[0] if parse_known else parsed
        given = _given_flags(parser, words, args)
        _resolve(command, args, given, origin)
        if command == "generate":
            commands.write_results_whole()
        if suppress_defaults:  # fairseq-validate overrides the checkpoint's settings with the result.
            names = {"source_lang", "target_lang", "resolved"} | (given.keys() & rules_of(TaskConfig))
            return Namespace(**given | {"task": {name: getattr(args, name) for name in names}})
        return parsed

    options.parse_args_and_arch = parse_args_and_arch


def _command_of(parser: ArgumentParser) -> str | None:
    destinations = {action.dest for action in parser._actions}
    return next((name for marker, name in _COMMANDS.items() if marker in destinations), None)


def _peek(words: list[str]) -> Namespace:
    """Parse only the flags that decide which other flags exist."""
    peek = ArgumentParser(add_help=False, allow_abbrev=False)
    peek.add_argument("--arch", "-a")
    for name, default in (
        ("--task", TASK), ("--criterion", None), ("--save-dir", "checkpoints"), ("--restore-file", LAST),
        ("--checkpoint-suffix", ""), ("--continue-once", None), ("--finetune-from-model", None),
    ):  # fmt: skip
        peek.add_argument(name, default=default)
    return peek.parse_known_args(words)[0]


def _is_ours(command: str, early: Namespace) -> bool:
    if command == "train":
        return early.arch in COMPONENTS and early.task in _STAND_INS["task"]
    return early.task == TASK


def _parser_defaults(command: str, early: Namespace, origin: Origin | None) -> dict[str, Any]:
    """The defaults that are set before parsing, since the choice of components decides which flags exist."""
    defaults: dict[str, Any] = {"task": TASK, **_LOADING}
    if command != "train":
        return defaults | {"scoring": BLEU}
    defaults |= COMPONENTS[early.arch]
    if origin:
        defaults |= origin.components()
    return defaults


def _stand_in_flags(early: Namespace) -> list[str]:
    """Flags that swap fairseq's task and criterion for ours. They go last, where they override the user's."""
    words = []
    for name, (fairseq_choice, our_choice) in _STAND_INS.items():
        if getattr(early, name) == fairseq_choice:
            logger.info("--%s %s stands in for %s", name, our_choice, fairseq_choice)
            words += [f"--{name}", our_choice]
    return words


def _given_flags(parser: ArgumentParser, words: list[str], args: Namespace) -> dict[str, Any]:
    """The flags on the command line, even those whose value equals the default."""
    # argparse sets no default on an attribute that exists, so a flag that was not given stays None.
    explicit, _ = parser.parse_known_args(words, Namespace(**dict.fromkeys(vars(args))))
    return {name: value for name, value in vars(explicit).items() if value is not None}


def _resolve(command: str, args: Namespace, given: dict[str, Any], origin: Origin | None) -> None:
    if command in ("train", "validate"):
        vars(args).update(distributed_defaults(args, given))
    if command == "train":
        resolve_training(args, given, origin)
    else:
        resolve_decoding(args, given, command)


def _add_search_flags(parser: ArgumentParser) -> None:
    if "--ban" not in parser._option_string_actions:
        for name, action in (("ban", "append"), ("prefix", "store")):
            parser.add_argument(f"--{name}", action=action, help=SEARCH_FLAGS[name].metadata["help"])


def _add_training_flags(parser: ArgumentParser) -> None:
    if "--forget" not in parser._option_string_actions:
        parser.add_argument(
            "--forget", default="", help="flags not to take from the checkpoint, such as eval-rouge,amp"
        )
        parser.add_argument(
            "--no-finetune-encoder", dest="finetune_encoder", action="store_false", default=SUPPRESS,
            help="keep the pretrained encoder frozen (the default)",
        )  # fmt: skip
        parser.add_argument(
            "--share-decoder-input-output-embed", action="store_true", help="as without --untied-output-dim"
        )


def distributed_defaults(args: Namespace, given: dict[str, Any]) -> dict[str, Any]:
    """fairseq's own set-up of several processes assumes GPUs, and on a CPU starts no worker."""
    defaults: dict[str, Any] = {}
    if "LOCAL_RANK" in os.environ and int(os.environ.get("WORLD_SIZE", 1)) > 1:  # Started by torchrun.
        defaults = {
            "distributed_init_method": "env://",
            "distributed_world_size": int(os.environ["WORLD_SIZE"]),
            "distributed_rank": int(os.environ["RANK"]),
            "device_id": int(os.environ["LOCAL_RANK"]),
            "distributed_no_spawn": True,
        }
    under_torchrun = bool(defaults)
    if (under_torchrun or args.distributed_world_size > 1) and (args.cpu or not torch.cuda.is_available()):
        if not under_torchrun and not args.distributed_init_method:
            if "distributed_world_size" not in given:
                return {"distributed_world_size": 1}  # fairseq counts the GPUs even under --cpu.
            raise PgnError(
                "on a CPU, start several processes with: torchrun --standalone "
                f"--nproc-per-node {args.distributed_world_size} --no-python fairseq-train ..."
            )
        defaults |= {"distributed_backend": "gloo", "ddp_backend": "legacy_ddp", "distributed_no_spawn": True}
    # Otherwise rank 0 sends the checkpoint to the others as a pickle, which torch refuses to load.
    defaults["load_checkpoint_on_all_dp_ranks"] = True
    return {name: value for name, value in defaults.items() if name not in given}
