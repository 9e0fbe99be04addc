"""Word hiding: known words pose as unknown ones, so that the model learns to copy."""

import numpy as np
import torch
from torch import Tensor

from pgn_fairseq.text.symbols import SPECIAL_WORDS


def hidden_words(
    source_word_ids: Tensor,  # (B, S)
    example_ids: Tensor,  # (B,)
    share: float,
    seed: int,
    update: int,
) -> Tensor:  # (B, S)
    """Pick word types to hide. An example's draw does not depend on its batch or its process."""
    hidden = np.zeros(source_word_ids.shape, bool)
    for row, (example, words) in enumerate(
        zip(example_ids.tolist(), source_word_ids.cpu().numpy(), strict=True)
    ):
        real = words >= len(SPECIAL_WORDS)
        types, occurrences = np.unique(words[real], return_inverse=True)
        draws = np.random.default_rng([seed, update, example]).random(len(types))
        hidden[row, real] = draws[occurrences] < share
    return torch.from_numpy(hidden).to(source_word_ids.device)
