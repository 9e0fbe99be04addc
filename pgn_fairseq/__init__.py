"""The pointer-generator network with coverage, as a fairseq plugin."""

import importlib
import os
import sys
from typing import TYPE_CHECKING

from pgn_fairseq.errors import PgnError

if TYPE_CHECKING:
    from pathlib import Path

    from pgn_fairseq.pipeline.model import Model

__version__ = "0.1.0"
__all__ = ["PgnError", "load"]


def load(path: "str | Path", device: str = "cpu") -> "Model":
    """Open a checkpoint for `generate` and `trace`. This needs no fairseq and runs no code from the file."""
    from pgn_fairseq.pipeline.model import (
        Model,  # Imports torch, which `pgn prepare` and `pgn score` do without.
    )

    return Model.load(path, device)


def _user_dirs() -> set[str]:
    """The paths by which fairseq has been given this package as `--user-dir`."""
    importer = getattr(sys.modules.get("fairseq.utils"), "import_user_module", None)
    return {path for path in getattr(importer, "memo", ()) if os.path.basename(path) == __name__}


class _PackagePath(list[str]):
    """Of a `--user-dir` that is imported already, fairseq asks only whether it is in `__path__`."""

    def __contains__(self, folder: object) -> bool:
        if folder not in _user_dirs():
            return super().__contains__(folder)
        importlib.import_module("pgn_fairseq.plugin")
        return True


__path__ = _PackagePath(__path__)
if _user_dirs():  # A plain import neither imports fairseq nor changes it.
    importlib.import_module("pgn_fairseq.plugin")
