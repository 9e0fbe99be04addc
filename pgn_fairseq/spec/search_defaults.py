"""How a model reads and writes unless told otherwise. All of it follows from the training data."""

from collections import Counter
from collections.abc import Callable, Container
from dataclasses import replace
from statistics import median

import numpy as np

from pgn_fairseq.scoring.ngrams import ngrams
from pgn_fairseq.scoring.units import split_sentences
from pgn_fairseq.spec.evidence import Evidence
from pgn_fairseq.spec.limits import MAX_TARGET_TOKENS
from pgn_fairseq.spec.model import Familiar
from pgn_fairseq.spec.profile import CorpusProfile
from pgn_fairseq.spec.search import SearchSettings
from pgn_fairseq.text.case import fold
from pgn_fairseq.text.kinds import LETTERS, folded
from pgn_fairseq.text.shares import unknown_share

# For each size of n-gram, the share of the targets' own that may be repeats if that size is to be blocked.
_PAPER_BLOCKING = {3: 0.02}
_BLOCKING = {1: 0.02, 2: 0.03, **dict.fromkeys((3, 4, 5, 6), 0.02)}
# What the source says twice must then be written twice.
_BLOCKING_IF_ALL_IS_KEPT = {1: 0.0025, 2: 0.0025, **dict.fromkeys((3, 4, 5, 6), 0.01)}
_LOOPING, _FEW_LOOPS = 0.2, 0.1  # Shares of a target's trigrams, and of the targets.
_COMMON_WORDS = 200


def paper_search(corpus: CorpusProfile) -> SearchSettings:
    """Outputs may be as long as the training targets, and repeat a trigram only if those often do."""
    return SearchSettings(
        min_len=int(np.percentile(corpus.target_lengths, 5)),
        min_len_share=round(float(np.percentile(corpus.target_lengths / corpus.source_lengths, 5)), 3),
        max_len_b=min(int(1.25 * corpus.target_lengths.max()) + 5, MAX_TARGET_TOKENS),
        no_repeat_ngram_size=_blocked_size(corpus, _PAPER_BLOCKING),
        end_margin=2.0,
    )


def fitted_search(corpus: CorpusProfile, evidence: Evidence, tell: Callable[[str], None]) -> SearchSettings:
    """`paper_search`, with the rules that the targets themselves keep."""
    kinds = []
    for kind, usage in evidence.usage().items():
        suits = usage.is_copying(corpus.keeps_all) and not evidence.is_translation
        reason = "the targets are in other words than their sources" if evidence.is_translation else usage
        tell(f"{kind} {'only from the source' if suits else 'may be written freely'}: {reason}")
        kinds += [kind] * suits
    return replace(
        paper_search(corpus),
        no_repeat_ngram_size=_blocked_size(
            corpus, _BLOCKING_IF_ALL_IS_KEPT if corpus.keeps_all else _BLOCKING
        ),
        from_source=",".join(kinds) or "none",
        truncate_source_at=0 if corpus.keeps_all else int(corpus.source_lengths.max()),
        sentences_at_once=round(median(_sentence_counts(corpus))) if corpus.keeps_all else 0,
    )


def _blocked_size(corpus: CorpusProfile, rare_shares: dict[int, float]) -> int:
    """The smallest size of n-gram that the targets hardly ever repeat."""
    targets = [[fold(token)[0] for token in target] for _, target in corpus.sample]
    sound = [target for target in targets if not _loops(target)]
    if len(sound) >= (1 - _FEW_LOOPS) * len(targets):  # These are then faults of the data, not its style.
        targets = sound
    for size, rare in rare_shares.items():
        each = [ngrams(target, size) for target in targets]
        count = sum(map(len, each))
        if count - sum(len(set(own)) for own in each) <= rare * count and any(len(o) > 1 for o in each):
            return size
    return 0


def _loops(target: list[str]) -> bool:
    trigrams = ngrams(target, 3)
    return len(set(trigrams)) < (1 - _LOOPING) * len(trigrams)


def _sentence_counts(corpus: CorpusProfile) -> list[int]:
    return [max(len(split_sentences(corpus.tokenizer.decode(source))), 1) for source, _ in corpus.sample]


def familiar(corpus: CorpusProfile, vocabulary: Container[str], folds_case: bool) -> Familiar:
    sources = [source for source, _ in corpus.sample]
    words = [LETTERS.findall(folded(corpus.tokenizer.decode(source))) for source in sources]
    common = dict(Counter(word for own in words for word in own).most_common(_COMMON_WORDS))
    unknown = [unknown_share([fold(t)[0] for t in s] if folds_case else s, vocabulary) for s in sources]
    # In other sources, such as lists of facts, a full stop is rarely the end of anything.
    are_sentences = (
        median(len(split_sentences(f"{corpus.tokenizer.decode(s[-3:])} more")) for s in sources) > 1
    )
    return Familiar(
        shortest=int(np.percentile(corpus.source_lengths, 1, method="lower")),
        longest=int(corpus.source_lengths.max()),
        most_sentences=int(
            np.percentile(_sentence_counts(corpus), 98 if are_sentences else 100, method="higher")
        ),
        most_unknown=round(float(np.percentile(unknown, 99)), 3),
        common_words=list(common),
        # A low one, so that the usual variety among sources raises no warning.
        common_share=round(
            float(np.percentile([np.mean([w in common for w in o] or 0) for o in words], 25)), 3
        ),
    )
