"""Words and phrases that the user forbids."""

from collections.abc import Sequence

import regex

from pgn_fairseq.decoding.rules import Rule
from pgn_fairseq.text.normalization import caseless
from pgn_fairseq.text.segmentation import SPACED_LETTER
from pgn_fairseq.text.source import Source
from pgn_fairseq.text.symbols import EOS


def no_bans(bans: Sequence[str], source: Source, prefix: Sequence[str]) -> Rule:
    """Bans hold on the text, however tokens spell it. They do not apply to the user's `prefix`."""
    patterns = [_pattern(ban) for ban in bans]
    tokenizer = source.vocabulary.tokenizer
    source_text = caseless(source.text)
    # "cat" may be the start of the source's "catalog", and is then judged when the word is complete.
    may_grow = [
        tokenizer.splits_words and bool(regex.search(_phrase(ban) + SPACED_LETTER, source_text))
        for ban in bans
    ]

    # Where tokens are whole words, only one with the last character of a ban can complete it.
    has_whole_words = not tokenizer.splits_words and not tokenizer.options.writes_json
    last_characters = {caseless(ban).strip()[-1] for ban in bans}

    def allows(written: tuple[int, ...], word: int) -> bool:
        if has_whole_words and last_characters.isdisjoint(caseless(tokenizer.text_of(source.word(word)))):
            return True
        ids = written if word == EOS else (*written, word)
        pieces = tokenizer.pieces([*prefix, *map(source.word, ids[len(prefix) :])])
        text = caseless("".join(pieces))
        prefix_end = len(caseless("".join(pieces[: len(prefix)])))
        return not any(
            match.end() > prefix_end and not (grows and word != EOS and match.end() == len(text))
            for pattern, grows in zip(patterns, may_grow, strict=True)
            for match in pattern.finditer(text, overlapped=True)
        )

    return allows


def _pattern(ban: str) -> regex.Pattern[str]:
    """The pattern matches whole words only."""
    edge = f"(?!(?<={SPACED_LETTER}){SPACED_LETTER})"
    return regex.compile(edge + _phrase(ban) + edge)


def _phrase(ban: str) -> str:
    return r"\s+".join(map(regex.escape, caseless(ban).split()))
