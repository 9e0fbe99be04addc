"""--save-dir while a run lasts: it is locked, and tidied at the end. A fairseq task has no hook for that."""

import shutil
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from fairseq.distributed import utils as distributed_utils
from filelock import FileLock, Timeout
from omegaconf import DictConfig

from pgn_fairseq.errors import PgnError
from pgn_fairseq.model.pretrained import store
from pgn_fairseq.settings.network import TASK

_held = ExitStack()


def install() -> None:
    call = distributed_utils.call_main

    def call_main(cfg: DictConfig, main: Callable[..., Any], **kwargs: Any) -> Any:
        with _held:  # This releases the lock, since a program may keep running after it has trained.
            result = call(cfg, main, **kwargs)  # An interrupted run raises here, and keeps its states.
            if getattr(cfg.task, "_name", None) == TASK and not cfg.common_eval.path:
                shutil.rmtree(Path(cfg.checkpoint.save_dir, store.FOLDER), ignore_errors=True)
        return result

    distributed_utils.call_main = call_main


def hold(save_dir: Path) -> None:
    """Keep two runs from overwriting each other's checkpoints. Even a killed process releases the lock."""
    _held.close()
    try:
        _held.enter_context(FileLock(save_dir / "training.lock", timeout=0))
    except Timeout:
        raise PgnError(
            f"another training is writing to {save_dir}. Wait for it, or give this one its own --save-dir."
        ) from None
