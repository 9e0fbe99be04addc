"""The settings of the search. Each becomes a flag, a Python keyword and an HTTP field.

Where fairseq has a flag for a setting, the name is the same.
"""

import math
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any

from pgn_fairseq.errors import PgnError
from pgn_fairseq.limits import MAX_TARGET_TOKENS
from pgn_fairseq.settings.flags import as_flags, check_ranges, flag, setting
from pgn_fairseq.text.literals import KINDS
from pgn_fairseq.text.symbols import SPECIAL_WORDS

SOURCE_KINDS = ("numbers", "names", "words")
USUAL_BEAM, MAX_BEAM = 5, 1000
_TOKENS = (0, MAX_TARGET_TOKENS + 1)


@dataclass(frozen=True)
class SearchSettings:
    truncate_source_at: int = setting(0, "read only this many tokens of a text; 0 reads all", 0)
    truncate_side: str = setting("end", "which end of a long text is cut off", choices=("end", "start"))
    sentences_at_once: int = setting(
        0, "decode an input that is longer than training's this many sentences at a time; 0 never splits", 0
    )
    beam: int = setting(USUAL_BEAM, "hypotheses kept at each step", 1, MAX_BEAM + 1)
    shortlist: int = setting(0, "write only this many commonest words, and the source's own; 0 allows all", 0)
    min_len: int = setting(1, "fewest output tokens", *_TOKENS)
    max_len_a: float = setting(0.0, "the a of: at most a * source tokens + b output tokens", *_TOKENS)
    max_len_b: int = setting(200, "the b of: at most a * source tokens + b output tokens", *_TOKENS)
    no_repeat_ngram_size: int = setting(0, "write no n-gram of this size twice; 0 allows it", *_TOKENS)
    from_source: str = setting(
        "none", "what may be written only if the source holds it: none, or some of numbers,names,words"
    )
    keep: str = setting(
        "none",
        "literals writes each number, address, placeholder and the like as often as the source has it",
        choices=("literals", "none"),
    )
    ban: tuple[str, ...] = setting((), "never write this word or phrase, in any case; may be repeated")
    prefix: str = setting("", "start each output with this text")
    min_confidence: float = setting(0.0, "leave an output of lower confidence empty", 0, 1.001)
    lenpen: float = setting(1.0, "exponent of the length penalty; higher gives longer output", -10, 10)
    length_penalty: str = setting(
        "average",
        "divide scores by length^lenpen (average) or by ((5 + length) / 6)^lenpen (wu)",
        choices=("average", "wu"),
    )
    end_margin: float = setting(
        0.0, "lead in log probability that ending needs over going on; higher gives longer output", -100, 100
    )
    coverage_penalty: float = setting(
        0.0, "cost of each unit of attention above 1 on a source token", *_TOKENS
    )
    copy_bias: float = setting(0.0, "above 0 copies more, below 0 generates more", -1000, 1000)
    unkpen: float = setting(math.inf, "cost of writing <unk>; by default it is never written", -math.inf)
    temperature: float = setting(1.0, "above 1 flattens the probabilities, below 1 sharpens them", 0.001)
    sampling: bool = setting(False, "draw each word at random, not by beam search")
    sampling_topk: int = setting(-1, "draw from this many likeliest words", 0)
    sampling_topp: float = setting(-1.0, "draw from the likeliest words that hold this share", 0, 1.001)
    seed: int = setting(1, "of sampling; the same seed and text give the same draws", 0)
    diverse_beam_groups: int = setting(-1, "split the beam into groups that avoid each other's words", 0)
    diverse_beam_strength: float = setting(0.5, "cost of a word that an earlier group took at this step", 0)
    diversity_rate: float = setting(-1.0, "cost of each rank among the words that follow one hypothesis", 0)

    # These are no flags. They make exceptions to a default rule, and a flag that the user gives resets them.
    min_len_share: float = math.inf  # `min_len` shrinks for short sources, to this share of their length.
    repeats_follow_source: bool = False  # An n-gram may be repeated if the source itself repeats it.
    most_copies: int = 0  # Of one phrase in a row, as a guard against runaway loops. 0 is no guard.
    kept_kinds: tuple[str, ...] = KINDS  # The kinds of literal that `keep` holds for.

    @classmethod
    def of(cls, stored: dict[str, Any]) -> "SearchSettings":
        """JSON has no tuples, so they are stored as lists."""
        values: dict[str, Any] = {n: tuple(v) if isinstance(v, list) else v for n, v in stored.items()}
        return cls(**values)

    def __post_init__(self) -> None:
        check_ranges(self)
        if not self.source_kinds <= set(SOURCE_KINDS) or not self.from_source.strip(" ,"):
            raise PgnError(
                f"--from-source is {self.from_source!r}, but must be none, "
                f"or some of {','.join(SOURCE_KINDS)}."
            )
        if 0 < self.shortlist <= len(SPECIAL_WORDS):
            raise PgnError(f"--shortlist {self.shortlist} leaves no word. Give more, or 0 for all.")
        if not all(isinstance(text, str) and text.strip() for text in self.ban):
            raise PgnError("--ban needs a word or a phrase.")
        if self.sampling + (self.diverse_beam_groups > 0) + (self.diversity_rate >= 0) > 1:
            raise PgnError("give only one of --sampling, --diverse-beam-groups and --diversity-rate.")
        if not self.sampling and max(self.sampling_topk, self.sampling_topp) > 0:
            raise PgnError("--sampling-topk and --sampling-topp need --sampling.")
        if self.diverse_beam_groups > 0 and self.beam % self.diverse_beam_groups:
            raise PgnError(f"--beam {self.beam} must be a multiple of --diverse-beam-groups.")

    @property
    def source_kinds(self) -> frozenset[str]:
        kinds = frozenset(self.from_source.lower().replace(",", " ").split())
        return frozenset() if kinds == {"none"} else kinds

    @property
    def kinds_to_keep(self) -> tuple[str, ...]:
        return self.kept_kinds if self.keep == "literals" else ()

    def overridden(self, **explicit: object) -> "SearchSettings":
        """Apply the user's settings, of which None means "not given". Conflicting defaults give way."""
        given = {name: _typed(name, value) for name, value in explicit.items() if value is not None}
        if given.get("sampling") and given.get("end_margin"):
            raise PgnError("--end-margin works with beam search only; leave it out with --sampling.")
        if given.get("diverse_beam_groups", 0) > 0:
            given.setdefault("beam", max(self.beam, USUAL_BEAM))  # Tuning may have narrowed the beam.
        if given.get("beam") == 1 or given.get("sampling"):
            given.setdefault("end_margin", 0.0)  # Beam 1 is the greedy search.
        if "max_len_b" in given:
            given.setdefault("max_len_a", 0.0)
        if "min_len" in given:
            given["min_len_share"] = math.inf
            given.setdefault("max_len_b", max(self.max_len_b, given["min_len"]))
        if "no_repeat_ngram_size" in given:
            given |= {"repeats_follow_source": False, "most_copies": 0}
        if given.get("prefix"):
            given.setdefault("shortlist", 0)  # The prefix may hold rare words.
        if "keep" in given:
            given["kept_kinds"] = KINDS
        settings = replace(self, **given)
        if "min_len" in given and settings.min_len > settings.max_len_b and not settings.max_len_a:
            raise PgnError(
                f"--min-len {settings.min_len} is above --max-len-b {settings.max_len_b}; change one."
            )
        return settings

    def words_scored(self, vocabulary_size: int) -> int:
        return min(self.shortlist or vocabulary_size, vocabulary_size)

    def length_limits(self, source_tokens: int) -> tuple[int, int]:
        """The fewest and the most output tokens, `</s>` aside. An empty source gives an empty output."""
        if not source_tokens:
            return 0, 0
        # fairseq counts the source's `</s>`.
        most = min(int(self.max_len_a * (source_tokens + 1) + self.max_len_b), MAX_TARGET_TOKENS)
        return math.ceil(min(self.min_len, self.min_len_share * source_tokens, most)), most

    def length_divisor(self, length: int) -> float:
        """`length` counts `</s>`. The second form is that of Wu et al. 2016, eq. 14."""
        return (length if self.length_penalty == "average" else (5 + length) / 6) ** self.lenpen

    def as_flags(self) -> str:
        always = ("no_repeat_ngram_size", "from_source")
        shown = [
            name
            for name, entry in SEARCH_FLAGS.items()
            if name in always or getattr(self, name) != entry.default
        ]
        return " ".join(as_flags({name: getattr(self, name) for name in shown}))


# The settings that users can give, by name.
SEARCH_FLAGS = {entry.name: entry for entry in fields(SearchSettings) if entry.metadata}
_TYPES: dict[str, type] = {name: type(entry.default) for name, entry in SEARCH_FLAGS.items()}
_ACCEPTED: dict[type, Any] = {int: Integral, float: Real, tuple: (tuple, list, set)}


def _typed(name: str, value: Any) -> Any:
    """Convert a value to its setting's type. `ban` may be a single text, and `from_source` a list."""
    if name not in _TYPES:
        raise PgnError(f"{name} is not a search setting; those are {', '.join(_TYPES)}.")
    kind = _TYPES[name]
    if kind is tuple and isinstance(value, str):
        return (value,)
    if name == "from_source" and isinstance(value, _ACCEPTED[tuple]):
        return ",".join(map(str, value)) or "none"
    if not isinstance(value, _ACCEPTED.get(kind, kind)):
        raise PgnError(f"{flag(name)} is {value!r}, but must be of type {kind.__name__}.")
    return kind(value)
