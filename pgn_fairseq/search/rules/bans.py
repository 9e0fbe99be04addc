"""Words and phrases that the user forbids."""

from collections.abc import Sequence

import regex

from pgn_fairseq.search.rules import Rule
from pgn_fairseq.text.kinds import SPACED_LETTER, folded
from pgn_fairseq.text.source import Source
from pgn_fairseq.text.symbols import EOS


def no_bans(bans: Sequence[str], source: Source, given: int) -> Rule:
    """Bans hold on the text, however tokens spell it. The first `given` words are the user's own."""
    patterns = [_pattern(ban) for ban in bans]
    tokenizer, source_text = source.vocabulary.tokenizer, folded(source.text)
    # "cat" may be the start of the source's "catalog", and is then judged when the word is complete.
    may_grow = [
        tokenizer.splits_words and bool(regex.search(regex.escape(folded(ban)) + SPACED_LETTER, source_text))
        for ban in bans
    ]

    def allows(written: tuple[int, ...], word: int) -> bool:
        ids = written if word == EOS else (*written, word)
        pieces = tokenizer.pieces(map(source.word, ids))
        text, own_start = folded("".join(pieces)), len(folded("".join(pieces[:given])))
        return not any(
            match.end() > own_start and not (grows and word != EOS and match.end() == len(text))
            for pattern, grows in zip(patterns, may_grow, strict=True)
            for match in pattern.finditer(text, overlapped=True)
        )

    return allows


def _pattern(ban: str) -> regex.Pattern[str]:
    """The phrase with any spacing, but not as a part of longer words."""
    phrase = r"\s+".join(map(regex.escape, folded(ban).split()))
    edge = f"(?!(?<={SPACED_LETTER}){SPACED_LETTER})"
    return regex.compile(edge + phrase + edge)
