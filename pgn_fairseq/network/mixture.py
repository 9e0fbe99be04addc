"""Blending generating and copying (See et al. 2017, eq. 9), in log space and fp32."""

import torch
from torch import Tensor
from torch.nn import functional as F

LEAST_ATTENTION = 1e-30


def log_copy(
    attention: Tensor,  # summed over the positions that hold a word
    in_source: Tensor,
) -> Tensor:
    """Exactly -inf for a word that is not there, and finite, with its gradient, for one that is."""
    return attention.clamp_min(LEAST_ATTENTION).log().masked_fill(~in_source, -torch.inf)


def mix(log_generated: Tensor, log_copied: Tensor, gate: Tensor) -> Tensor:
    """log(p_gen * generated + (1 - p_gen) * copied), where p_gen = sigmoid(gate)."""
    return torch.logaddexp(F.logsigmoid(gate) + log_generated, F.logsigmoid(-gate) + log_copied)


def extended_log_probs(
    vocab_logits: Tensor,  # (B, T, V)
    gate: Tensor,  # (B, T)
    attention: Tensor,  # (B, T, S)
    source_ext_ids: Tensor,  # (B, S)
) -> Tensor:  # (B, T, V + S)
    """The whole distribution. Extended ids that the example does not use get -inf."""
    generated = F.pad(vocab_logits.float().log_softmax(-1), (0, attention.size(-1)), value=-torch.inf)
    index = source_ext_ids[:, None].expand_as(attention)
    # Adding lets a repeated word collect the attention of all its positions.
    mass = torch.zeros_like(generated).scatter_add(2, index, attention)
    in_source = torch.zeros_like(generated, dtype=torch.bool).scatter(2, index, True)
    return mix(generated, log_copy(mass, in_source), gate[..., None])
