"""A prepared or exported folder appears whole or not at all, and replaces nothing but an earlier one."""

import glob
import os
import shutil
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from pgn_fairseq.corpus.manifest import MANIFEST, Manifest
from pgn_fairseq.errors import PgnError

# File managers and notebooks leave these in any folder that was looked at.
_LITTER = {".DS_Store", "Thumbs.db", ".directory"}


class Owner(NamedTuple):
    """The command that writes a kind of folder."""

    command: str
    flag: str
    manifest: str
    listed: Callable[[Path], Collection[str]]  # The other files, according to the folder's manifest.


_PREPARE = Owner("pgn prepare", "--out", MANIFEST, lambda path: Manifest.read(path).files)


@contextmanager
def whole_folder(path: Path, inputs: Iterable[Path], owner: Owner = _PREPARE) -> Iterator[Path]:
    """Yield an empty scratch folder; it becomes `path` only if the block succeeds."""
    final = path.resolve()
    _check_replaceable(path, owner)
    for file in inputs if final.exists() else ():
        if final in file.resolve().parents:
            raise PgnError(
                f"{owner.flag} {path} holds the input {file}, which would be lost. Choose another folder."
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
        _check_replaceable(path, owner)  # Something may have been saved there in the meantime.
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


def _check_replaceable(path: Path, owner: Owner) -> None:
    if not path.exists():
        return
    if not path.is_dir():
        raise PgnError(f"{owner.flag} {path} is a file. Name a new folder.")
    if path.resolve() == Path.cwd() or os.path.ismount(path.resolve()):
        raise PgnError(f"{owner.flag} {path} is in use and cannot be replaced. Name a new folder in it.")
    ours = set()
    if (path / owner.manifest).exists():
        try:
            ours = {owner.manifest, *owner.listed(path)}
        except PgnError:
            raise PgnError(
                f"{owner.flag} {path} has a {owner.manifest} that is damaged or newer, so it is not "
                "replaced. Remove the folder, or name another."
            ) from None
    if others := sorted({entry.name for entry in path.iterdir()} - ours - _LITTER):
        raise PgnError(
            f"{owner.flag} {path} holds files that `{owner.command}` did not write "
            f"({', '.join(others[:5])}), so it is not replaced. Name a new folder."
        )
