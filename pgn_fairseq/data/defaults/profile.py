"""What a training corpus is like: for the defaults, and for a model to tell when a text is unlike it."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from statistics import fmean, median

import numpy as np

from pgn_fairseq.data.corpus import Split
from pgn_fairseq.data.corpus.files import Ids
from pgn_fairseq.settings.jobs import STRICT_SHARE
from pgn_fairseq.settings.model_spec import TrainingStatistics
from pgn_fairseq.text.facts import words_held
from pgn_fairseq.text.json_tokens import values_text
from pgn_fairseq.text.layout import Layout
from pgn_fairseq.text.normalization import caseless
from pgn_fairseq.text.segmentation import BRACKETS, LETTERS, is_balanced, marks_in, split_sentences
from pgn_fairseq.text.tokenizers import Tokenizer
from pgn_fairseq.text.vocabulary import Vocabulary, unknown_share

TokenPair = tuple[list[str], list[str]]

# A sample of this size can tell whether a rule forbids one target in two hundred.
SAMPLE_PAIRS = 20_000
_SAMPLE_TOKENS = 1_500_000
_SMALL_SAMPLE_PAIRS = 2000
_SMALL_SAMPLE_TOKENS = 500_000
_OUTLIER_FACTOR = 4  # An outlier has a side longer than this many times the 95th percentile of that side.


class CorpusProfile:
    """Lengths and samples of the pairs as the model reads them. Outliers are left out, to move no default."""

    def __init__(self, split: Split, members: Ids, words: Sequence[str], tokenizer: Tokenizer) -> None:
        """`members` are the indices of the pairs with text on both sides. `words` maps ids to tokens."""
        assert split.target is not None
        self._sides = (split.source, split.target)
        self._words = words
        self.pairs = len(members)
        self.tokenizer = tokenizer
        lengths = np.stack([side.sizes[members] - 1 for side in self._sides])
        limits = _OUTLIER_FACTOR * np.percentile(lengths, 95, axis=1, keepdims=True, method="lower")
        is_usual = (lengths <= limits).all(0)
        self._members = members[is_usual] if is_usual.any() else members
        self.source_lengths, self.target_lengths = (side.sizes[self._members] - 1 for side in self._sides)

    @cached_property
    def sample(self) -> list[TokenPair]:
        """A small sample of the pairs, which is enough for averages."""
        return self._at_most(_SMALL_SAMPLE_PAIRS, _SMALL_SAMPLE_TOKENS)

    @cached_property
    def tokens(self) -> list[TokenPair]:
        """A large sample of the pairs, which is enough to count rare events."""
        return self._at_most(SAMPLE_PAIRS, _SAMPLE_TOKENS)

    @cached_property
    def texts(self) -> list[tuple[str, str]]:
        """The same pairs as `tokens`, as texts in their normalized form."""
        pieces = self.tokenizer.normalized_pieces
        return [("".join(pieces(source)), "".join(pieces(target))) for source, target in self.tokens]

    @cached_property
    def wording(self) -> list[tuple[str, str]]:
        """The same as `texts`, but a JSON target gives only its values, since its keys are not wording."""
        if not self.tokenizer.options.writes_json:
            return self.texts
        return [(source, values_text(target)) for source, target in self.texts]

    @cached_property
    def copied_share(self) -> float:
        """The share of the target tokens that also stand in their source, ignoring case."""
        copied = []
        for source, target in self.sample:
            held = set(self.words(source))
            copied += [word in held for word in self.words(target)]
        return sum(copied) / len(copied)

    def words(self, tokens: Sequence[str]) -> list[str]:
        """The tokens in their normalized form, and without case."""
        return [self.tokenizer.read(token, True).word for token in tokens]

    def _at_most(self, pairs: int, tokens: int) -> list[TokenPair]:
        """Evenly spaced pairs, within both limits."""
        all_tokens = self.source_lengths.sum() + self.target_lengths.sum()
        step = max(len(self._members) / pairs, all_tokens / tokens)
        chosen = self._members[:: math.ceil(step)].tolist()
        sources, targets = self._sides
        return [(self._tokens_of(sources[member]), self._tokens_of(targets[member])) for member in chosen]

    def _tokens_of(self, ids: Ids) -> list[str]:
        """The tokens of one text, without its final `</s>`."""
        return [self._words[index] for index in ids[:-1].tolist()]


_COMMON_WORDS = 200


def training_statistics(
    corpus: CorpusProfile, vocabulary: Vocabulary, layout: Layout | None
) -> TrainingStatistics:
    sources = [source for source, _ in corpus.sample]
    texts = ["".join(corpus.tokenizer.normalized_pieces(source)) for source in sources]
    words = [LETTERS.findall(caseless(text)) for text in texts]
    # A word outside the vocabulary is too rare to tell a language by, and may be private.
    known = words_held(" ".join(vocabulary.words))
    counted = Counter(word for source in words for word in source)
    common = [
        word
        for word, count in counted.most_common(_COMMON_WORDS)
        if count > 1 and (word in known or corpus.tokenizer.splits_words)
    ]
    common_shares = [fmean(word in common for word in source) if source else 0 for source in words]
    unknown = [unknown_share(map(vocabulary.read, source), vocabulary.ids) for source in sources]
    sentences = layout.sentences if layout else split_sentences
    # Sources are prose if most end as a sentence does. In lists of facts, a full stop rarely ends anything.
    are_sentences = median(len(sentences(f"{text[-20:]} More")) for text in texts) > 1
    counts = [max(len(sentences(text)), 1) for text in texts]
    return TrainingStatistics(
        shortest=int(np.percentile(corpus.source_lengths, 1, method="lower")),
        longest=int(corpus.source_lengths.max()),
        most_sentences=int(np.percentile(counts, 98 if are_sentences else 100, method="higher")),
        most_unknown=round(float(np.percentile(unknown, 99)), 3),
        common_words=common,
        # The percentile is low, so that the usual variety among sources raises no warning.
        common_share=round(float(np.percentile(common_shares, 25)), 3),
    )


def closed_brackets(corpus: CorpusProfile) -> list[str]:
    """The brackets and quotes that the targets close whenever their source does."""
    if corpus.tokenizer.options.writes_json:  # In JSON, brackets are structure or part of a string.
        return []
    closed = []
    for pair in BRACKETS:
        using = [(source, target) for source, target in corpus.texts if marks_in(target, [pair])]
        left_open = sum(
            is_balanced(source, [pair]) and not is_balanced(target, [pair]) for source, target in using
        )
        if using and left_open <= min(STRICT_SHARE * len(corpus.texts), len(using) / 10):
            closed.append(pair)
    return closed
