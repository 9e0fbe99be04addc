"""Word hiding: known words pose as unknown ones, so that the model learns to copy."""

import numpy as np

from pgn_fairseq.text.symbols import SPECIAL_WORDS

# The commonest words come first in the vocabulary. They carry the grammar, and are never unknown in use.
_NEVER_HIDDEN = 0.02


def hidden_words(
    source_word_ids: np.ndarray,  # (B, S)
    example_ids: np.ndarray,  # (B,)
    vocab_size: int,
    share: float,
    seed: int,
    update: int,
) -> np.ndarray:  # (B, S)
    """Pick distinct words to hide, on the CPU. The draw depends on neither the batch nor the process."""
    hidden = np.zeros(source_word_ids.shape, bool)
    first_hidable = len(SPECIAL_WORDS) + int(_NEVER_HIDDEN * vocab_size)
    for row, (example, words) in enumerate(zip(example_ids.tolist(), source_word_ids, strict=True)):
        real = words >= first_hidable
        types, occurrences = np.unique(words[real], return_inverse=True)
        draws = np.random.default_rng([seed, update, example]).random(len(types))
        hidden[row, real] = draws[occurrences] < share
    return hidden
