"""A file or standard input, compressed or not, as bytes or as text."""

import io
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import IO

from pgn_fairseq.errors import PgnError
from pgn_fairseq.limits import MAX_RECORD_CHARACTERS

STDIN = "-"
COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst")


def format_suffix(name: str) -> str:
    """Return the suffix that names the format, ignoring compression: `a.CSV.gz` gives `.csv`."""
    path = Path(name.lower())
    return Path(path.stem).suffix if path.suffix in COMPRESSIONS else path.suffix


@dataclass(frozen=True)
class Input:
    path: str
    encoding: str = "utf-8"
    copy: IO[bytes] | None = None  # A temporary file that holds what a pipe gave.

    def __str__(self) -> str:
        return "standard input" if self.path == STDIN else self.path

    @property
    def suffix(self) -> str:
        return format_suffix(self._member or self.path)

    @property
    def is_folder(self) -> bool:
        return self.path != STDIN and Path(self.path).is_dir()

    @property
    def is_pipe(self) -> bool:
        return not (self.copy or self.is_folder) and (self.path == STDIN or not Path(self.path).is_file())

    @cached_property
    def _member(self) -> str | None:
        """The name of a zip archive's only file, not counting the hidden files that macOS adds."""
        if not self.path.lower().endswith(".zip") or not zipfile.is_zipfile(self.path):
            return None
        try:
            with zipfile.ZipFile(self.path) as archive:
                names = [name for name in archive.namelist() if name.rpartition("/")[2][:1] not in ("", ".")]
        except zipfile.BadZipFile:
            return None
        return names[0] if len(names) == 1 else None

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        from xopen import xopen

        path = self.copy.name if self.copy else self.path
        with nullcontext(sys.stdin.buffer) if path == STDIN else open(path, "rb") as stored:
            file: IO[bytes] | None = None
            try:
                member = zipfile.Path(stored, self._member).open("rb") if self._member else stored
                file = xopen(member, "rb", threads=0)
                yield file
            except Exception as error:  # Each compression has its own errors, with no common base.
                if file is stored or isinstance(error, PgnError) or getattr(error, "errno", None):
                    raise
                raise PgnError(
                    f"{self} is cut short or damaged ({error}). Copy or compress it again."
                ) from None

    def rereadable(self) -> "Input":
        """Return an input that can be read again, as finding a layout needs. A pipe is copied to disk."""
        if not self.is_pipe:
            return self
        copy = tempfile.NamedTemporaryFile()  # noqa: SIM115 (It lasts as long as the input.)
        with self.open() as file:
            shutil.copyfileobj(file, copy)
        copy.flush()
        return replace(self, copy=copy)

    def start(self, size: int) -> str:
        """Return the first `size` characters."""
        text = io.StringIO(newline="")
        for piece in self.pieces(size):
            text.write(piece)
            if text.tell() >= size:
                break
        return text.getvalue()[:size]

    def pieces(self, size: int, newline: str = "\n") -> Iterator[str]:
        """Yield lines with their ends, without a byte-order mark. A line over `size` comes in pieces."""
        with self.open() as file:
            try:
                text = io.TextIOWrapper(file, self.encoding, newline=newline)
            except LookupError:
                raise PgnError(
                    f'--encoding "{self.encoding}" is unknown. Try utf-8, utf-16 or cp1252.'
                ) from None
            line = 1
            try:
                piece = text.readline(size + 1).removeprefix("\ufeff")
                while piece:
                    if piece.endswith(("\n", newline or "\r")):
                        line += 1
                    yield piece
                    piece = text.readline(size)
            except UnicodeError as error:
                raise self._undecodable(error, line) from None
            finally:
                if not text.closed:
                    text.detach()  # Otherwise the wrapper would close standard input.

    def lines(self, newline: str = "\n") -> Iterator[str]:
        """Whole lines, with their ends."""
        for number, line in enumerate(self.pieces(MAX_RECORD_CHARACTERS + 2, newline), 1):
            if len(line) > MAX_RECORD_CHARACTERS and len(without_end(line)) > MAX_RECORD_CHARACTERS:
                raise too_long(f"{self}, line {number}")
            yield line

    def _undecodable(self, error: UnicodeError, line: int) -> PgnError:
        fault = "this"
        if isinstance(error, UnicodeDecodeError):
            # Text is decoded in blocks, so the fault may lie some lines ahead of the one being read.
            line += error.object[: error.start].decode(self.encoding, "replace").count("\n")
            fault = f"the byte 0x{error.object[error.start]:02x}"
        return PgnError(
            f"{self}, line {line}: {fault} is not {self.encoding} text. Save the file as UTF-8, or name its "
            "encoding with --encoding (Windows programs often write cp1252 or utf-16)."
        )


def too_long(place: str, remedy: str = "Split or remove it.") -> PgnError:
    return PgnError(f"{place} is longer than the limit of {MAX_RECORD_CHARACTERS:,} characters. {remedy}")


def without_end(line: str) -> str:
    return line[:-1].removesuffix("\r") if line.endswith("\n") else line


def read_lines(path: str | Path, encoding: str = "utf-8") -> Iterator[str]:
    """Yield lines without their ends. Only LF and CRLF end a line, so parallel files stay aligned."""
    return map(without_end, Input(str(path), encoding).lines())
