"""What a search may write and how it ranks it. The names are fairseq's where it has one."""

import math
from dataclasses import dataclass, field, fields, replace
from typing import Any

from pgn_fairseq.errors import PgnError
from pgn_fairseq.spec.bounds import flag, require
from pgn_fairseq.spec.limits import MAX_TARGET_TOKENS
from pgn_fairseq.spec.network import NetworkConfig

LENGTH_PENALTIES = ("average", "wu")
MAX_BEAM = 1000


@dataclass(frozen=True)
class SearchSettings:
    beam: int = field(default=5, metadata={"help": "hypotheses kept at each step"})
    min_len: int = field(default=1, metadata={"help": "fewest output tokens"})
    max_len_a: float = field(
        default=0.0, metadata={"help": "the a of: at most a * source tokens + b output tokens"}
    )
    max_len_b: int = field(
        default=200, metadata={"help": "the b of: at most a * source tokens + b output tokens"}
    )
    no_repeat_ngram_size: int = field(
        default=0, metadata={"help": "write no n-gram of this size twice; 0 allows it"}
    )
    lenpen: float = field(
        default=1.0, metadata={"help": "exponent of the length penalty; higher gives longer output"}
    )
    length_penalty: str = field(
        default="average",
        metadata={"help": "divide scores by length^lenpen (average) or by ((5 + length) / 6)^lenpen (wu)"},
    )
    end_margin: float = field(
        default=0.0,
        metadata={
            "help": "lead in log probability that ending needs over going on; higher gives longer output"
        },
    )
    coverage_penalty: float = field(
        default=0.0, metadata={"help": "cost of each unit of attention above 1 on a source token"}
    )
    copy_bias: float = field(default=0.0, metadata={"help": "above 0 copies more, below 0 generates more"})
    unkpen: float = field(
        default=math.inf, metadata={"help": "cost of writing <unk>; by default it is never written"}
    )
    # The trained `min_len` shrinks for short sources, to this share of their length. A given one does not.
    min_len_share: float = math.inf

    def __post_init__(self) -> None:
        require("beam", self.beam, 1, MAX_BEAM + 1)
        for name in ("min_len", "max_len_a", "max_len_b", "no_repeat_ngram_size", "coverage_penalty"):
            require(name, getattr(self, name), 0, MAX_TARGET_TOKENS + 1)
        require("lenpen", self.lenpen, -10, 10)
        require("end_margin", self.end_margin, -100, 100)
        require("copy_bias", self.copy_bias, -1000, 1000)
        if self.unkpen != math.inf:
            require("unkpen", self.unkpen)
        if self.length_penalty not in LENGTH_PENALTIES:
            raise PgnError(
                f"--length-penalty is {self.length_penalty}, but must be {' or '.join(LENGTH_PENALTIES)}."
            )

    def overridden(self, **explicit: Any) -> "SearchSettings":
        """Apply the user's settings; None is "not given". A trained length limit gives way to them."""
        given = {name: value for name, value in explicit.items() if value is not None}
        if unknown := given.keys() - {setting.name for setting in USER_SETTINGS}:
            known = ", ".join(setting.name for setting in USER_SETTINGS)
            raise PgnError(f"{', '.join(sorted(unknown))} is not a search setting; those are {known}.")
        if given.get("beam") == 1:
            given.setdefault("end_margin", 0.0)  # Beam 1 is the greedy search.
        if "min_len" in given:
            given["min_len_share"] = math.inf
            given.setdefault("max_len_b", max(self.max_len_b, given["min_len"]))
        settings = replace(self, **given)
        if "min_len" in given and settings.min_len > settings.max_len_b and not settings.max_len_a:
            raise PgnError(
                f"--min-len {settings.min_len} is above --max-len-b {settings.max_len_b}; change one."
            )
        return settings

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
        changed = (
            s for s in USER_SETTINGS if s.name == "no_repeat_ngram_size" or getattr(self, s.name) != s.default
        )
        return " ".join(f"{flag(setting.name)} {getattr(self, setting.name)}" for setting in changed)

    def check_network(self, config: NetworkConfig) -> None:
        if self.copy_bias and config.no_copy:
            raise PgnError("--copy-bias cannot work: this model was trained with --no-copy.")

    def check_nbest(self, nbest: int) -> None:
        require("nbest", nbest, 1)
        if nbest > self.beam:
            raise PgnError(f"--nbest {nbest} needs a --beam of at least {nbest}; it is {self.beam}.")


USER_SETTINGS = tuple(setting for setting in fields(SearchSettings) if setting.metadata)
