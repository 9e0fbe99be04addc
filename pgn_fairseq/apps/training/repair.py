"""Clearing away what is damaged in a run, so that the steps find it missing and make it again."""

import zipfile
from collections.abc import Callable
from pathlib import Path

from pgn_fairseq.apps.training.run_folder import RunFolder
from pgn_fairseq.decoding.backends import exported
from pgn_fairseq.errors import PgnError
from pgn_fairseq.files import copy_atomically
from pgn_fairseq.manifest import is_intact


def clear_damage(run: RunFolder, log: Callable[[str], None]) -> None:
    best = run.best
    for path in dict.fromkeys((run.tuned, best, run.last)):
        if path.exists() and not _is_whole_checkpoint(path):
            aside = path.replace(path.with_suffix(".damaged"))
            log(f"{path} is damaged, and is set aside as {aside.name}.")
            if path == best and best != run.last and run.tuned.exists():
                copy_atomically(run.tuned, best)  # The tuned checkpoint has the same weights as the best one.
    if run.model.is_dir() and not is_whole_export(run.model):
        log(f"{run.model} is damaged, so it is exported again.")
        # `pgn export` will not replace a folder whose list of files it cannot read. A user's files stay.
        for name in exported.ALL_FILES:
            (run.model / name).unlink(missing_ok=True)
    if run.report.exists() and not run.report.read_bytes().rstrip().endswith(b"</html>"):
        run.report.unlink()


def restore_last(run: RunFolder, log: Callable[[str], None]) -> None:
    """fairseq resumes only from checkpoint_last.pt, and a disk can fill before it has written that one."""
    others = [path for path in run.checkpoints.glob("*.pt") if _is_whole_checkpoint(path)]
    if not others:
        raise PgnError(f"{run.last} is gone, so training cannot carry on. Name a new --out.")
    newest = max(others, key=lambda path: path.stat().st_mtime_ns)
    log(f"{run.last} is missing, so training carries on from {newest.name}.")
    copy_atomically(newest, run.last)


def is_whole_export(folder: Path) -> bool:
    return is_intact(folder, exported.EXPORTED)


def _is_whole_checkpoint(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (zipfile.BadZipFile, EOFError, NotImplementedError, ValueError):
        return False
