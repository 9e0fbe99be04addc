"""All that a model is, besides its weights. Checkpoints and exported folders store it alike."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from pgn_fairseq.errors import PgnError
from pgn_fairseq.settings.flags import require
from pgn_fairseq.settings.jobs import JOBS, SUMMARY, JobTraits
from pgn_fairseq.settings.migrations import FORMAT_VERSION, VERSION_KEY, State, migrated
from pgn_fairseq.settings.network import NetworkConfig, network_config
from pgn_fairseq.settings.search import USUAL_BEAM, SearchSettings
from pgn_fairseq.text.edits import KeptWords
from pgn_fairseq.text.layout import Layout
from pgn_fairseq.text.symbols import SPECIAL_WORDS
from pgn_fairseq.text.tokenizers import tokenizer_from_settings
from pgn_fairseq.text.vocabulary import SpellingStyle, Vocabulary


@dataclass(frozen=True)
class WordLists:
    """What the training texts tell about single words."""

    names: list[str]  # Without case. `--from-source names` holds these to the source.
    function_words: list[str]  # Without case. `--from-source words` holds all others to the source.


@dataclass(frozen=True)
class TrainingStatistics:
    """What the training sources were like. An input that is unlike them gets a warning."""

    shortest: int  # In tokens.
    longest: int
    most_sentences: int
    most_unknown: float  # The share of a source's words that is outside the vocabulary.
    common_words: list[str]
    common_share: float  # The share of nearly any source's words that is among those.


@dataclass(frozen=True)
class Calibration:
    """Confidence follows from the intercept plus the weighted features of an output.

    A stored calibration of format 2 lacks the later fields, and gets their defaults.
    """

    intercept: float
    weights: dict[str, float]
    ranges: dict[str, list[float]]  # Each feature is clipped to the range that tuning saw.
    is_logistic: bool = False  # The sum is the log odds of being right, and not the ROUGE-L to expect.
    # In these three cases, confidence cannot be told.
    says_nothing: bool = False  # The features did not tell good outputs from bad ones.
    floors: dict[str, float] = field(default_factory=dict)  # A feature is below its floor.
    needs_familiar_input: bool = False  # The input is unlike the training sources.


@dataclass(frozen=True)
class ModelSpec:
    network: NetworkConfig
    vocabulary: list[str]
    tokenizer: dict[str, Any]
    search: SearchSettings
    words: WordLists | None = None  # These two are None in a model of format 1.
    statistics: TrainingStatistics | None = None
    confidence: Calibration | None = None  # From `pgn tune`.
    job: str = SUMMARY
    spelling: SpellingStyle = field(default_factory=SpellingStyle)
    layout: Layout | None = None  # Only a translator or a corrector has one.
    brackets: list[str] = field(default_factory=list)  # Those that the targets always close, such as "()".
    kept: KeptWords | None = None

    @property
    def traits(self) -> JobTraits:
        return JOBS[self.job]

    def search_with(self, nbest: int = 1, /, **explicit: object) -> SearchSettings:
        """The stored search settings, overridden by the user's. Every entry point resolves them here."""
        if explicit.get("beam") is None and self.search.beam < nbest <= USUAL_BEAM:
            explicit["beam"] = USUAL_BEAM  # Tuning narrowed the beam, judging only the best output.
        settings = self.search.overridden(**explicit)
        require("nbest", nbest, 1)
        if nbest > settings.beam:
            raise PgnError(f"--nbest {nbest} needs a --beam of at least {nbest}; it is {settings.beam}.")
        if settings.copy_bias and self.network.no_copy:
            raise PgnError("--copy-bias cannot work: this model was trained with --no-copy.")
        if settings.min_confidence and not self.confidence:
            raise PgnError("--min-confidence needs a model that knows its confidence. Run `pgn tune` on it.")
        if settings.keep == "literals" and not self.tokenizer.get("literals"):
            raise PgnError(
                "--keep literals cannot work: this model's tokenizer cuts literals into pieces. "
                "Run `pgn prepare` and train again."
            )
        if "names" in settings.source_kinds and not self.words:
            raise PgnError(
                "--from-source names cannot work: a checkpoint of format 1 has no list of names. "
                "Give numbers or words, or train again."
            )
        return settings

    def build_vocabulary(self) -> Vocabulary:
        tokenizer = tokenizer_from_settings(self.tokenizer)
        return Vocabulary(self.vocabulary, tokenizer, not self.network.no_case_copy, self.spelling)

    def as_state(self) -> State:
        state = {VERSION_KEY: FORMAT_VERSION, **asdict(self)}
        state["familiar"] = state.pop("statistics")  # This is its name in the stored format.
        return state

    @classmethod
    def from_state(cls, state: State, name: str | Path) -> "ModelSpec":
        """Build it from the stored state of any version. `name` is that of the file, for messages."""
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
        if state["job"] not in JOBS:
            raise ValueError("its kind of job is unknown")
        return cls(
            network_config(state["network"]),
            words,
            state["tokenizer"],
            SearchSettings.of(state["search"]),
            state["words"] and WordLists(**state["words"]),
            state["familiar"] and TrainingStatistics(**state["familiar"]),
            state["confidence"] and Calibration(**state["confidence"]),
            state["job"],
            SpellingStyle(**state["spelling"]),
            state["layout"] and Layout(**state["layout"]),
            list(state["brackets"]),
            state["kept"] and KeptWords(**state["kept"]),
        )

    def reads_like(self, other: "ModelSpec") -> bool:
        """Whether a text becomes the same input for both."""
        return (self.vocabulary, self.tokenizer) == (other.vocabulary, other.tokenizer) and all(
            getattr(self.network, name) == getattr(other.network, name)
            for name in ("no_case_copy", "pretrained_encoder", "encoder_layers", "finetune_encoder")
        )


def damaged(name: str | Path, fault: str) -> PgnError:
    return PgnError(
        f"{name} is damaged ({fault}). Restore it from a copy, or take another checkpoint of the run."
    )
