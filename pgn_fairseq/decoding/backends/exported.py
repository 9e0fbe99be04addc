"""An exported folder: its files, and opening it. Nothing in it is code. docs/formats.md describes it."""

import json
from pathlib import Path

from pgn_fairseq.decoding.backends import Backend
from pgn_fairseq.decoding.backends.onnx_backend import OnnxBackend
from pgn_fairseq.decoding.backends.onnx_backend_v1 import OnnxBackendV1
from pgn_fairseq.errors import PgnError, first_line
from pgn_fairseq.manifest import FolderFormat, Manifest
from pgn_fairseq.model.pretrained.frozen import FrozenEncoder
from pgn_fairseq.settings.model_spec import ModelSpec

EXPORTED = FolderFormat(
    name="pgn_fairseq exported model",
    version=3,
    manifest="export.json",
    command="pgn export",
    flag="--output",
    remedy="Export the checkpoint again, or restore it from a copy.",
)
SPEC, ENCODER, STEP = "model.json", "encoder.onnx", "step.onnx"
PRETRAINED, PRETRAINED_GRAPH, PRETRAINED_TOKENIZER = "pretrained.json", "pretrained.onnx", "tokenizer.json"
REQUIREMENTS = "requirements.txt"
ALL_FILES = (
    EXPORTED.manifest,
    SPEC,
    ENCODER,
    STEP,
    PRETRAINED,
    PRETRAINED_GRAPH,
    PRETRAINED_TOKENIZER,
    REQUIREMENTS,
)


def open_exported(folder: Path, device: str) -> tuple[ModelSpec, Backend]:
    if not any((folder / name).exists() for name in (EXPORTED.manifest, ENCODER, STEP)):
        raise PgnError(
            f"{folder} is a folder, but not an exported model. Name one that `pgn export` wrote, "
            f"or a checkpoint, such as {folder / 'checkpoint_best.pt'}."
        )
    manifest = Manifest.read(folder, EXPORTED)
    if device != "cpu":
        raise PgnError(f"an exported model runs on the CPU. For the device {device}, give the checkpoint.")

    def read(name: str) -> bytes:
        return manifest.verified(name).read_bytes()

    try:
        spec = ModelSpec.from_state(json.loads(read(SPEC)), folder / SPEC)
        pretrained = None
        if spec.network.pretrained_encoder:
            settings = json.loads(read(PRETRAINED))
            pretrained = FrozenEncoder(read(PRETRAINED_GRAPH), read(PRETRAINED_TOKENIZER), **settings)
        _use_each_package(spec, pretrained)
        if manifest.version == 1:
            return spec, OnnxBackendV1(read(ENCODER), read(STEP), pretrained)
        backend = OnnxBackend(read(ENCODER), read(STEP), pretrained)
        backend.step_session(spec.search.words_scored(len(spec.vocabulary)))  # A damaged graph fails here.
        return spec, backend
    except ModuleNotFoundError as error:
        raise PgnError(f"{folder} needs {error.name}. Run: pip install -r {folder / REQUIREMENTS}") from None
    except (PgnError, OSError):
        raise
    except Exception as error:  # ONNX Runtime's exceptions have no base of their own.
        raise EXPORTED.damaged(folder, first_line(error)) from None


def _use_each_package(spec: ModelSpec, pretrained: FrozenEncoder | None) -> None:
    """A missing package should show when the model is loaded, and not at the first text that needs it."""
    if spec.layout:
        spec.layout.sentences("a")
    if spec.kept:
        spec.kept.lost("a", "a")
    if pretrained:
        pretrained.states(["a"])
