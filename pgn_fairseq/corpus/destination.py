"""A prepared folder appears whole or not at all, and replaces nothing but an earlier one."""

import glob
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pgn_fairseq.corpus.manifest import MANIFEST, Manifest
from pgn_fairseq.errors import PgnError

# File managers and notebooks leave these in any folder that was looked at.
_LITTER = {".DS_Store", "Thumbs.db", ".directory"}


@contextmanager
def whole_folder(path: Path, inputs: Iterable[Path]) -> Iterator[Path]:
    """Yield an empty scratch folder; it becomes `path` only if the block succeeds."""
    final = path.resolve()
    _check_replaceable(path)
    for file in inputs if final.exists() else ():
        if final in file.resolve().parents:
            raise PgnError(
                f"--out {path} holds the input {file}, which would be lost. Choose another folder."
            )
    final.parent.mkdir(parents=True, exist_ok=True)
    _remove_leftovers(final)
    scratch = final.with_name(f".{final.name}.{os.getpid()}.partial")
    new, old = scratch / "new", scratch / "old"
    try:
        new.mkdir(parents=True)
        yield new
        for file in new.iterdir():
            with file.open("rb+") as written:
                os.fsync(written.fileno())
        _check_replaceable(path)  # Something may have been saved there in the meantime.
        if final.exists():
            shutil.copymode(final, new)
            final.rename(old)
        new.rename(final)
    except OSError as error:
        if error.errno is not None and str(error.filename or scratch).startswith(str(scratch)):
            error.filename = str(path)
        raise
    finally:
        _discard(scratch, final)


def _discard(scratch: Path, final: Path) -> None:
    if (scratch / "old").exists() and not final.exists():  # Stopped between the two renamings.
        (scratch / "old").rename(final)
    shutil.rmtree(scratch, ignore_errors=True)


def _remove_leftovers(final: Path) -> None:
    """The scratch folders of runs that were killed, which are as large as the corpus."""
    for scratch in final.parent.glob(f".{glob.escape(final.name)}.*.partial"):
        process = scratch.name.removeprefix(f".{final.name}.").removesuffix(".partial")
        if process.isdecimal() and (int(process) == os.getpid() or not _is_running(int(process))):
            _discard(scratch, final)


def _is_running(process: int) -> bool:
    if sys.platform == "win32":  # There, `os.kill` cannot ask without ending the process.
        return True
    try:
        os.kill(process, 0)
    except (ProcessLookupError, OverflowError):
        return False
    except PermissionError:  # Another user's.
        pass
    return True


def _check_replaceable(path: Path) -> None:
    if not path.exists():
        return
    if not path.is_dir():
        raise PgnError(f"--out {path} is a file. Name a new folder.")
    if path.resolve() == Path.cwd() or os.path.ismount(path.resolve()):
        raise PgnError(
            f"--out {path} is in use and cannot be replaced. Name a folder in it, such as {path / 'data'}."
        )
    ours = set()
    if (path / MANIFEST).exists():
        try:
            ours = {MANIFEST, *Manifest.read(path).files}
        except PgnError:
            raise PgnError(
                f"--out {path} has a {MANIFEST} that is damaged or newer, so it is not replaced. "
                "Remove the folder, or name another."
            ) from None
    if others := sorted({entry.name for entry in path.iterdir()} - ours - _LITTER):
        raise PgnError(
            f"--out {path} holds files that `pgn prepare` did not write ({', '.join(others[:5])}), "
            "so it is not replaced. Name a new folder."
        )
