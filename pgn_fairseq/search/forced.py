"""Following a given output through the network: for traces, alignments and scoring references."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from pgn_fairseq.network.loss import gold_terms
from pgn_fairseq.network.model import PointerGenerator


class Followed(NamedTuple):
    log_probs: Tensor  # (T,)
    p_gen: Tensor  # (T,)
    copy_share: Tensor  # (T,), the part of each word's probability that came from copying
    attention: Tensor  # (T, S)


@torch.no_grad()
def follow(
    networks: Sequence[PointerGenerator],
    source_ext_ids: Tensor,  # (S,)
    output_ext_ids: Tensor,  # (T,)
    copy_bias: float = 0.0,
) -> Followed:
    generated, copied, p_gen, attention = [], [], [], []
    for network in networks:
        terms = gold_terms(network, source_ext_ids[None], output_ext_ids[None])
        gate = terms.gate - copy_bias
        generated.append(F.logsigmoid(gate) + terms.generated)
        copied.append(F.logsigmoid(-gate) + terms.copied)
        p_gen.append(gate.sigmoid())
        attention.append(terms.attention[0])
    total = torch.stack(generated + copied).logsumexp(0)
    copy_share = (torch.stack(copied).logsumexp(0) - total).exp()
    return Followed(
        total - math.log(len(networks)),
        torch.stack(p_gen).mean(0),
        copy_share,
        torch.stack(attention).mean(0),
    )
