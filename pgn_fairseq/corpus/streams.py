"""A file or standard input, gzipped or not, as bytes or as text."""

import gzip
import io
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from pgn_fairseq.corpus.records import too_long
from pgn_fairseq.errors import PgnError
from pgn_fairseq.spec.limits import MAX_RECORD_CHARACTERS

STDIN = "-"


@dataclass(frozen=True)
class Input:
    path: str
    encoding: str = "utf-8"
    copy_of: str | None = None  # What the user called it, if `path` is a temporary copy.

    def __str__(self) -> str:
        name = self.copy_of or self.path
        return "standard input" if name == STDIN else name

    @property
    def suffix(self) -> str:
        return Path((self.copy_of or self.path).lower().removesuffix(".gz")).suffix

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with ExitStack() as stack:
            file: Any = sys.stdin.buffer if self.path == STDIN else stack.enter_context(open(self.path, "rb"))
            if not hasattr(file, "peek"):  # Standard input may have been replaced by a BytesIO.
                file = io.BufferedReader(file)
            if file.peek(2).startswith(b"\x1f\x8b"):
                file = stack.enter_context(gzip.GzipFile(fileobj=file))
            try:
                yield file
            except (EOFError, gzip.BadGzipFile, zlib.error) as error:
                raise PgnError(
                    f"{self} is cut short or damaged ({error}). Copy or compress it again."
                ) from None

    @contextmanager
    def rereadable(self) -> Iterator["Input"]:
        """This input or, for a pipe, a copy of it: finding a table's layout takes more than one reading."""
        if self.path != STDIN and Path(self.path).is_file():
            yield self
            return
        with self.open() as file, tempfile.NamedTemporaryFile() as copy:
            shutil.copyfileobj(file, copy)
            copy.flush()
            yield Input(copy.name, self.encoding, copy_of=self.path)

    def pieces(self, size: int, newline: str = "\n") -> Iterator[str]:
        """The lines, with their ends and without a byte-order mark. Those over `size` come in pieces."""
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
                    line += piece.endswith(("\n", newline or "\r"))
                    yield piece
                    piece = text.readline(size)
            except UnicodeError as error:
                raise self._undecodable(error, line) from None
            finally:
                if not text.closed:
                    text.detach()  # Or it would close standard input.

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


def without_end(line: str) -> str:
    return line[:-1].removesuffix("\r") if line.endswith("\n") else line


def read_lines(path: str | Path, encoding: str = "utf-8") -> Iterator[str]:
    """Lines without their ends. Only LF and CRLF end a line, so that odd characters shift nothing."""
    return map(without_end, Input(str(path), encoding).lines())
