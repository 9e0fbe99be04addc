"""Pairs with made-up literals and names in both texts, from which a translator learns to carry them over.

Most corpora hold few addresses, placeholders or tags. As in OpusTrainer's inline noise, made-up ones are
inserted at words that translate each other.
"""

import random
import string
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import cycle, islice, product
from typing import NamedTuple

import regex

from pgn_fairseq.text.layout import Layout
from pgn_fairseq.text.literals import find_literals
from pgn_fairseq.text.segmentation import LETTERS

TextPair = tuple[str, str]

MOST_LITERAL_PAIRS = 50_000  # The pairs are held in memory, and more would teach nothing new.

# The network sees only the kind of an unknown literal, so a few forms of each kind are enough.
_FORMS = {
    "number": ("{small}", "{small}", "{large}", "{small},{digits}", "{small}.{digits}"),
    "measure": ("{small}kg", "{large}m"),
    "date": ("20{digits}-03-1{digit}", "1{digit}.04.20{digits}"),
    "time": ("1{digit}:30",),
    "address": ("{word}@{word}.example", "@{word}"),
    "url": ("https://{word}.example/{word}",),
    "path": ("/{word}/{word}", "{word}.txt"),
    "id": ("AB{large}", "{word}_{word}"),
    "placeholder": ("%s", "%d", "{{{word}}}", "{{{digit}}}", "%{digit}$s"),
    "emoji": ("🙂", "🎉", "👍"),
    "symbol": ("{small} €", "${small}", "£{small}", "{small}%", "{small},{digits} €", "©"),
    "name": ("{name}", "{name}", "{name} {name}"),
}
_TAGS = (("**", "**"), ("*", "*"), ("<b>", "</b>"), ("<i>", "</i>"), ('<a href="{word}">', "</a>"))
_MOST_WORD_PAIRS = 2_000_000  # The aligner stops after counting this many pairs of words.
_LEAST_DICE = 0.3
_FEWEST_COOCCURRENCES = 3
_FUNCTION_WORD_SHARE = 0.3  # A word that occurs in this share of the sources is a function word.
_FINAL_PUNCTUATION = regex.compile(r"\s*[\p{Sentence_Terminal}]*$")


class _Anchor(NamedTuple):
    """A word of the source and its translation, by their spans."""

    spans: tuple[tuple[int, int], tuple[int, int]]
    is_content: bool


def literal_pairs(
    pairs: Sequence[TextPair], kinds: Collection[str], count: int, seed: int, layout: Layout
) -> Iterator[TextPair]:
    """Yield `count` pairs with literals added. A source's task marker, such as a language tag, is kept."""
    rng = random.Random(seed)
    framed = [(*layout.framed(source), target) for source, target in rng.sample(pairs, len(pairs))]
    aligner = _Aligner([(text, target) for _, text, _, target in framed])
    noise = _Noise(rng, kinds)
    for head, text, tail, target in islice(cycle(framed), count):
        text, target = noise.added_to((text, target), aligner.anchors((text, target)))
        yield head + text + tail, target


def _single_words(text: str) -> dict[str, tuple[int, int]]:
    """Return the span of each word that occurs exactly once in the text, outside its literals."""
    for literal in find_literals(text):
        text = text[: literal.start] + "_" * len(literal.text) + text[literal.end :]
    matches = list(LETTERS.finditer(text))
    counts = Counter(match[0].lower() for match in matches)
    return {match[0].lower(): match.span() for match in matches if counts[match[0].lower()] == 1}


class _Aligner:
    """Two words translate each other if they mostly stand in the same pairs, by the Dice coefficient."""

    def __init__(self, pairs: Sequence[TextPair]) -> None:
        self._in_sources: Counter[str] = Counter()
        self._in_targets: Counter[str] = Counter()
        self._together: Counter[tuple[str, str]] = Counter()
        self._pairs = counted = 0
        for pair in pairs:
            source, target = map(_single_words, pair)
            self._in_sources.update(source.keys())
            self._in_targets.update(target.keys())
            self._together.update(product(source, target))
            self._pairs += 1
            counted += len(source) * len(target)
            if counted > _MOST_WORD_PAIRS:
                break

    def anchors(self, pair: TextPair) -> list[_Anchor]:
        source, target = map(_single_words, pair)
        scored = []
        for source_word, target_word in product(source, target):
            together = self._together.get((source_word, target_word), 0)
            if together >= _FEWEST_COOCCURRENCES:
                dice = 2 * together / (self._in_sources[source_word] + self._in_targets[target_word])
                scored.append((dice, source_word, target_word))
        anchors = []
        for dice, source_word, target_word in sorted(scored, reverse=True):
            if dice >= _LEAST_DICE and source_word in source and target_word in target:
                is_content = (
                    self._in_sources[source_word] < _FUNCTION_WORD_SHARE * self._pairs
                    and len(source_word + target_word) > 6
                )
                anchors.append(_Anchor((source.pop(source_word), target.pop(target_word)), is_content))
        return anchors


class _Noise:
    def __init__(self, rng: random.Random, kinds: Collection[str]) -> None:
        self._rng = rng
        # Numbers and names are by far the commonest in real text, so they are drawn more often.
        self._kinds = sorted(kinds)
        if "number" in kinds:
            self._kinds += ["number", "number"]
        self._kinds += ["name", "name"]

    def added_to(self, pair: TextPair, anchors: list[_Anchor]) -> TextPair:
        rng = self._rng
        if rng.random() < 0.05:  # A heading or a label may be one word, and must not grow into a sentence.
            return self._alone(pair, anchors)
        edits: list[tuple[_Anchor, str]] = []
        for anchor in rng.sample(anchors, min(rng.choice((1, 1, 1, 2, 2, 3)), len(anchors))):
            if not any(_cross(anchor, other) for other, _ in edits):
                edits.append((anchor, self._frame(anchor)))
        at_an_end = not edits or rng.random() < 0.25
        if at_an_end:  # The literal at the end takes the place of the first edit.
            edits = edits[1:]
        source, target = (_edited(text, side, edits) for side, text in enumerate(pair))
        return self._at_an_end(source, target) if at_an_end else (source, target)

    def _frame(self, anchor: _Anchor) -> str:
        """Return the text that replaces the anchor's word. A NUL in it stands for the word itself."""
        kind = self._rng.choice(self._kinds)
        if kind == "tag":
            opening, closing = self._rng.choice(_TAGS)
            return self._filled(f"{opening}\0{closing}")
        literal = self._literal(kind)
        if anchor.is_content and self._rng.random() < (0.8 if kind == "name" else 0.35):
            return literal
        return self._rng.choice((f"{literal} \0", f"{literal} \0", f"\0 {literal}"))

    def _at_an_end(self, source: str, target: str) -> TextPair:
        kind = self._rng.choice(self._kinds)
        if kind == "tag":
            opening, closing = map(self._filled, self._rng.choice(_TAGS))
            return opening + source + closing, opening + target + closing
        literal = self._literal(kind)
        # In a frame, \0 stands for the text and \1 for its final punctuation.
        frame = self._rng.choice(
            (f"{literal} \0\1", f"{literal}: \0\1", f"\0\1 {literal}", f"\0 {literal}\1")
        )

        def framed(text: str) -> str:
            end = next(_FINAL_PUNCTUATION.finditer(text)).start()
            return frame.replace("\1", text[end:]).replace("\0", text[:end])

        return framed(source), framed(target)

    def _alone(self, pair: TextPair, anchors: list[_Anchor]) -> TextPair:
        content = [anchor for anchor in anchors if anchor.is_content]
        if not content or self._rng.random() < 0.4:
            name = self._literal("name")
            return name, name
        source, target = (
            text[slice(*span)] for text, span in zip(pair, self._rng.choice(content).spans, strict=True)
        )
        return source, (target[0].upper() + target[1:] if source[0].isupper() else target)

    def _literal(self, kind: str) -> str:
        return self._filled(self._rng.choice(_FORMS[kind]))

    def _filled(self, form: str) -> str:
        rng = self._rng
        words = ("".join(rng.choices(string.ascii_lowercase, k=6)) for _ in range(2))
        return form.replace("{name} ", next(words).title() + " ").format(
            small=rng.randint(1, 99), large=rng.randint(100, 99_999), digit=rng.randint(1, 9),
            digits=rng.randint(10, 99), word=(word := next(words)), name=word.title(),
        )  # fmt: skip


def _cross(first: _Anchor, second: _Anchor) -> bool:
    """Whether two anchors swap order in the translation, which placeholders and tags must not do."""
    return (first.spans[0] < second.spans[0]) != (first.spans[1] < second.spans[1])


def _edited(text: str, side: int, edits: list[tuple[_Anchor, str]]) -> str:
    for anchor, frame in sorted(edits, key=lambda edit: edit[0].spans[side], reverse=True):
        start, end = anchor.spans[side]
        text = text[:start] + frame.replace("\0", text[start:end]) + text[end:]
    return text
