"""The pointer-generator network with coverage, as a fairseq plugin."""

import importlib
import os
import sys
from typing import TYPE_CHECKING, Any

from pgn_fairseq.errors import PgnError

if TYPE_CHECKING:
    from pathlib import Path

    from pgn_fairseq.apps.training.api import Pairs
    from pgn_fairseq.decoding.model import Model

__version__ = "0.3.0"
__all__ = ["PgnError", "load", "train"]

# Unless these are set when they are imported, ONNX Runtime writes a device id and reports to Microsoft, and
# Hugging Face's client reports on its surroundings. This file runs before any module of ours, or any library
# that one of them uses, can import either. Child processes inherit the variables.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"


def load(path: "str | Path", device: str = "cpu") -> "Model":
    """Open a checkpoint or an exported folder. This needs no fairseq, and runs no code from the files.

    `device` is one of torch's, or "auto" for a GPU where there is one and the model is a checkpoint.
    """
    from pgn_fairseq.decoding.model import Model

    return Model.load(path, device)


def train(pairs: "Pairs", out: "str | Path", **settings: Any) -> "Model":
    """`pgn train`, on a path, a list of (source, target) or a DataFrame. Returns the exported model.

    The settings are valid, test, unlabelled, pretrained_encoder, fairseq_flags, tell, and `pgn prepare`'s.
    """
    from pgn_fairseq.apps.training.api import train

    return train(pairs, out, **settings)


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
