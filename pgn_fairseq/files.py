"""Files that appear whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def whole_file(path: str | Path) -> Iterator[Path]:
    """Yield a scratch path to write to; it replaces `path` only if the block succeeds."""
    if Path(path).exists() and not Path(path).is_file():
        yield Path(path)  # A device or a pipe cannot be replaced, only written to.
        return
    final = Path(path).resolve()
    scratch = final.with_name(f".{final.name}.{os.getpid()}.partial")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if final.exists():
            shutil.copymode(final, scratch)
        scratch.replace(final)
    except OSError as error:
        if error.errno is not None and error.filename in (None, str(scratch)):
            error.filename = str(path)
        raise
    finally:
        scratch.unlink(missing_ok=True)
