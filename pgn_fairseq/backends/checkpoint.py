"""Reading and writing checkpoints without fairseq. docs/formats.md describes the format."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from pgn_fairseq.errors import PgnError
from pgn_fairseq.files import whole_file
from pgn_fairseq.network.model import PointerGenerator
from pgn_fairseq.spec.network import NetworkConfig, network_config
from pgn_fairseq.spec.search import SearchSettings
from pgn_fairseq.text.symbols import SPECIAL_WORDS
from pgn_fairseq.text.tokenizers import tokenizer_from_settings

FORMAT_VERSION = 1
_RESTORE = "Use another checkpoint of the run, or restore this one from a copy."


@dataclass(frozen=True)
class TextSettings:
    """What a checkpoint needs, besides its network, to turn text into text. It is fairseq's `task_state`."""

    vocabulary: list[str]
    tokenizer: dict[str, Any]
    truncate_source_at: int  # 0 cuts nothing.
    search: SearchSettings

    def as_state(self) -> dict[str, Any]:
        return {"pgn_format_version": FORMAT_VERSION, **vars(self), "search": asdict(self.search)}

    @classmethod
    def from_state(cls, state: Any, name: str | Path) -> "TextSettings":
        version = state.get("pgn_format_version") if isinstance(state, dict) else None
        if not isinstance(version, int):
            raise PgnError(
                f"{name} is not a pgn_fairseq checkpoint. Train one with `fairseq-train --arch pgn_gru`; "
                "to decode another architecture with fairseq, give its --task (such as --task translation)."
            )
        if version > FORMAT_VERSION:
            raise PgnError(
                f"{name} has format version {version}, and this release reads up to {FORMAT_VERSION}. "
                "Upgrade pgn_fairseq."
            )
        try:
            tokenizer_from_settings(state["tokenizer"])
            words, cut = list(state["vocabulary"]), int(state["truncate_source_at"])
            if tuple(words[: len(SPECIAL_WORDS)]) != SPECIAL_WORDS or not all(
                isinstance(w, str) for w in words
            ):
                raise ValueError("its vocabulary is not a list of words")
            return cls(words, state["tokenizer"], cut, SearchSettings(**state["search"]))
        except (KeyError, TypeError, ValueError, PgnError) as error:
            raise PgnError(f"{name} is damaged ({error}). {_RESTORE}") from None

    def reads_like(self, other: "TextSettings") -> bool:
        return self.vocabulary == other.vocabulary and self.tokenizer == other.tokenizer


@dataclass(frozen=True)
class Checkpoint:
    path: str | Path
    state: dict[str, Any]  # All of the file. Tensors are mapped, and read only when used.
    text: TextSettings
    config: NetworkConfig

    @classmethod
    def read(cls, path: str | Path) -> "Checkpoint":
        if Path(path).is_dir():
            raise PgnError(
                f"{path} is a folder. Name a checkpoint, such as {Path(path) / 'checkpoint_best.pt'}."
            )
        Path(path).open("rb").close()  # A missing or forbidden file gets the system's own message.
        try:
            state = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
        except Exception as error:  # torch has no one exception for bytes that it cannot read.
            raise PgnError(
                f"{path} is cut short, or is not a pgn_fairseq checkpoint. {_RESTORE} "
                "To decode another architecture with fairseq, give its --task."
            ) from error
        text = TextSettings.from_state(state.get("task_state") if isinstance(state, dict) else None, path)
        try:
            if not all(isinstance(weight, Tensor) for weight in state["model"].values()):
                raise TypeError("a weight is not a tensor")
            return cls(path, state, text, network_config(state["cfg"]["model"]))
        except (AttributeError, KeyError, TypeError, PgnError) as error:
            raise PgnError(f"{path} is damaged ({error}). {_RESTORE}") from None

    def decoding_weights(self) -> dict[str, Tensor]:
        """The running average of the weights, if training kept one."""
        weights = self.state["model"]
        prefix = "average." if "average.v" in weights else "network."
        return {
            name.removeprefix(prefix): weight for name, weight in weights.items() if name.startswith(prefix)
        }

    def network(self, kind: type[PointerGenerator]) -> PointerGenerator:
        with torch.random.fork_rng(devices=[]):  # The weights that are drawn here are overwritten.
            network = kind(self.config, len(self.text.vocabulary))
        try:
            network.load_state_dict(self.decoding_weights())
        except RuntimeError:
            raise PgnError(
                f"{self.path} is damaged (its weights do not fit its settings). {_RESTORE}"
            ) from None
        if not all_finite(network.state_dict()):
            raise PgnError(f"{self.path} is damaged (it has weights that are not finite). {_RESTORE}")
        return network


def all_finite(weights: Mapping[str, Tensor]) -> bool:
    return all(bool(weight.sum(dtype=torch.float32).isfinite()) for weight in weights.values())


def write_checkpoint(state: dict[str, Any], path: str | Path) -> None:
    with whole_file(path) as scratch, scratch.open("wb") as file:
        try:
            torch.save(state, file)
        except RuntimeError as error:
            # torch buries a failed write under its own complaint about the unfinished archive.
            raise error.__context__ if isinstance(error.__context__, OSError) else error from None
