"""How a translator finds the sentences of a text, and what it must put back between their translations."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import regex

from pgn_fairseq.text.lines import FIELD_SEPARATOR
from pgn_fairseq.text.literals import find_literals
from pgn_fairseq.text.normalization import caseless, normalize

_LANGUAGE_TAG = r">>[\w-]+<<|<2[\w-]+>|__[\w-]+__"
# A task prefix tells a model what to do: a language tag, or words such as "translate to German:".
TASK_PREFIX = regex.compile(
    rf"\s*(?P<prefix>(?P<tag>{_LANGUAGE_TAG})|<[\w-]+>|\[[\w -]{{1,20}}\]|[\p{{L}} -]{{1,40}}:)\s*"
)
_BULLET = r"\#{1,6}|>+|[-*+•◦▪‣–—·]|\d{1,3}(?:\.\d{1,3})*[.)]|[a-z]\)|\(\w{1,3}\)|\[[ xX]\]"
_MARKER = regex.compile(rf"\s*(?:(?:{_BULLET}|{_LANGUAGE_TAG})\s+)*")
_ENDS_SENTENCE = regex.compile(r"""[\p{Sentence_Terminal}…:]["'”“’»«)\]*]*$""")
_BEFORE_A_DOT = regex.compile(r"(?r)(?<![\p{L}\d])([\p{L}\p{M}]+|\d{1,2})\.$")
_LETTER = regex.compile(r"\p{L}")
_FULL_LINE = 60  # Characters. A shorter line is more likely a title than a wrapped one.
ANY_NUMBER = "0"


class Block(NamedTuple):
    """A paragraph, a heading or an item of a list."""

    before: str  # Line breaks, indentation and marks such as a bullet.
    text: str


@dataclass(frozen=True)
class Layout:
    """What the training pairs of a translator show about its sources."""

    language: str
    inner_dots: list[str]  # The words whose dot ends no sentence. `ANY_NUMBER` stands for ordinals.
    leads: list[str]  # The task prefixes of the sources, under the name that stored models have for them.
    # Whether targets keep their source's lines and bullets, and repeat a source that has no words.
    keeps_lines: bool

    def task_prefix(self, text: str) -> str:
        """The start of the text that names its task, with the spaces around it."""
        match = TASK_PREFIX.match(text) if self.leads else None
        return match[0] if match and (match["tag"] or match["prefix"] in self.leads) else ""

    def framed(self, text: str) -> tuple[str, str, str]:
        """Split a source into what precedes the text to translate, that text, and what follows it.

        The text to translate is the longest of several fields, or else all that follows the task prefix.
        """
        if FIELD_SEPARATOR not in text:
            prefix = self.task_prefix(text)
            return f"{prefix.strip()} " if prefix else "", text[len(prefix) :], ""
        fields = text.split(FIELD_SEPARATOR)
        longest = fields.index(max(fields, key=len))
        head = "".join(f"{field.strip()} {FIELD_SEPARATOR} " for field in fields[:longest])
        tail = "".join(f" {FIELD_SEPARATOR} {field.strip()}" for field in fields[longest + 1 :])
        return head, fields[longest].strip(), tail

    def sentences(self, text: str) -> list[str]:
        """Split a text into sentences. Each keeps the spaces after it, so that they join to the text."""
        import sentencex  # Only translators need this library.

        # A lone surrogate, which the library cannot take, becomes one question mark.
        encodable = text.encode(errors="replace").decode()
        literals = [range(literal.start + 1, literal.end) for literal in find_literals(text)]
        boundaries = sentencex.get_sentence_boundaries(self.language, encodable)
        ends = [boundary["start_index"] for boundary in boundaries]
        sentences = []
        start = 0
        for end in ends[1:]:
            before = text[start:end].rstrip()
            is_inner = word_before_dot(before) in self.inner_dots or any(end in span for span in literals)
            if before and not is_inner and not text[end].isspace():
                sentences.append(text[start:end])
                start = end
        return [*sentences, text[start:]] if text.strip() else []


def word_before_dot(text: str) -> str | None:
    if not (match := _BEFORE_A_DOT.search(text[-40:])):
        return None
    return ANY_NUMBER if match[1].isdigit() else caseless(match[1])


def has_words(text: str) -> bool:
    """Whether there is anything to translate, besides literals and punctuation."""
    text = normalize(text)
    end = 0
    for literal in find_literals(text):
        if _LETTER.search(text, end, literal.start):
            return True
        end = literal.end
    return bool(_LETTER.search(text, end))


def line_marks(text: str) -> list[str]:
    """The marker of each line, such as a bullet. A line without one gives an empty text."""
    return [_marker(line).strip() for line in text.strip().split("\n")]


def blocks(text: str) -> Iterator[Block]:
    """Split a text into blocks. Wrapped lines stay in one block. The text's final spaces are dropped."""
    before = ""
    lines: list[str] = []
    for line in text.split("\n"):
        marker = _marker(line)
        if lines and (not line.strip() or marker.strip() or "#" in before or not _runs_on(lines[-1], line)):
            yield from _unwrapped(before, lines)
            before = _trailing_space(lines[-1]) + "\n"
            lines = []
        if not line.strip():
            before += line + "\n"
        elif lines:
            lines.append(line)
        else:
            before += marker
            lines = [line[len(marker) :]]
    if lines:
        yield from _unwrapped(before, lines)


def _marker(line: str) -> str:
    match = _MARKER.match(line.rstrip())
    return match[0] if match else ""


def _runs_on(line: str, following: str) -> bool:
    line = line.strip()
    if _ENDS_SENTENCE.search(line[-10:]):
        return False
    return following.lstrip()[0].islower() or line.endswith(",") or len(line) >= _FULL_LINE


def _unwrapped(before: str, lines: list[str]) -> Iterator[Block]:
    """Lines are one block if the last ends a sentence. Otherwise they are a list, with a block for each."""
    if _ENDS_SENTENCE.search(lines[-1].rstrip()[-10:]):
        lines = ["\n".join(lines)]
    for line in lines:
        yield Block(before + line[: len(line) - len(line.lstrip())], line.strip())
        before = _trailing_space(line) + "\n"


def _trailing_space(line: str) -> str:
    return line[len(line.rstrip()) :]
