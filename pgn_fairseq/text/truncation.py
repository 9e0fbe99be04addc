"""How much of a source is read."""

from pgn_fairseq.errors import PgnError
from pgn_fairseq.spec.bounds import require
from pgn_fairseq.spec.limits import MAX_SOURCE_TOKENS


def kept_tokens(length: int, truncate_at: int, name: str) -> int:
    """`truncate_at` 0 cuts nothing. A source that stays over the limit is refused."""
    require("truncate_source_at", truncate_at, 0)
    kept = min(length, truncate_at or length)
    if kept > MAX_SOURCE_TOKENS:
        raise PgnError(
            f"{name} has {length:,} tokens, and the limit is {MAX_SOURCE_TOKENS:,}. "
            "Split it, or read only its start with --truncate-source-at."
        )
    return kept
