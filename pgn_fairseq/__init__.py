"""The pointer-generator network with coverage, as a fairseq plugin."""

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


# `--user-dir` imports this package after fairseq. Any other import must not pull fairseq in.
if "fairseq" in sys.modules:
    from pgn_fairseq import plugin  # noqa: F401
