"""Which kind of job a corpus is."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean, median
from typing import NamedTuple

import numpy as np
import regex

from pgn_fairseq.settings.jobs import EXACT, SUMMARY, TRANSLATION
from pgn_fairseq.text.edits import edited_field
from pgn_fairseq.text.json_tokens import parse_object
from pgn_fairseq.text.segmentation import SPACED_LETTER, words_of

TextPairs = Sequence[tuple[str, str]]

_SINGLE_LETTER = regex.compile(SPACED_LETTER)
_MOST_PAIRS = 5000
NEARLY_ALL = 0.9
_WORD_FORM_TARGET_WORDS = 2
_WORD_FORM_SOURCE_WORDS = 8
_SHORT_TARGET_WORDS = 25
_STOCK_WORDS = 100  # Stock words are those that the targets most often add to their source's words.
_OTHER_LANGUAGE_SHARE = 0.25  # Sources in another language hold less than this share of the targets' words.
SUMMARY_LENGTH = 0.5  # A summary is shorter than this share of its source.
_LEAST_LENGTH_CORRELATION = 0.7


class Job(NamedTuple):
    kind: str
    reason: str


def are_json(targets: Sequence[str]) -> bool:
    return fmean(parse_object(target) is not None for target in targets) >= NEARLY_ALL


def whole_words(text: str) -> list[str]:
    """The words of a text, less single letters, so that a spelled-out word does not count as many."""
    return [word for word in words_of(text) if len(word) > 1 or not _SINGLE_LETTER.match(word)]


def _grow_alike(source_lengths: list[int], target_lengths: list[int]) -> bool:
    """Whether a longer source has a longer target, as it does when the target leaves nothing out."""
    if not np.std(source_lengths) or not np.std(target_lengths):
        return False
    return bool(np.corrcoef(source_lengths, target_lengths)[0, 1] >= _LEAST_LENGTH_CORRELATION)


def derive_job(pairs: TextPairs) -> Job:
    """The kind of job and the reason for it. The first of the tests below that fits decides."""
    sample = pairs[:: 1 + len(pairs) // _MOST_PAIRS]
    if are_json([target for _, target in sample]):
        return Job(EXACT, "the targets are JSON objects")

    if _are_word_forms(sample):
        return Job(EXACT, "sources and targets are single words or names")

    if edited_field(sample) is not None and _have_one_answer(pairs):
        return Job(EXACT, "the targets are their sources with a few words changed")

    sources = [words_of(source) for source, _ in sample]
    targets = [words_of(target) for _, target in sample]
    source_lengths = list(map(len, sources))
    target_lengths = list(map(len, targets))
    length_ratio = median(
        written / max(read, 1) for read, written in zip(source_lengths, target_lengths, strict=True)
    )
    new_words = [set(target).difference(source) for source, target in zip(sources, targets, strict=True)]
    held = 1 - sum(map(len, new_words)) / max(sum(len(set(target)) for target in targets), 1)
    leaves_nothing_out = length_ratio >= SUMMARY_LENGTH or _grow_alike(source_lengths, target_lengths)
    if held < _OTHER_LANGUAGE_SHARE and leaves_nothing_out:
        return Job(TRANSLATION, f"the sources hold only {held:.0%} of the targets' words")

    stock = dict(Counter(word for words in new_words for word in words).most_common(_STOCK_WORDS))
    assembled = fmean(words <= stock.keys() for words in new_words)
    if assembled >= NEARLY_ALL and median(target_lengths) <= _SHORT_TARGET_WORDS and _have_one_answer(pairs):
        reason = f"the targets are short, and {assembled:.0%} have only their source's words and stock words"
        return Job(EXACT, reason)

    kind = SUMMARY if length_ratio < SUMMARY_LENGTH else TRANSLATION
    return Job(kind, f"a target has {length_ratio:.0%} as many words as its source, in its own wording")


def _are_word_forms(pairs: TextPairs) -> bool:
    source_words = median(len(whole_words(source)) for source, _ in pairs)
    target_words = median(len(whole_words(target)) for _, target in pairs)
    if source_words <= 1:
        return True
    return target_words <= _WORD_FORM_TARGET_WORDS and source_words <= _WORD_FORM_SOURCE_WORDS


def _have_one_answer(pairs: TextPairs) -> bool:
    """Whether nearly every source has the same target wherever it occurs."""
    answers = defaultdict(set)
    for source, target in pairs:
        answers[source].add(target)
    return fmean(len(targets) == 1 for targets in answers.values()) >= NEARLY_ALL
