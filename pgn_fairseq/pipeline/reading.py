"""How an input is read: whole, up to a cut, or a few sentences at a time."""

import logging
from typing import NamedTuple

import regex

from pgn_fairseq.errors import PgnError
from pgn_fairseq.scoring.units import split_sentences
from pgn_fairseq.spec.model import Familiar
from pgn_fairseq.spec.search import SearchSettings
from pgn_fairseq.text.kinds import UNSPACED
from pgn_fairseq.text.tokenizers import Tokenizer
from pgn_fairseq.text.truncation import kept_tokens

logger = logging.getLogger(__name__)

_NEEDS_NO_SPACE = regex.compile(rf"[{UNSPACED}。！？」』）]$")


class Part(NamedTuple):
    tokens: list[str]
    before: str = ""  # What sets it off from the part before: a space, or line breaks.


class Reading(NamedTuple):
    parts: list[Part]  # Each is decoded alone.
    length: int  # Of the whole input, in tokens.
    truncated: bool


def read(
    text: str, name: str, tokenizer: Tokenizer, settings: SearchSettings, familiar: Familiar | None
) -> Reading:
    """`name` is the input's, for messages."""
    if not isinstance(text, str):
        raise PgnError(f"{name} is of type {type(text).__name__}, not a text.")
    text = text.strip()
    tokens = tokenizer.encode(text)
    kept = kept_tokens(len(tokens), settings.truncate_source_at, name)
    if kept < len(tokens):
        logger.warning("%s was truncated: the first %d of its %d tokens were read", name, kept, len(tokens))
        text = tokenizer.decode(tokens[:kept])
    parts = [Part(tokens[:kept])]
    sentences = split_sentences(text) if settings.sentences_at_once else []
    is_long = not familiar or len(sentences) > familiar.most_sentences or kept > familiar.longest
    if is_long and len(sentences) > settings.sentences_at_once:
        parts = _in_parts(text, sentences, settings.sentences_at_once, tokenizer)
    return Reading(parts, len(tokens), kept < len(tokens))


def _in_parts(text: str, sentences: list[str], size: int, tokenizer: Tokenizer) -> list[Part]:
    spans, end = [], 0
    for sentence in sentences:
        start = text.index(sentence, end)
        spans.append((end, start, end := start + len(sentence)))
    parts = []
    for first in range(0, len(spans), size):
        (gap, start, _), (_, _, end) = spans[first], spans[first : first + size][-1]
        before = "\n" * text.count("\n", gap, start) or " " * bool(first)
        parts.append(Part(tokenizer.encode(text[start:end]), before))
    return parts


def gap(written: str, part: Part) -> str:
    """What goes between the text so far and this part's output."""
    return "" if not written or (part.before == " " and _NEEDS_NO_SPACE.search(written)) else part.before
