"""How an input is read: whole, up to a cut, or a few sentences at a time."""

import logging
import math
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import NamedTuple

import regex

from pgn_fairseq.errors import PgnError
from pgn_fairseq.settings.model_spec import ModelSpec
from pgn_fairseq.settings.search import SearchSettings
from pgn_fairseq.text.edits import MOST_TIMES_LONGER
from pgn_fairseq.text.layout import Block, Layout, blocks, has_words
from pgn_fairseq.text.lines import join_fields
from pgn_fairseq.text.segmentation import UNSPACED, split_sentences
from pgn_fairseq.text.source import check_length, truncated
from pgn_fairseq.text.symbols import LINE_BREAK
from pgn_fairseq.text.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

# A text or, for a model that was trained on several columns, the text of each by its name.
TextOrFields = str | Mapping[str, str | None]

_NEEDS_NO_SPACE = regex.compile(rf"[{UNSPACED}。！？」』）]$")
_WORD_WITH_SPACES = regex.compile(r"\S+\s*")
_LINE_BREAK_WITH_SPACES = regex.compile(r"(?<!\s)[^\S\n]*\n\s*")


class InputPart(NamedTuple):
    tokens: list[str]
    before: str = ""  # What stands before its output: a space, or line breaks, indentation and a bullet.


class TokenizedInput(NamedTuple):
    text: str  # The whole input.
    parts: list[InputPart]  # Each is decoded alone.
    length: int  # Of the whole input, in tokens.
    truncated: bool


class InputReader:
    def __init__(self, spec: ModelSpec, vocabulary: Vocabulary) -> None:
        self._layout, self._statistics, self._tokenizer = spec.layout, spec.statistics, vocabulary.tokenizer
        self._keeps_words = spec.kept is not None
        self._knows_line_breaks = LINE_BREAK in vocabulary.ids

    def read(self, given: TextOrFields, name: str, settings: SearchSettings) -> TokenizedInput:
        """`name` says which input this is, in messages."""
        text = whole_text = self._as_text(given, name)
        tokens = self._tokenizer.encode(text.strip())
        check_length(len(tokens), settings.truncate_source_at, name)
        kept = truncated(tokens, settings.truncate_source_at, settings.truncate_side, self._tokenizer)
        if len(kept) < len(tokens):
            which = "first" if settings.truncate_side == "end" else "last"
            logger.warning(
                "%s was truncated: the %s %d of its %d tokens were read", name, which, len(kept), len(tokens)
            )
            text = self._tokenizer.decode(kept)
        parts = [InputPart(kept)]
        if kept and settings.sentences_at_once and self._layout:
            parts = list(self._parts_in_layout(text, self._layout, settings.sentences_at_once)) or parts
        elif settings.sentences_at_once:
            parts = self._parts_by_punctuation(text.strip(), len(kept), settings.sentences_at_once) or parts
        return TokenizedInput(whole_text, parts, len(tokens), len(kept) < len(tokens))

    def _as_text(self, given: TextOrFields, name: str) -> str:
        fields = self._tokenizer.options.source_fields
        if isinstance(given, str):
            return given
        if not fields or not isinstance(given, Mapping):
            raise PgnError(f"{name} is of type {type(given).__name__}, not a text.")
        by_name = {str(key).casefold(): value for key, value in given.items()} | dict(given)
        texts = []
        for field in fields:
            key = field if field in by_name else field.casefold()
            if key not in by_name:
                raise PgnError(f'{name} has no "{field}". This model reads the fields {", ".join(fields)}.')
            value = by_name[key]
            is_missing = value is None or value != value  # pandas has NaN for an empty cell.
            texts.append("" if is_missing else str(value))
        return join_fields(texts) if any(map(str.strip, texts)) else ""

    def _is_long(self, sentences: int, tokens: int) -> bool:
        statistics = self._statistics
        return not statistics or sentences > statistics.most_sentences or tokens > statistics.longest

    def _parts_in_layout(self, text: str, layout: Layout, at_once: int) -> Iterator[InputPart]:
        """Split by the layout. What names the task, such as a language tag, goes with every part."""
        head, body, tail = layout.framed(text)
        for block in blocks(body) if layout.keeps_lines else [Block("", body.strip())]:
            # One space before a text is a slip, and no indentation.
            before = "" if block.before == " " else block.before
            running = block.text
            if not self._knows_line_breaks:
                running = _LINE_BREAK_WITH_SPACES.sub(" ", running)
            sentences = layout.sentences(running)
            if not self._is_long(len(sentences), len(self._tokenizer.encode(running))):
                sentences = [running]
            groups = ("".join(sentences[n : n + at_once]) for n in range(0, len(sentences), at_once))
            for group in chain.from_iterable(map(self._in_familiar_lengths, groups)):
                needs_frame = has_words(group) or not layout.keeps_lines
                yield InputPart(
                    self._tokenizer.encode(head + group.strip() + tail if needs_frame else group.strip()),
                    before,
                )
                before = group[len(group.rstrip()) :] or " "

    def _in_familiar_lengths(self, text: str) -> list[str]:
        """A corrector goes word by word, so a sentence that is far too long for it can be cut at spaces."""
        if not self._keeps_words or not self._statistics:
            return [text]
        tokens, longest = len(self._tokenizer.encode(text)), self._statistics.longest
        if tokens <= MOST_TIMES_LONGER * longest:
            return [text]
        words = _WORD_WITH_SPACES.findall(text)
        size = math.ceil(len(words) / math.ceil(tokens / longest))
        return ["".join(words[first : first + size]) for first in range(0, len(words), size)]

    def _parts_by_punctuation(self, text: str, tokens: int, at_once: int) -> list[InputPart]:
        """Split the input of a model that has no `Layout`. The list is empty if the text is read whole."""
        sentences = split_sentences(text)
        if not self._is_long(len(sentences), tokens) or len(sentences) <= at_once:
            return []
        parts, end = [], 0
        for first in range(0, len(sentences), at_once):
            start = text.index(sentences[first], end)
            before = "\n" * text.count("\n", end, start) or (" " if first else "")
            for sentence in sentences[first : first + at_once]:
                end = text.index(sentence, end) + len(sentence)
            parts.append(InputPart(self._tokenizer.encode(text[start:end]), before))
        return parts


def separator(written: str, part: InputPart) -> str:
    """What goes between the text so far and this part's output."""
    if part.before == " " and (not written or _NEEDS_NO_SPACE.search(written[-1:])):
        return ""
    return part.before
