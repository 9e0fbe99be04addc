"""What a run takes from the checkpoint that it resumes or fine-tunes. A flag of the command overrides it."""

import ast
from argparse import Namespace
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pgn_fairseq.decoding.backends.checkpoint import Checkpoint
from pgn_fairseq.errors import PgnError
from pgn_fairseq.plugin.flags import RULES
from pgn_fairseq.settings.flags import Inherited, Rules, flag

LAST = "checkpoint_last.pt"
_LIMITS = {"max_epoch", "max_update", "stop_time_hours"}
_METRIC = {"best_checkpoint_metric", "maximize_best_checkpoint_metric"}
_BEFORE_THEY_EXISTED = {"swap_values": 0.0, "swap_words": 0.0}  # A checkpoint of format 3 lacks these flags.
_COMPONENTS = ("optimizer", "lr_scheduler")
# `distributed_training` is left out, since all of it is about one machine.
_SECTIONS = ("common", "dataset", "optimization", "checkpoint", "ema", "task", "criterion", "model")


@dataclass(frozen=True)
class Origin:
    """The checkpoint that a run starts from."""

    checkpoint: Checkpoint
    resumed: bool  # False means that the run fine-tunes the checkpoint.
    in_save_dir: bool  # The checkpoint is checkpoint_last.pt in the run's own --save-dir.

    @classmethod
    def of(cls, args: Namespace) -> "Origin | None":
        """Find the checkpoint that fairseq will load, as fairseq does. None means that the run is new."""
        suffixed = f"{args.checkpoint_suffix}.pt"
        last = Path(args.save_dir, LAST.replace(".pt", suffixed))
        if args.restore_file != LAST:
            if args.finetune_from_model:
                raise PgnError("--restore-file and --finetune-from-model rule each other out. Give one.")
            name = "restore_file"
            path = args.restore_file.replace(".pt", suffixed)
        elif last.exists():
            return cls(Checkpoint.read(last), resumed=True, in_save_dir=True)
        else:
            name = "continue_once" if args.continue_once else "finetune_from_model"
            path = getattr(args, name)
        if path is None:
            return None
        if not Path(path).exists():
            raise PgnError(f"{flag(name)} {path} does not exist. Check the path.")
        return cls(Checkpoint.read(path), resumed=name != "finetune_from_model", in_save_dir=False)

    @property
    def _cfg(self) -> dict[str, Any]:
        return self.checkpoint.state["cfg"]

    @property
    def was_given(self) -> set[str]:
        """The names of the flags that the user gave to the run that wrote the checkpoint."""
        return set((self._cfg["task"].get("given_flags") or "").split())

    def components(self) -> dict[str, str]:
        """The inherited --optimizer and --lr-scheduler. Fine-tuning takes only those that were given."""
        return {
            name: self._cfg[name]["_name"] for name in _COMPONENTS if self.resumed or name in self.was_given
        }

    def settings(self, args: Namespace, given: dict[str, Any]) -> dict[str, Any]:
        """The checkpoint's values for the flags that this run inherits and the user did not give."""
        cfg = self._cfg
        network = asdict(self.checkpoint.spec.network)
        stored = {name: value for section in _SECTIONS for name, value in (cfg.get(section) or {}).items()}
        stored = _BEFORE_THEY_EXISTED | stored | network
        self._refuse_changes(given, stored | cfg["optimizer"] | network, args)
        component_flags = self._component_settings(args, stored)
        stored |= component_flags

        names = {name for name in stored if self._is_inherited(name, name in component_flags)}
        if self.resumed:
            names -= self._outdated(given, stored)
        if cfg["optimizer"]["_name"] != args.optimizer:
            names -= {"lr"}  # A learning rate suits only one optimizer.
        forgotten = {name.strip("- ").replace("-", "_") for name in args.forget.split(",") if name}
        if unknown := forgotten - (stored.keys() - {*network, "no_weight_average"}):
            raise PgnError(f"--forget {min(unknown)}: that is no flag of training that can change.")
        names -= {*given, *forgotten, "_name"}
        # A checkpoint may be a stranger's, and hydra would expand a "${...}" in one of its values.
        settings = {name: stored[name] for name in names if "${" not in str(stored[name])}

        if not self.resumed and self.checkpoint.state["model"]["coverage_on"]:
            settings["coverage_start_update"] = given.get("coverage_start_update", 0)
        if self.resumed and cfg["checkpoint"]["finetune_from_model"]:
            # The run's vocabulary starts with that of its base model, whose file may be gone by now.
            settings["finetune_from_model"] = str(self.checkpoint.path)
        return settings

    def _is_inherited(self, name: str, is_component_flag: bool) -> bool:
        inherited = Inherited.IF_GIVEN if is_component_flag else RULES.get(name, Rules()).inherited
        if inherited is Inherited.IN_SAVE_DIR:
            return self.in_save_dir
        if self.resumed:
            return inherited is not Inherited.NEVER
        return inherited is Inherited.ALWAYS or (inherited is Inherited.IF_GIVEN and name in self.was_given)

    def _component_settings(self, args: Namespace, others: dict[str, Any]) -> dict[str, Any]:
        """The flags of the optimizer and the schedule.

        Only Python literals are taken, since fairseq passes some of them, such as --adam-betas, to `eval`.
        """
        # A legacy optimizer or schedule stores all the flags of its command, and not only its own.
        unrelated = {*others, *self._cfg, *self._cfg["distributed_training"], "arch", "forget"}
        return {
            name: value
            for section in _COMPONENTS
            if self._cfg[section]["_name"] == getattr(args, section)
            for name, value in self._cfg[section].items()
            if name not in unrelated and hasattr(args, name) and _is_literal(value)
        }

    def _outdated(self, given: dict[str, Any], stored: dict[str, Any]) -> set[str]:
        """The stored values that followed from another flag, and so must be derived anew."""
        names = {
            f"{size}_valid"
            for size in ("batch_size", "max_tokens")
            if stored[f"{size}_valid"] == stored[size]
        }
        if given.keys() & _LIMITS:
            names |= _LIMITS
            if "patience" not in self.was_given and not (stored["max_epoch"] or stored["max_update"]):
                names.add("patience")  # The default patience only stood in for a limit.
        metric_followed_eval_flags = self.was_given and "best_checkpoint_metric" not in self.was_given
        if metric_followed_eval_flags or "best_checkpoint_metric" in given:
            names |= _METRIC
        return names

    def _refuse_changes(self, given: dict[str, Any], stored: dict[str, Any], args: Namespace) -> None:
        """Refuse a new value for a flag that the checkpoint fixes, such as the size of a layer."""
        fixed = asdict(self.checkpoint.spec.network).keys() - {"dropout"}
        if self.resumed:
            stored = stored | {"job": self.checkpoint.spec.job}
            fixed |= {"job", "no_weight_average"}
            if not args.reset_optimizer:
                fixed.add("initial_accumulator")
        for name in sorted(fixed & given.keys() & stored.keys()):
            if given[name] != stored[name]:
                remedy = (
                    f". Resume with the same {flag(name)}, or start a new run in another folder."
                    if self.resumed
                    else f", which fine-tuning keeps; leave out {flag(name)}."
                )
                raise PgnError(f"{self.checkpoint.path} was trained with {name} = {stored[name]}{remedy}")


def _is_literal(value: object) -> bool:
    try:
        ast.literal_eval(str(value))
    except (ValueError, SyntaxError):
        return False
    return True
