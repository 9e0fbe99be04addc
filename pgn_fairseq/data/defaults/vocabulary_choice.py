"""Which words a new model knows."""

from collections.abc import Sequence

import numpy as np

from pgn_fairseq.text.json_tokens import is_structure
from pgn_fairseq.text.symbols import SPECIAL_WORDS
from pgn_fairseq.text.tokenizers import Tokenizer


def choose_vocabulary(
    tokens: Sequence[str],
    counts: np.ndarray,  # How often each token occurs in training.
    pair_counts: np.ndarray,  # How many training pairs hold each token.
    tokenizer: Tokenizer,
    folds_case: bool,
    size: int,
    min_pairs: int,
) -> list[str]:
    """At most `size` words, control symbols included, commonest first. Ties go by spelling."""
    ids: dict[str, int] = {}
    word_ids = np.array(
        [ids.setdefault(tokenizer.read(token, folds_case).word, len(ids)) for token in tokens]
    )
    words = list(ids)
    word_counts = np.bincount(word_ids, counts)
    # Two spellings of a word often stand in the same pair, so adding their counts of pairs would overcount.
    pairs = np.zeros(len(words), np.int64)
    np.maximum.at(pairs, word_ids, pair_counts)

    eligible = set(np.flatnonzero(pairs >= min_pairs).tolist()) - set(range(len(SPECIAL_WORDS)))
    # A key of a JSON object cannot be copied, so even a rare one needs its place.
    keys: set[int] = set()
    if tokenizer.options.writes_json:
        keys = {index for index in np.flatnonzero(pairs).tolist() if is_structure(words[index])}
    ranked = sorted(eligible | keys, key=lambda index: (index not in keys, -word_counts[index], words[index]))
    return [*SPECIAL_WORDS, *(words[index] for index in ranked)][:size]
