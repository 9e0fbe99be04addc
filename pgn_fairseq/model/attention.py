"""Additive attention with coverage (See et al. 2017, eq. 10 to 12)."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from pgn_fairseq.model.copying import LEAST_ATTENTION


def attention_weights(
    queries: Tensor,  # (B, K, A), W_s s_t + b
    keys: Tensor,  # (B, S, A), W_h h_i
    coverage: Tensor,  # (B, K, S)
    source_mask: Tensor,  # (B, S)
    w_c: Tensor,  # (A,)
    v: Tensor,  # (A,)
) -> Tensor:  # (B, K, S), fp32
    """One step for K hypotheses that share a source."""
    features = keys[:, None] + queries[:, :, None] + coverage[..., None].to(keys.dtype) * w_c.to(keys.dtype)
    energies = (features.tanh() @ v).float()
    return energies.masked_fill(~source_mask[:, None], -torch.inf).softmax(-1)


def all_attention_weights(
    queries: Tensor,  # (B, T, A)
    keys: Tensor,  # (B, S, A)
    target_mask: Tensor,  # (B, T)
    source_mask: Tensor,  # (B, S)
    w_c: Tensor,  # (A,)
    v: Tensor,  # (A,)
    one_step: Callable[..., Tensor] = attention_weights,
) -> Tensor:  # (B, T, S), fp32, zero on padding
    """This goes step by step, since each step's attention adds to the coverage of the next."""
    coverage = torch.zeros_like(source_mask[:, None], dtype=torch.float32)
    steps = []
    for query in queries.split(1, dim=1):
        steps.append(one_step(query, keys, coverage, source_mask, w_c, v))
        coverage = coverage + steps[-1]
    return torch.cat(steps, 1) * target_mask[..., None]


def reweighed(attention: Tensor, bias: Tensor, source_mask: Tensor) -> Tensor:  # (B, T, S), (B, S)
    """The attention times exp(bias), normalized again."""
    energies = attention.clamp_min(LEAST_ATTENTION).log() + bias
    return torch.where(source_mask[:, None], energies, -torch.inf).softmax(-1)


def context_vectors(attention: Tensor, states: Tensor) -> Tensor:  # (B, T, S), (B, S, 2H) -> (B, T, 2H)
    """The encoder's states, weighted by the attention (eq. 3)."""
    return attention.to(states.dtype) @ states


def coverage_before(attention: Tensor) -> Tensor:  # (B, T, S) -> (B, T, S)
    """The attention summed over earlier steps only, which is zero at the first step."""
    return F.pad(attention.cumsum(1), (0, 0, 1, -1))


def coverage_loss(attention: Tensor) -> Tensor:  # (B, T, S) -> (B, T)
    """How much of each step's attention falls where attention has been already."""
    return torch.minimum(attention, coverage_before(attention)).sum(-1)
