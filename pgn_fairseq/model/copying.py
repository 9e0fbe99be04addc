"""Copying: ids for the words that only one example knows, and the blend of copying with generating.

The code has two kinds of id. In `_word_ids`, every word of the corpus has an id of its own, and those of V or
more are unknown to the model. In `_ext_ids`, an unknown word is V + k, where k is its first position in that
example's source. So there is room for any number of unknown words, and no table has to be kept.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from pgn_fairseq.text.symbols import UNK


def first_positions(
    source_ids: Tensor,  # (B, S)
    ids: Tensor,  # (B, T)
) -> tuple[Tensor, Tensor]:  # (B, T) each
    """Where each id first stands in its source, and whether it does at all."""
    ordered, positions = source_ids.sort(dim=1, stable=True)
    index = torch.searchsorted(ordered, ids.contiguous()).clamp_max(source_ids.size(1) - 1)
    return positions.gather(1, index), ordered.gather(1, index) == ids


def extend(
    word_ids: Tensor,  # (B, T), a target or the source itself
    source_word_ids: Tensor,  # (B, S)
    vocab_size: int,
    hidden_mask: Tensor | None = None,  # (B, S), known words to treat as unknown
) -> Tensor:  # (B, T)
    """Give unknown source words their extended ids. Other unknown words become `<unk>`."""
    positions, in_source = first_positions(source_word_ids, word_ids)
    unknown = word_ids >= vocab_size
    if hidden_mask is not None:
        unknown = unknown | (in_source & hidden_mask.gather(1, positions))
    return torch.where(unknown, torch.where(in_source, vocab_size + positions, UNK), word_ids)


def unknown_as_unk(ids: Tensor, vocab_size: int) -> Tensor:
    """Replace every id outside the vocabulary by `<unk>`."""
    return ids.masked_fill(ids >= vocab_size, UNK)


LEAST_ATTENTION = 1e-30


def log_copy(
    attention: Tensor,  # summed over the positions that hold a word
    in_source: Tensor,
) -> Tensor:
    """The log probability of copying a word. It is -inf only for a word that the source lacks."""
    return attention.clamp_min(LEAST_ATTENTION).log().masked_fill(~in_source, -torch.inf)


def mix(log_generated: Tensor, log_copied: Tensor, gate: Tensor) -> Tensor:
    """log(p_gen * generated + (1 - p_gen) * copied), where p_gen = sigmoid(gate) (eq. 9)."""
    return torch.logaddexp(F.logsigmoid(gate) + log_generated, F.logsigmoid(-gate) + log_copied)
