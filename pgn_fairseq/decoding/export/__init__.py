"""Writing a checkpoint as a folder for ONNX Runtime."""

import json
from dataclasses import asdict
from pathlib import Path

from pgn_fairseq.decoding.backends import exported
from pgn_fairseq.decoding.backends.checkpoint import Checkpoint
from pgn_fairseq.decoding.export.encoder_graph import TracedOperators, build_graphs
from pgn_fairseq.errors import PgnError
from pgn_fairseq.files import atomic_folder
from pgn_fairseq.manifest import write_manifest
from pgn_fairseq.model.pretrained.frozen import TOKENIZERS_REQUIREMENT

PRECISIONS = ("int8", "fp32")
# Every export needs these, to decode and to read and write text tables. Parquet and xlsx need their extras.
_PACKAGES = ("onnxruntime>=1.21", "numpy", "regex", "xopen>=2.1", "tqdm")


def export(checkpoint: str | Path, output: str | Path, precision: str = "int8") -> None:
    """The folder appears whole or not at all, and replaces nothing but an earlier export."""
    if precision not in PRECISIONS:
        raise PgnError(f"--precision is {precision}, but must be {' or '.join(PRECISIONS)}.")
    stored = Checkpoint.read(checkpoint)
    with atomic_folder(Path(output), exported.EXPORTED, [Path(checkpoint)]) as folder:
        graphs = build_graphs(stored.network(TracedOperators()).eval(), in_int8=precision == "int8")
        files = dict(zip((exported.ENCODER, exported.STEP), graphs, strict=True))
        files[exported.SPEC] = json.dumps(stored.spec.as_state()).encode()
        if stored.encoder:
            settings = asdict(stored.encoder)
            files[exported.PRETRAINED_GRAPH] = settings.pop("graph")
            files[exported.PRETRAINED_TOKENIZER] = settings.pop("tokenizer")
            files[exported.PRETRAINED] = json.dumps(settings).encode()
        files[exported.REQUIREMENTS] = _requirements(stored).encode()
        for name, content in files.items():
            (folder / name).write_bytes(content)
        write_manifest(folder, exported.EXPORTED, precision=precision)


def _requirements(stored: Checkpoint) -> str:
    """The oldest releases are those of pyproject.toml."""
    packages = list(_PACKAGES)
    if stored.spec.tokenizer["name"] == "sentencepiece":
        packages.append("sentencepiece")
    if stored.spec.layout:
        packages.append("sentencex>=1.0.32")
    if stored.spec.kept:
        packages.append("rapidfuzz")
    if stored.encoder:
        packages.append(TOKENIZERS_REQUIREMENT)
    return "".join(f"{package}\n" for package in packages)
