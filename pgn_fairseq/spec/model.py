"""All that a model is, besides its weights. Checkpoints and exported folders store it alike."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pgn_fairseq.errors import PgnError
from pgn_fairseq.spec.migrations import FORMAT_VERSION, VERSION_KEY, State, migrated
from pgn_fairseq.spec.network import NetworkConfig, network_config
from pgn_fairseq.spec.search import SearchSettings
from pgn_fairseq.text.symbols import SPECIAL_WORDS
from pgn_fairseq.text.tokenizers import tokenizer_from_settings


@dataclass(frozen=True)
class WordLists:
    """What the training texts tell about single words."""

    names: list[str]  # Folded. `--from-source names` holds these to the source.
    function_words: list[str]  # Folded. `--from-source words` holds all others to the source.
    spellings: list[str]  # Of vocabulary words that are not capitalized the plain way: "YouTube".


@dataclass(frozen=True)
class Familiar:
    """What the training sources were like."""

    shortest: int  # Tokens.
    longest: int
    most_sentences: int
    most_unknown: float  # The share of a source's words that is outside the vocabulary.
    common_words: list[str]
    common_share: float  # The share of nearly any source's words that is among those.


@dataclass(frozen=True)
class Calibration:
    """Confidence is the intercept plus the weighted signs of an output."""

    intercept: float
    weights: dict[str, float]
    ranges: dict[str, list[float]]  # Each sign is held to the range that tuning saw.


@dataclass(frozen=True)
class ModelSpec:
    network: NetworkConfig
    vocabulary: list[str]
    tokenizer: dict[str, Any]
    search: SearchSettings
    words: WordLists | None = None  # These two are None in a model of format 1.
    familiar: Familiar | None = None
    confidence: Calibration | None = None  # From `pgn tune`.

    def as_state(self) -> State:
        return {VERSION_KEY: FORMAT_VERSION, **asdict(self)}

    @classmethod
    def from_state(cls, state: State, name: str | Path) -> "ModelSpec":
        """From the state of any version up to today's. `name` is the file's, for messages."""
        version = state.get(VERSION_KEY)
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
            return cls._built(migrated(state))
        except (KeyError, TypeError, ValueError, PgnError) as error:
            raise damaged(name, str(error)) from None

    @classmethod
    def _built(cls, state: State) -> "ModelSpec":
        tokenizer_from_settings(state["tokenizer"])
        words = list(state["vocabulary"])
        if tuple(words[: len(SPECIAL_WORDS)]) != SPECIAL_WORDS or not all(isinstance(w, str) for w in words):
            raise ValueError("its vocabulary is not a list of words")
        return cls(
            network_config(state["network"]),
            words,
            state["tokenizer"],
            SearchSettings(**state["search"] | {"ban": tuple(state["search"].get("ban", ()))}),
            state["words"] and WordLists(**state["words"]),
            state["familiar"] and Familiar(**state["familiar"]),
            state["confidence"] and Calibration(**state["confidence"]),
        )

    def reads_like(self, other: "ModelSpec") -> bool:
        """Whether a text becomes the same input for both."""
        return (self.vocabulary, self.tokenizer) == (other.vocabulary, other.tokenizer) and all(
            getattr(self.network, name) == getattr(other.network, name)
            for name in ("no_case_copy", "pretrained_encoder")
        )


def damaged(name: str | Path, fault: str) -> PgnError:
    return PgnError(
        f"{name} is damaged ({fault}). Restore it from a copy, or take another checkpoint of the run."
    )
