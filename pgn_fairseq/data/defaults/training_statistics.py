"""What the training texts were like, so that a model can tell when an input or an output is not."""

from collections import Counter
from statistics import fmean, median

import numpy as np

from pgn_fairseq.data.defaults.profile import CorpusProfile
from pgn_fairseq.settings.jobs import STRICT_SHARE
from pgn_fairseq.settings.model_spec import TrainingStatistics
from pgn_fairseq.text.brackets import BRACKETS, is_balanced, marks_in
from pgn_fairseq.text.layout import Layout
from pgn_fairseq.text.normalization import caseless
from pgn_fairseq.text.segmentation import LETTERS, split_sentences
from pgn_fairseq.text.vocabulary import Vocabulary, unknown_share

_COMMON_WORDS = 200


def training_statistics(
    corpus: CorpusProfile, vocabulary: Vocabulary, layout: Layout | None
) -> TrainingStatistics:
    sources = [source for source, _ in corpus.sample]
    texts = ["".join(corpus.tokenizer.normalized_pieces(source)) for source in sources]
    words = [LETTERS.findall(caseless(text)) for text in texts]
    common = dict(Counter(word for source in words for word in source).most_common(_COMMON_WORDS))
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
        common_words=list(common),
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
