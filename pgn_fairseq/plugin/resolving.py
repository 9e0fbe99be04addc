"""Deciding each flag's value: the user's if it is given, else a checkpoint's if inherited, else a default.

`patches/arguments.py` calls this module while fairseq parses its command line. It asks `inherited.py` for the
checkpoint's values, has `refusals.py` check the flags, and takes defaults from `defaults/training.py`. The
result is written into `args`, from which fairseq builds its `cfg`. That carries a `Resolved` to the task.
"""

import base64
import json
import logging
from argparse import Namespace
from dataclasses import asdict, dataclass
from typing import Any

from pgn_fairseq.data.corpus.shards import Data
from pgn_fairseq.data.defaults import training
from pgn_fairseq.data.defaults.job import Job, derive_job
from pgn_fairseq.decoding.backends import DECODING_BATCH_SIZE, MAX_BATCH_TOKENS
from pgn_fairseq.decoding.backends.checkpoint import Checkpoint
from pgn_fairseq.errors import PgnError
from pgn_fairseq.plugin import refusals
from pgn_fairseq.plugin.flags import ModelConfig, PaperModelConfig
from pgn_fairseq.plugin.inherited import Origin
from pgn_fairseq.plugin.validation import METRICS
from pgn_fairseq.progress import report
from pgn_fairseq.settings.flags import as_flags
from pgn_fairseq.settings.network import PAPER_ARCHITECTURE, NetworkConfig, network_config
from pgn_fairseq.settings.search import SEARCH_FLAGS, USUAL_BEAM, SearchSettings


@dataclass(frozen=True)
class Resolved:
    # In training:
    network: NetworkConfig | None = None
    is_paper: bool = False
    resumed_from: str | None = None  # A checkpoint's path.
    # In decoding, the checkpoint's settings with the user's applied:
    search: SearchSettings | None = None

    def packed(self) -> str:
        """Only text reaches a task in every process, and hydra would expand a "${...}" in a plain one."""
        return base64.b64encode(json.dumps(asdict(self)).encode()).decode()

    @classmethod
    def unpacked(cls, packed: str | None) -> "Resolved":
        values = json.loads(base64.b64decode(packed)) if packed else {}
        network, search = values.pop("network", None), values.pop("search", None)
        return cls(
            network and NetworkConfig(**network), search=search and SearchSettings.of(search), **values
        )


logger = logging.getLogger(__name__)


def resolve_training(args: Namespace, given: dict[str, Any], origin: Origin | None) -> None:
    inherited = _inherited_flags(args, given, origin) if origin else {}
    vars(args).update(inherited)
    resolved = inherited | given

    metric = args.best_checkpoint_metric  # The user may write it in any case, as in rougel.
    args.best_checkpoint_metric = {name.lower(): name for name in METRICS}.get(metric.lower(), metric)
    _apply_defaults(args, resolved, training.metric_defaults(resolved, args))
    refusals.check_flags(args, given, inherited, "train")
    _apply_data_defaults(args, resolved, origin)

    if args.disable_validation and not (args.max_epoch or args.max_update or args.stop_time_hours):
        raise PgnError(
            "with --disable-validation nothing would stop the run; add --max-epoch or --max-update."
        )
    for name in ("batch_size", "max_tokens"):
        setattr(args, f"{name}_valid", resolved.get(f"{name}_valid", getattr(args, name)))
    if "amp_init_scale" in given:
        args.fp16_init_scale = args.amp_init_scale  # fairseq's --amp reads the flag of --fp16 by mistake.

    # A flag that an earlier command of this run gave still counts as given.
    given_earlier = origin.was_given & {*inherited, *origin.components()} if origin else set()
    args.given_flags = " ".join(sorted(given_earlier | given.keys()))
    is_paper = args.arch == PAPER_ARCHITECTURE
    network = network_config(asdict(PaperModelConfig() if is_paper else ModelConfig()) | vars(args))
    resumed_from = str(origin.checkpoint.path) if origin and origin.resumed else None
    args.resolved = Resolved(network, is_paper, resumed_from).packed()
    if origin:
        shown = as_flags({name: inherited[name] for name in sorted(given_earlier & inherited.keys())})
        logger.info("settings come from %s unless given: %s", origin.checkpoint.path, " ".join(shown))
    if refusals.on_gpu(args):
        gpus = "1 GPU" if args.distributed_world_size == 1 else f"{args.distributed_world_size} GPUs"
        logger.info(notice := f"training on {gpus}; --cpu would keep it on the CPU")
        report("notice", text=notice)


def _inherited_flags(args: Namespace, given: dict[str, Any], origin: Origin) -> dict[str, Any]:
    """The flags that the run takes from its checkpoint, adapted to the device and the number of processes."""
    inherited = origin.settings(args, given)
    if not refusals.on_gpu(args):
        inherited = {name: value for name, value in inherited.items() if name not in ("fp16", "amp")}
    if not refusals.can_use_bf16(args) and "precision" not in origin.was_given:
        inherited.pop("precision", None)
    if inherited.get("batch_size") and "batch_size" not in origin.was_given:
        # A default batch keeps its total size when the run goes on with another number of processes.
        processes_before = origin.checkpoint.state["cfg"]["distributed_training"]["distributed_world_size"]
        total = inherited["batch_size"] * processes_before
        inherited["batch_size"] = training.batch_share(total, args.distributed_world_size)
    return inherited


def _apply_data_defaults(args: Namespace, resolved: dict[str, Any], origin: Origin | None) -> None:
    data = _open_data(args, origin.checkpoint if origin else None)
    _check_validation_shards(args, data)
    if origin and origin.resumed:
        args.job = origin.checkpoint.spec.job
    else:
        if args.job:
            job = Job(args.job, "as --job says")
        else:
            job = derive_job(data.profile(args.train_subset, 0).texts)
        logger.info("job: %s (%s)", *job)
        args.job = job.kind

    values = {name: value for name, value in resolved.items() if value is not None}
    corpus = data.profile(args.train_subset, training.source_cut(values, args))
    defaults = training.training_defaults(values, args, corpus)
    if values.get("finetune_encoder") and refusals.can_use_bf16(args):
        defaults["precision"] = "bf16"
    if used := _apply_defaults(args, resolved, defaults):
        logger.info("defaults for these %d training pairs: %s", corpus.pairs, " ".join(as_flags(used)))


def resolve_decoding(args: Namespace, given: dict[str, Any], command: str) -> None:
    """This serves fairseq-generate, fairseq-interactive and fairseq-validate."""
    refusals.check_flags(args, given, {}, command)
    if not args.path:
        raise PgnError("name the checkpoint with --path.")
    checkpoint = refusals.checked_checkpoint(args.path)
    defaults: dict[str, Any] = {"max_tokens": MAX_BATCH_TOKENS}
    if command != "interactive":
        _open_data(args, checkpoint)
        if "max_tokens" not in given:
            defaults["batch_size"] = DECODING_BATCH_SIZE
    _apply_defaults(args, given, defaults)
    explicit = {name: value for name, value in given.items() if name in SEARCH_FLAGS}
    if command == "validate":
        args.resolved = Resolved(search=checkpoint.spec.search_with(**explicit)).packed()
        return
    if args.unnormalized:
        explicit["lenpen"] = 0.0
    if args.sampling or args.nbest > max(USUAL_BEAM, checkpoint.spec.search.beam):
        explicit.setdefault("beam", args.nbest)
    search = checkpoint.spec.search_with(args.nbest, **explicit)
    args.beam = search.beam
    if args.sampling and "nbest" not in given:
        args.nbest = search.beam  # fairseq insists that the two are equal.
    args.resolved = Resolved(search=search).packed()


def _apply_defaults(args: Namespace, resolved: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """Give each flag that is not in `resolved` its default, and return the defaults that were used."""
    used = {name: value for name, value in defaults.items() if name not in resolved}
    vars(args).update(used)
    return used


def _open_data(args: Namespace, checkpoint: Checkpoint | None) -> Data:
    trained_direction = checkpoint.languages if checkpoint else (None, None)
    data = Data(args.data, args.source_lang, args.target_lang, trained_direction)
    args.source_lang, args.target_lang = data.languages
    return data


def _check_validation_shards(args: Namespace, data: Data) -> None:
    """This replaces fairseq's check, which ends in a traceback even if the shards are named."""
    shards = [part.split for part in data.parts("valid", every_folder=False)[1:]]
    unused = [name for name in shards if name not in args.valid_subset.split(",")]
    if unused and not (
        args.combine_valid_subsets or args.ignore_unused_valid_subsets or args.disable_validation
    ):
        raise PgnError(
            f"{data.first.path} also has the splits {', '.join(unused)}. Validate on all with --combine-val, "
            "or leave them out with --ignore-unused-valid-subsets."
        )
    if args.combine_valid_subsets and args.valid_subset != "valid":
        raise PgnError('--combine-val joins the shards of "valid"; leave out --valid-subset.')
    args.ignore_unused_valid_subsets = True
