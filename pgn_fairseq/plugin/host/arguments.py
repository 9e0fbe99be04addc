"""Defaults for fairseq's commands. It lets a plugin set none, so its parsing function is wrapped."""

import argparse
import logging
import math
from typing import Any

from fairseq import options

from pgn_fairseq.backends.batching import DECODING_BATCH_SIZE, MAX_BATCH_TOKENS
from pgn_fairseq.backends.checkpoint import Checkpoint
from pgn_fairseq.corpus.folder import PreparedFolder
from pgn_fairseq.errors import PgnError
from pgn_fairseq.plugin import refusals
from pgn_fairseq.plugin.config import TASK
from pgn_fairseq.plugin.defaults import COMPONENTS, finetuning_defaults, metric_defaults, training_defaults
from pgn_fairseq.plugin.generator import NOT_GIVEN, TRAINED_FLAGS
from pgn_fairseq.plugin.host import commands, processes
from pgn_fairseq.plugin.profile import CorpusProfile
from pgn_fairseq.plugin.scorers import BLEU
from pgn_fairseq.spec.bounds import flag

logger = logging.getLogger(__name__)

# A flag that tells each command from those after it.
_COMMANDS = {
    "max_update": "train", "buffer_size": "interactive", "beam": "generate",
    "output_word_probs": None, "path": "validate",
}  # fmt: skip
# Loading a batch takes less time than passing it between processes or threads.
_LOADING = {"num_workers": 0, "data_buffer_size": 0}


def install() -> None:
    parse = options.parse_args_and_arch

    def parse_args_and_arch(
        parser: argparse.ArgumentParser,
        input_args: list[str] | None = None,
        parse_known: bool = False,
        suppress_defaults: bool = False,
        modify_parser: Any = None,
    ) -> Any:
        destinations = {action.dest for action in parser._actions}
        command = next((name for marker, name in _COMMANDS.items() if marker in destinations), None)
        components = None if suppress_defaults else _components(command, input_args)
        if components is None:
            return parse(parser, input_args, parse_known, suppress_defaults, modify_parser)

        def modify(parser: argparse.ArgumentParser) -> None:
            parser.set_defaults(**components)
            if modify_parser:
                modify_parser(parser)

        commands.report_errors_plainly()
        commands.drop_noise()
        parsed = parse(parser, input_args, parse_known, False, modify)
        args = parsed[0] if parse_known else parsed
        # argparse fills in no default where a value is present, so what is not None afterwards was given.
        explicit, _ = parser.parse_known_args(input_args, argparse.Namespace(**dict.fromkeys(vars(args))))
        given = {name: value for name, value in vars(explicit).items() if value is not None}
        refusals.check_flags(args, given, command)
        if command in ("train", "validate"):
            vars(args).update(processes.distributed_defaults(args, given))
        if command == "train":
            _complete_training(args, given)
        else:
            _complete_decoding(args, given, command)
        return parsed

    options.parse_args_and_arch = parse_args_and_arch


def _components(command: str | None, input_args: list[str] | None) -> dict[str, Any] | None:
    """The task and its companions, or None if the command is not about our model."""
    peek = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    peek.add_argument("--arch", "-a")
    peek.add_argument("--task", default=TASK)
    chosen, _ = peek.parse_known_args(input_args)
    if command is None or chosen.task != TASK:
        return None
    if command != "train":
        return {"task": TASK, "scoring": BLEU, **_LOADING}
    return {"task": TASK, **COMPONENTS[chosen.arch], **_LOADING} if chosen.arch in COMPONENTS else None


def _complete_training(args: argparse.Namespace, given: dict[str, Any]) -> None:
    folder = PreparedFolder(args.data, args.source_lang, args.target_lang)
    corpus = CorpusProfile.of(folder.split(args.train_subset), folder.path)
    defaults = training_defaults(given, args, corpus) | metric_defaults(given, args)
    if args.finetune_from_model:
        defaults |= finetuning_defaults(given, Checkpoint.read(args.finetune_from_model))
    defaults = {name: value for name, value in defaults.items() if name not in given}
    vars(args).update(defaults)
    if args.disable_validation and not (args.max_epoch or args.max_update or args.stop_time_hours):
        raise PgnError(
            "with --disable-validation nothing would stop the run; add --max-epoch or --max-update."
        )
    for name in ("batch_size", "max_tokens"):
        setattr(args, f"{name}_valid", given.get(f"{name}_valid", getattr(args, name)))
    shown = [
        _as_flag(name, value) for name, value in defaults.items() if value is not None and value is not False
    ]
    logger.info("defaults for these %d training pairs: %s", corpus.pairs, " ".join(shown))


def _as_flag(name: str, value: Any) -> str:
    return flag(name) if value is True else f"{flag(name)} {value[0] if isinstance(value, list) else value}"


def _complete_decoding(args: argparse.Namespace, given: dict[str, Any], command: str | None) -> None:
    if not args.path:
        raise PgnError("name the checkpoint with --path.")
    refusals.check_checkpoints(args.path)
    defaults: dict[str, Any] = {"max_tokens": MAX_BATCH_TOKENS}
    if command != "interactive" and "max_tokens" not in given:
        defaults["batch_size"] = DECODING_BATCH_SIZE
    if command != "validate":
        defaults |= {"unkpen": math.inf, "beam": args.nbest if args.sampling else max(args.beam, args.nbest)}
        defaults |= dict.fromkeys(TRAINED_FLAGS, NOT_GIVEN)
        if args.sampling:
            defaults["nbest"] = given.get("beam", 1)  # fairseq insists that the two are equal.
    vars(args).update({name: value for name, value in defaults.items() if name not in given})
    if command == "generate":
        commands.write_results_whole()
