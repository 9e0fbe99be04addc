"""The one search, for beams, samples, prefixes and forced scoring. Here is what it is given and finds."""

from collections.abc import Sequence
from typing import NamedTuple

from pgn_fairseq.decoding.backends import Floats
from pgn_fairseq.decoding.rules import Rule, Written
from pgn_fairseq.decoding.rules.keep import Keeping
from pgn_fairseq.text.source import Source


class Query(NamedTuple):
    source: Source
    rules: Sequence[Rule] = ()
    # Extended ids that the output starts with, whatever the rules say. If they end with `</s>`, they
    # are the whole output, and the search only scores it.
    prefix: Sequence[int] = ()
    keeping: Keeping | None = None  # The literals that the output must hold.

    def allows(self, written: Written, word: int) -> bool:
        if len(written) < len(self.prefix):
            return True
        for rule in self.rules:  # noqa: SIM110  # The search calls this often, and `all` takes twice as long.
            if not rule(written, word):
                return False
        return True


class Hypothesis(NamedTuple):
    ext_ids: tuple[int, ...]  # The last is `</s>`.
    log_probs: tuple[float, ...]
    total: float  # Their sum.
    cases: tuple[int, ...]  # Of all words but `</s>`.
    attention: tuple[tuple[Floats, float], ...]  # With p_gen, for each word. Kept only if asked for.
    score: float  # The total, after the penalties for length and coverage.
    cut_short: bool  # It did not end by its own choice.
