"""Writing without loss: a file or folder appears whole or not at all, and replaces only one of its kind.

It is written in a hidden scratch place beside its path, which no ending leaves behind, and then renamed.
"""

import codecs
import os
import re
import shutil
import signal
import sys
import tempfile
import threading
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum
from pathlib import Path
from types import FrameType
from typing import Any

from pgn_fairseq.errors import PgnError
from pgn_fairseq.manifest import FolderFormat, Manifest

_MOST_LINKS = 40
# File managers leave these in any folder that was looked at.
_LITTER = {".DS_Store", "Thumbs.db", ".directory"}


@contextmanager
def atomic_file(path: str | Path) -> Iterator[Path]:
    """Yield a scratch path to write to. It replaces `path` only if the block succeeds.

    `/dev/stdout` and its like are never replaced: the text goes where the stream stands.
    """
    target, number = Path(path), stream_number(Path(path))
    if number is not None and (target.is_file() or target.is_socket()):
        with tempfile.TemporaryFile() as spool:  # Opening `target` anew would empty the file behind it.
            yield Path(f"/dev/fd/{spool.fileno()}")
            sys.stdout.flush()
            spool.seek(0)
            with open(number, "wb", closefd=False) as stream:
                shutil.copyfileobj(spool, stream)
    elif target.exists() and not target.is_file():
        yield target  # A device or a pipe cannot be replaced, only written to.
    else:
        with scratch_beside(target) as scratch:
            yield scratch
            _flush_to_disk(scratch)
            if target.exists():
                shutil.copymode(target, scratch)
            scratch.replace(target.resolve())


def copy_atomically(source: str | Path, path: str | Path) -> None:
    with atomic_file(path) as scratch:
        shutil.copyfile(source, scratch)


@contextmanager
def atomic_folder(path: Path, format: FolderFormat, inputs: Iterable[Path]) -> Iterator[Path]:
    """Yield an empty folder, which becomes `path` if the block succeeds.

    It replaces only an earlier folder of the same format, and none that holds one of the `inputs`.
    """
    final = path.resolve()
    _check_replaceable(path, format)
    for file in inputs:
        if final.exists() and final in file.resolve().parents:
            raise PgnError(
                f"{format.flag} {path} holds the input {file}, which would be lost. Choose another folder."
            )
    final.parent.mkdir(parents=True, exist_ok=True)
    with scratch_beside(path) as scratch:
        new = scratch / "new"
        new.mkdir(parents=True)
        yield new
        for file in new.iterdir():
            _flush_to_disk(file)
        _check_replaceable(path, format)  # Something may have been saved there in the meantime.
        if final.exists():
            shutil.copymode(final, new)
            final.rename(scratch / REPLACED)
        new.rename(final)


def stream_number(path: Path) -> int | None:
    """The number of the open stream that a path such as /dev/stdout names, through any links."""
    for _ in range(_MOST_LINKS):
        if path.name.isdecimal() and os.path.realpath(path.parent) == os.path.realpath("/dev/fd"):
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def _flush_to_disk(path: Path) -> None:
    with path.open("rb+") as written:
        os.fsync(written.fileno())


def _check_replaceable(path: Path, format: FolderFormat) -> None:
    if not path.exists():
        return
    if not path.is_dir():
        raise PgnError(f"{format.flag} {path} is a file. Name a new folder.")
    if path.resolve() == Path.cwd() or os.path.ismount(path.resolve()):
        raise PgnError(f"{format.flag} {path} is in use and cannot be replaced. Name a new folder in it.")
    ours = set()
    if (path / format.manifest).exists():
        try:
            ours = {format.manifest, *Manifest.read(path, format).files}
        except PgnError:
            raise PgnError(
                f"{format.flag} {path} has a {format.manifest} that is damaged or newer, so it is not "
                "replaced. Remove the folder, or name another."
            ) from None
    if others := sorted({entry.name for entry in path.iterdir()} - ours - _LITTER):
        raise PgnError(
            f"{format.flag} {path} holds files that `{format.command}` did not write "
            f"({', '.join(others[:5])}), so it is not replaced. Name a new folder."
        )


REPLACED = "old"  # In a scratch folder, the earlier folder waits under this name while it is replaced.

_STOP_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """Yield an unused path beside `path`. What the block leaves there is removed, however the block ends."""
    final = path.resolve()
    scratch = final.with_name(f".{final.name}.{os.getpid()}.partial")
    _remove_leftovers(final)
    handlers = _clean_up_on_signals(scratch, final)
    try:
        yield scratch
    except OSError as error:
        if error.errno is not None and str(error.filename or scratch).startswith(str(scratch)):
            error.filename = str(path)  # The user has never heard of the scratch path.
        raise
    finally:
        for number, handler in handlers.items():
            previous = handler.previous
            if signal.getsignal(number) is handler:  # The block may have set one of its own.
                signal.signal(number, previous)
        _discard(scratch, final)


def _discard(scratch: Path, final: Path) -> None:
    if not scratch.is_dir():
        with suppress(OSError):
            scratch.unlink()
        return
    if (scratch / REPLACED).exists() and not final.exists():  # The run stopped in the middle of the swap.
        (scratch / REPLACED).rename(final)
    shutil.rmtree(scratch, ignore_errors=True)


def _remove_leftovers(final: Path) -> None:
    """Remove what runs have left that were killed while they wrote `final`."""
    pattern = re.compile(rf"\.{re.escape(final.name)}\.([0-9]{{1,9}})\.partial")
    with suppress(OSError):  # The write itself will name what is wrong with the folder.
        for name in os.listdir(final.parent):
            if (match := pattern.fullmatch(name)) and not _is_another_live_process(int(match[1])):
                _discard(final.with_name(name), final)


def _is_another_live_process(process: int) -> bool:
    try:
        os.getsid(process)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return process != os.getpid()  # In a container, each run may get the same number.


class _SignalHandler:
    """Removes a scratch path, and then lets the signal end the process as it would have."""

    def __init__(self, scratch: Path, final: Path, previous: Any) -> None:
        self._scratch, self._final, self.previous = scratch, final, previous
        self._process = os.getpid()

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if os.getpid() == self._process:  # A forked child inherits the handler, but does not own the path.
            _discard(self._scratch, self._final)
        if isinstance(self.previous, _SignalHandler):
            self.previous(number, frame)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
        os._exit(128 + number)  # The first process of a container outlives that signal.


def _clean_up_on_signals(scratch: Path, final: Path) -> dict[signal.Signals, _SignalHandler]:
    """A signal that ends the process skips `finally`. Handlers that the user's program has set stay."""
    handlers = {}
    if threading.current_thread() is threading.main_thread():
        for number in _STOP_SIGNALS:
            previous = signal.getsignal(number)
            if previous == signal.SIG_DFL or isinstance(previous, _SignalHandler):
                handlers[number] = _SignalHandler(scratch, final, previous)
                signal.signal(number, handlers[number])
    return handlers


class Kind(Enum):
    """What a file holds. Each value is the wording for a message."""

    CHECKPOINT = "a checkpoint"
    WORKBOOK = "a workbook"
    PARQUET = "a Parquet table"
    PAGE = "a web page"
    TEXT = "text"
    OTHER = "data of another kind"


def check_output(path: str | Path, kind: Kind) -> None:
    """Call this before the work, so that a mistyped --output costs neither a file nor time."""
    output = Path(path)
    if output.is_dir():
        raise PgnError(f"--output {path} is a folder. Name a file.")
    if not output.is_file() or stream_number(output) is not None:
        return
    found = _kind_of(output)
    if found is not None and found != kind:
        raise PgnError(
            f"--output {path} holds {found.value}, so it is not replaced by {kind.value}. "
            "Choose another name, or remove that file."
        )


def _kind_of(path: Path) -> Kind | None:
    """The content decides, since a checkpoint or a text may have any name. An empty file has no kind."""
    from xopen import xopen

    with path.open("rb") as stored:
        try:
            with xopen(stored, "rb", threads=0) as unpacked:
                start = unpacked.read(4096)
            if start.startswith(b"PK\3\4"):
                return _kind_of_archive(path)
            if start.startswith(b"PAR1\x15"):
                return Kind.PARQUET
            text = codecs.getincrementaldecoder("utf-8-sig")().decode(start)  # It may end inside a character.
        except Exception:  # Each compression has its own errors, with no common base.
            return Kind.OTHER
    if not start:
        return None
    if "\0" in text:
        return Kind.OTHER
    return Kind.PAGE if text.lstrip().lower().startswith(("<!doctype html", "<html")) else Kind.TEXT


def _kind_of_archive(path: Path) -> Kind:
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if name.startswith("xl/"):
                return Kind.WORKBOOK
            # Any program may save with torch, but only fairseq's checkpoints have this key.
            if name.endswith("/data.pkl") and b"task_state" in archive.read(name):
                return Kind.CHECKPOINT
    return Kind.OTHER
