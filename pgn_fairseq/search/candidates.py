"""The words that may follow each hypothesis, with their final probabilities."""

import torch
from torch import Tensor
from torch.nn import functional as F

from pgn_fairseq.network.mixture import log_copy
from pgn_fairseq.network.model import PointerGenerator
from pgn_fairseq.search.ensemble import Prediction
from pgn_fairseq.text.symbols import BOS, PAD, UNK


def candidates(
    network: PointerGenerator,
    prediction: Prediction,  # Its logits are overwritten.
    source_ext_ids: Tensor,  # (N, S)
    first_positions: Tensor,  # (N, S), of each position's word
    banned: Tensor,  # (N, few)
    forced: Tensor,  # (N,), the only word allowed, or PAD
    unk_penalty: float,
    count: int,
) -> tuple[Tensor, Tensor]:  # log probabilities and extended ids, (N, C) each
    """A list that holds each hypothesis's `count` best words, each once.

    Words outside the source rank as their logits do. So only the best of those, and the source's
    own words, need a final probability.
    """
    logits, offset, log_copy_gate, attention = prediction
    vocab_size = logits.size(1)

    def column(ext_ids: Tensor) -> Tensor:
        return ext_ids.masked_fill(ext_ids >= vocab_size, PAD)

    logits[:, PAD] = -torch.inf  # From here on, that column stands for every unknown word.
    mass = torch.zeros_like(attention).scatter_add_(1, first_positions, attention)
    is_first = first_positions == torch.arange(attention.size(1), device=attention.device)
    # <unk> and the forced word join the list, unless the source holds them already.
    words = torch.cat([source_ext_ids, forced.new_full((len(forced), 1), UNK), forced[:, None]], 1)
    listed = is_first & (source_ext_ids != PAD)
    unlisted = torch.cat([(words[:, :i] != words[:, i, None]).all(1, keepdim=True) for i in (-2, -1)], 1)
    copied = F.pad(log_copy(mass, listed) + log_copy_gate, (0, 2), value=-torch.inf)
    log_probs = torch.logaddexp(logits.gather(1, column(words)) + offset, copied)
    log_probs.masked_fill_(~torch.cat([listed, unlisted], 1), -torch.inf)

    free = (forced == PAD)[:, None]
    allowed = torch.where(free, (words[:, :, None] != banned[:, None]).all(2), words == forced[:, None])
    log_probs = torch.where(free & (words == UNK), log_probs - unk_penalty, log_probs)
    log_probs.masked_fill_(~allowed, -torch.inf)

    logits[:, BOS] = -torch.inf
    logits.scatter_(1, column(torch.cat([words, banned], 1)), -torch.inf)
    best_logits, best_ids = network.best_words(logits, min(count, vocab_size))
    generated = (best_logits + offset).masked_fill_(~free, -torch.inf)
    return torch.cat([log_probs, generated], 1), torch.cat([words, best_ids], 1)
