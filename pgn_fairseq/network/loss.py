"""The terms of the loss for each target token. Only the gold word's probability is computed."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from pgn_fairseq.network.attention import coverage_loss
from pgn_fairseq.network.extended import known
from pgn_fairseq.network.mixture import log_copy, mix
from pgn_fairseq.network.model import Decoded, PointerGenerator
from pgn_fairseq.text.symbols import EOS, PAD


class GoldTerms(NamedTuple):
    generated: Tensor  # (N,), log P_vocab of the gold word
    copied: Tensor  # (N,), log of the attention on it
    gate: Tensor  # (N,), the logit of p_gen
    mean_generated: Tensor  # (N,), log P_vocab averaged over the vocabulary
    attention: Tensor  # (B, T, S)


class TokenLosses(NamedTuple):
    """Each is (N,), in the order of the real tokens of the batch."""

    nll: Tensor
    uniform: Tensor  # -log(p_gen * P_vocab(w)), averaged over the vocabulary
    coverage: Tensor
    p_gen: Tensor

    def total(self, label_smoothing: float, coverage_weight: float) -> Tensor:
        """Smoothing moves part of the target to generating any word, so it tempers copying too."""
        total = (1 - label_smoothing) * self.nll.sum() + label_smoothing * self.uniform.sum()
        return total + coverage_weight * self.coverage.sum() if coverage_weight else total


def shift_right(target_ids: Tensor) -> Tensor:  # (B, T) -> (B, T)
    """The decoder's inputs. As in fairseq, the first is `</s>`."""
    return F.pad(target_ids, (1, -1), value=EOS).masked_fill(target_ids == PAD, PAD)


def gold_terms(
    network: PointerGenerator,
    source_ext_ids: Tensor,  # (B, S)
    target_ext_ids: Tensor,  # (B, T)
) -> GoldTerms:
    if network.config.no_copy:
        target_ext_ids = known(target_ext_ids, network.vocab_size)
    decoded = network.decode(shift_right(target_ext_ids), network.encode(source_ext_ids))
    examples, steps = (target_ext_ids != PAD).nonzero(as_tuple=True)
    rows = examples * target_ext_ids.size(1) + steps
    real = Decoded(*(part.flatten(0, 1).index_select(0, rows) for part in decoded))
    gold = target_ext_ids[examples, steps]

    features, gate = network.read_out(real)
    generated, mean_generated = network.vocab_log_probs(features, known(gold, network.vocab_size))
    holds_gold = source_ext_ids[examples] == gold[:, None]
    copied = log_copy((real.attention * holds_gold).sum(1), holds_gold.any(1))
    generated = generated.masked_fill(gold >= network.vocab_size, -torch.inf)
    return GoldTerms(generated, copied, gate, mean_generated, decoded.attention)


def token_losses(network: PointerGenerator, source_ext_ids: Tensor, target_ext_ids: Tensor) -> TokenLosses:
    terms = gold_terms(network, source_ext_ids, target_ext_ids)
    return TokenLosses(
        nll=-mix(terms.generated, terms.copied, terms.gate),
        uniform=-(F.logsigmoid(terms.gate) + terms.mean_generated),
        coverage=coverage_loss(terms.attention)[target_ext_ids != PAD],
        p_gen=terms.gate.sigmoid(),
    )
