"""Saving and resuming so that nothing is lost or silently different, in a --save-dir that is locked."""

import argparse
import ast
import logging
import math
import shutil
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest import mock

from fairseq import checkpoint_utils
from fairseq.data.iterators import EpochBatchIterator
from fairseq.distributed import utils as distributed_utils
from fairseq.trainer import Trainer
from filelock import FileLock, Timeout
from omegaconf import DictConfig

from pgn_fairseq.decoding.backends.checkpoint import Checkpoint, all_finite, write_checkpoint
from pgn_fairseq.errors import PgnError
from pgn_fairseq.files import copy_atomically
from pgn_fairseq.model.pretrained import store
from pgn_fairseq.plugin.patches.stopping import STATE_KEY, Stopping
from pgn_fairseq.plugin.task import PgnTask
from pgn_fairseq.settings.network import TASK

logger = logging.getLogger(__name__)

_held = ExitStack()


def install() -> None:
    load, save = checkpoint_utils.load_checkpoint, checkpoint_utils.save_checkpoint
    call = distributed_utils.call_main

    def load_checkpoint(cfg: DictConfig, trainer: Trainer, **kwargs: Any) -> Any:
        if isinstance(trainer.task, PgnTask):
            return _resume(load, cfg, trainer, **kwargs)
        return load(cfg, trainer, **kwargs)

    def save_checkpoint(
        cfg: DictConfig, trainer: Trainer, epoch_itr: EpochBatchIterator, val_loss: float | None
    ) -> Any:
        if isinstance(trainer.task, PgnTask):
            return _save(save, cfg, trainer, epoch_itr, val_loss)
        return save(cfg, trainer, epoch_itr, val_loss)

    def call_main(cfg: DictConfig, main: Callable[..., Any], **kwargs: Any) -> Any:
        """A fairseq task has no hook for the end of a run."""
        with _held:  # This releases the lock, since a program may keep running after it has trained.
            result = call(cfg, main, **kwargs)  # An interrupted run raises here, and keeps its states.
            if getattr(cfg.task, "_name", None) == TASK and not cfg.common_eval.path:
                shutil.rmtree(Path(cfg.checkpoint.save_dir, store.FOLDER), ignore_errors=True)
        return result

    checkpoint_utils.load_checkpoint, checkpoint_utils.save_checkpoint = load_checkpoint, save_checkpoint
    distributed_utils.call_main = call_main


def _resume(load: Callable, cfg: DictConfig, trainer: Trainer, **kwargs: Any) -> Any:
    read = checkpoint_utils.load_checkpoint_to_cpu
    saved_cfg: dict[str, Any] = {}

    def read_checked(path: str, *args: Any, **kwargs: Any) -> Any:
        checkpoint = trainer.task.resumed or Checkpoint.read(path)
        _check_fits(checkpoint, trainer)
        saved_cfg.update(checkpoint.state["cfg"])
        return read(path, *args, **kwargs)

    if trainer.is_data_parallel_master and not cfg.no_save:
        _lock(Path(cfg.save_dir))
        for leftover in Path(cfg.save_dir).glob(".checkpoint*.partial"):  # A killed run leaves such files.
            leftover.unlink()
    vars(checkpoint_utils.save_checkpoint).clear()  # fairseq keeps the best score on this function.
    # The task has applied --finetune-from-model already, with the new corpus's words added.
    finetune_from_model = cfg.finetune_from_model
    cfg.finetune_from_model = None
    with mock.patch.object(checkpoint_utils, "load_checkpoint_to_cpu", read_checked):
        extra_state, epoch_itr = load(cfg, trainer, **kwargs)
    cfg.finetune_from_model = finetune_from_model

    carries_on = extra_state is not None and not (cfg.reset_optimizer or cfg.reset_meters)
    if saved_cfg and not cfg.reset_optimizer:
        _apply_optimizer_flags(trainer, saved_cfg["optimizer"])
    if carries_on and saved_cfg["checkpoint"]["best_checkpoint_metric"] != cfg.best_checkpoint_metric:
        vars(checkpoint_utils.save_checkpoint).clear()  # The best score so far is of another metric.
        extra_state.get(STATE_KEY, {}).pop("patience", None)
    trainer.stopping = stopping = Stopping(trainer, extra_state.get(STATE_KEY, {}) if carries_on else {})
    stopping.warn_if_too_short(len(epoch_itr))
    if stopping.is_over:
        logger.info("this run has finished already; raise --max-update or --patience to go on")
        trainer.cfg.optimization.max_epoch = -1  # fairseq's training loop then runs no epoch.
    return extra_state, epoch_itr


def _check_fits(checkpoint: Checkpoint, trainer: Trainer) -> None:
    """fairseq restores no task state, so it would take any vocabulary of the same size."""
    if not checkpoint.spec.reads_like(trainer.task.spec):
        raise PgnError(
            f"{checkpoint.path} was trained with another vocabulary or tokenizer than this run has. "
            "Resume with the same data and --vocab-size, or start a new run in another folder. "
            "There, --finetune-from-model can build on this one."
        )
    if "last_optimizer_state" in checkpoint.state and not trainer.cfg.checkpoint.reset_optimizer:
        saved = checkpoint.state["optimizer_history"][-1]["optimizer_name"]
        now = type(trainer.optimizer).__name__
        if saved != now:
            raise PgnError(
                f"{checkpoint.path} holds the state of the optimizer {saved}, and this run has {now}. "
                "Resume with the same --optimizer and precision, or add --reset-optimizer."
            )


def _apply_optimizer_flags(trainer: Trainer, saved: dict[str, Any]) -> None:
    """Apply the command's optimizer flags again, since torch overwrites them when it restores the state."""
    cfg = trainer.cfg.optimizer
    now = vars(cfg) if isinstance(cfg, argparse.Namespace) else cfg
    if any(saved.get(name) != now[name] for name in now if name != "lr"):
        settings = getattr(trainer.optimizer, "fp32_optimizer", trainer.optimizer).optimizer_config
        settings |= ast.literal_eval(trainer.cfg.checkpoint.optimizer_overrides)
        for group in trainer.optimizer.param_groups:
            group.update({name: value for name, value in settings.items() if name != "lr"})


def _save(
    save: Callable, cfg: DictConfig, trainer: Trainer, epoch_itr: EpochBatchIterator, val_loss: float | None
) -> Any:
    """Save atomically, and only finite weights. fairseq overwrites checkpoint_last.pt in place, unchecked."""
    if not all_finite(trainer.get_model().state_dict()) or not math.isfinite(val_loss or 0):
        raise PgnError(
            f"training diverged at update {trainer.get_num_updates()}: a weight or the loss is not finite. "
            f"The checkpoints in {cfg.save_dir} are untouched; resume with a lower --lr."
        )

    def write(state: dict[str, Any], path: str, **_: Any) -> None:
        state["extra_state"][STATE_KEY] = trainer.stopping.state()
        # A legacy optimizer or schedule leaves a Namespace, which `weights_only` would refuse.
        state["cfg"] = {
            k: vars(v) if isinstance(v, argparse.Namespace) else v for k, v in state["cfg"].items()
        }
        write_checkpoint(state, path)

    def copy(source: str, path: str, **_: Any) -> bool:
        copy_atomically(source, path)
        return True

    try:
        with (
            mock.patch.object(checkpoint_utils, "torch_persistent_save", write),
            mock.patch.object(checkpoint_utils.PathManager, "copy", copy),
        ):
            return save(cfg, trainer, epoch_itr, val_loss)
    except OSError as error:
        raise PgnError(
            f"cannot save in {cfg.save_dir}: {error.strerror}. The checkpoints there are whole; "
            "make room and run the same command again."
        ) from None


def _lock(save_dir: Path) -> None:
    """Keep two runs from overwriting each other's checkpoints. Even a killed process releases the lock."""
    _held.close()
    try:
        _held.enter_context(FileLock(save_dir / "training.lock", timeout=0))
    except Timeout:
        raise PgnError(
            f"another training is writing to {save_dir}. Wait for it, or give this one its own --save-dir."
        ) from None
