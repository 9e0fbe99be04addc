"""Reading, writing and averaging checkpoints without fairseq. docs/formats.md describes the format."""

import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from pgn_fairseq.errors import PgnError
from pgn_fairseq.files import Kind, atomic_file, check_output
from pgn_fairseq.model.additions import PointerGenerator
from pgn_fairseq.model.operators import Operators
from pgn_fairseq.model.pretrained.frozen import FrozenEncoder
from pgn_fairseq.settings.migrations import State
from pgn_fairseq.settings.model_spec import ModelSpec, damaged


@dataclass(frozen=True)
class Checkpoint:
    path: str | Path
    state: State  # All of the file. Tensors are mapped, and read only when used.
    spec: ModelSpec

    @classmethod
    def read(cls, path: str | Path, is_verified: bool = False) -> "Checkpoint":
        """Verifying the checksums reads the whole file, so a command that has done so says `is_verified`."""
        if Path(path).is_dir():
            raise PgnError(
                f"{path} is a folder. Name a checkpoint, such as {Path(path) / 'checkpoint_best.pt'}."
            )
        Path(path).open("rb").close()  # A missing or forbidden file gets the system's own message.
        try:
            with zipfile.ZipFile(path) as archive:
                # torch writes checksums, but never reads them.
                changed = not is_verified and archive.testzip()
            state = None if changed else torch.load(path, map_location="cpu", weights_only=True, mmap=True)
        except Exception as error:  # torch has no one exception for bytes that it cannot read.
            raise PgnError(
                f"{path} is cut short, or is not a pgn_fairseq checkpoint. Restore it from a copy, or take "
                "another of the run. To decode another architecture with fairseq, give its --task."
            ) from error
        if changed:
            raise damaged(path, "its content does not match its checksum")
        if not isinstance(state, dict) or not isinstance(state.get("task_state"), dict):
            state = {"task_state": {}}
        try:
            spec = stored_spec(state["task_state"], state.get("cfg", {}).get("model", {}), path)
            if not all(isinstance(weight, Tensor) for weight in state["model"].values()):
                raise TypeError("a weight is not a tensor")
        except (AttributeError, KeyError, TypeError) as error:
            raise damaged(path, str(error)) from None
        return cls(path, state, spec)

    @property
    def languages(self) -> tuple[str | None, str | None]:
        """The source and target language of its training."""
        task = self.state.get("cfg", {}).get("task") or {}
        return task.get("source_lang"), task.get("target_lang")

    @cached_property
    def encoder(self) -> FrozenEncoder | None:
        try:
            return stored_encoder(self.state["task_state"]) if self.spec.network.pretrained_encoder else None
        except (AttributeError, KeyError, TypeError):
            raise damaged(self.path, "its pretrained encoder is missing") from None

    def reads_like(self, other: "Checkpoint") -> bool:
        """Whether one encoder's states serve both networks. A trained encoder differs in each checkpoint."""
        has_own_encoder = self.spec.network.finetune_encoder and self.encoder != other.encoder
        return self.spec.reads_like(other.spec) and not has_own_encoder

    def decoding_weights(self) -> dict[str, Tensor]:
        """The running average of the weights, if training kept one."""
        weights = self.state["model"]
        prefix = "average." if "average.v" in weights else "network."
        return {
            name.removeprefix(prefix): weight for name, weight in weights.items() if name.startswith(prefix)
        }

    def network(self, operators: Operators) -> PointerGenerator:
        with torch.random.fork_rng(devices=[]):  # The weights that are drawn here are overwritten.
            width = self.encoder.width if self.encoder else 0
            network = PointerGenerator(self.spec.network, len(self.spec.vocabulary), operators, width)
        try:
            network.load_state_dict(self.decoding_weights())
        except RuntimeError:
            raise damaged(self.path, "its weights do not fit its settings") from None
        if not all_finite(network.state_dict()):
            raise damaged(self.path, "it has weights that are not finite")
        return network


def task_state(spec: ModelSpec, encoder: FrozenEncoder | None) -> State:
    """What fairseq stores for the task. Bytes go as tensors, which torch maps and does not unpickle."""
    stored = encoder and {
        name: torch.from_numpy(np.frombuffer(value, np.uint8).copy()) if isinstance(value, bytes) else value
        for name, value in asdict(encoder).items()
    }
    return {**spec.as_state(), "encoder": stored}


def stored_spec(task_state: State, model_flags: Mapping[str, object], name: str | Path) -> ModelSpec:
    """Version 1 keeps the network's settings among fairseq's flags only."""
    return ModelSpec.from_state({"network": dict(model_flags), **task_state}, name)


def stored_encoder(task_state: State) -> FrozenEncoder:
    values = (task_state["encoder"][declared.name] for declared in fields(FrozenEncoder))
    return FrozenEncoder(*(v.numpy().tobytes() if isinstance(v, Tensor) else v for v in values))  # type: ignore[arg-type]


def all_finite(weights: Mapping[str, Tensor]) -> bool:
    return all(bool(weight.sum(dtype=torch.float32).isfinite()) for weight in weights.values())


def write_checkpoint(state: State, path: str | Path) -> None:
    with atomic_file(path) as scratch, scratch.open("wb") as file:
        try:
            torch.save(state, file)
        except RuntimeError as error:
            # torch buries a failed write under its own complaint about the unfinished archive.
            raise error.__context__ if isinstance(error.__context__, OSError) else error from None


def average_checkpoints(paths: Sequence[str | Path], output: str | Path) -> None:
    """The result decodes and can be fine-tuned. It has no optimizer state."""
    check_output(output, Kind.CHECKPOINT)
    checkpoints = [Checkpoint.read(path) for path in paths]
    last = checkpoints[-1]
    for checkpoint in checkpoints:
        if Path(output).exists() and Path(output).samefile(checkpoint.path):
            raise PgnError(f"{output} is one of the inputs. Choose another --output.")
        if not checkpoint.reads_like(last) or _shapes(checkpoint) != _shapes(last):
            raise PgnError(
                f"{checkpoint.path} and {last.path} differ in vocabulary, tokenizer, encoder or size. "
                "Average checkpoints of one run, without --finetune-encoder."
            )
        if not all_finite(checkpoint.state["model"]):
            raise PgnError(f"{checkpoint.path} has weights that are not finite. Leave it out.")
    weights = {
        name: torch.stack([c.state["model"][name] for c in checkpoints]).double().mean(0).to(weight.dtype)
        for name, weight in last.state["model"].items()
    }
    state = {name: value for name, value in last.state.items() if name != "last_optimizer_state"}
    write_checkpoint({**state, "model": weights}, output)


def _shapes(checkpoint: Checkpoint) -> dict[str, tuple[int, ...]]:
    return {name: tuple(weight.shape) for name, weight in checkpoint.state["model"].items()}
