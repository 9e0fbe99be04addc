"""The terms of the loss for each target token. Only the gold word's probability is computed."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from pgn_fairseq.model.attention import context_vectors, coverage_loss
from pgn_fairseq.model.copying import log_copy, mix, unknown_as_unk
from pgn_fairseq.model.paper import PaperNetwork
from pgn_fairseq.model.tensors import SourceBatch
from pgn_fairseq.text.case import UNCASED
from pgn_fairseq.text.symbols import EOS, PAD


class TargetBatch(NamedTuple):
    """Padded on the right."""

    ext_ids: Tensor  # (B, T)
    cases: Tensor  # (B, T)


class TokenLosses(NamedTuple):
    """Each field is (N,), with one value for each real token of the batch."""

    nll: Tensor  # Of the word, whatever its case.
    uniform: Tensor  # -log(p_gen * P_vocab(w)), averaged over the vocabulary
    coverage: Tensor
    case: Tensor  # -log P(case) of the word before
    p_gen: Tensor

    def total(self, label_smoothing: float, coverage_weight: float) -> Tensor:
        """Label smoothing moves part of the target to generating any word, so it restrains copying too."""
        words = (1 - label_smoothing) * self.nll.sum() + label_smoothing * self.uniform.sum()
        total = words + self.case.sum()
        return total + coverage_weight * self.coverage.sum() if coverage_weight else total


def shift_right(target_ids: Tensor) -> Tensor:  # (B, T) -> (B, T)
    """The decoder's inputs. As in fairseq, the first is `</s>`."""
    return F.pad(target_ids, (1, -1), value=EOS).masked_fill(target_ids == PAD, PAD)


def real_rows(target_ids: Tensor) -> Tensor:  # (B, T) -> (N,)
    """Where the real tokens stand among the B * T places."""
    return (target_ids != PAD).flatten().nonzero().squeeze(1)


def token_losses(
    network: PaperNetwork, sources: SourceBatch, targets: TargetBatch, rows: Tensor | None = None
) -> TokenLosses:
    """`rows` is `real_rows` of the targets. Training passes it in, so as not to wait for a GPU."""
    if rows is None:
        rows = real_rows(targets.ext_ids)
    target_ext_ids = targets.ext_ids
    if network.config.no_copy:
        target_ext_ids = unknown_as_unk(target_ext_ids, network.vocab_size)
    encoded = network.encode(sources)
    decoded = network.decode(shift_right(target_ext_ids), encoded)
    context = context_vectors(decoded.attention, encoded.states)

    # From here on, padding is left out, and the N real tokens of the batch stand in one row.
    def of_real_tokens(values: Tensor) -> Tensor:
        return values.flatten(0, 1).index_select(0, rows)

    examples = rows // target_ext_ids.size(1)
    steps = rows % target_ext_ids.size(1)
    gold = target_ext_ids[examples, steps]
    features, gate = network.read_out(*map(of_real_tokens, (decoded.inputs, decoded.states, context)))
    generated, mean_generated = network.operators.vocab_log_probs(
        features, network.output_table, unknown_as_unk(gold, network.vocab_size)
    )
    holds_gold = sources.ext_ids[examples] == gold[:, None]
    copied = log_copy((of_real_tokens(decoded.attention) * holds_gold).sum(1), holds_gold.any(1))
    generated = generated.masked_fill(gold >= network.vocab_size, -torch.inf)
    return TokenLosses(
        nll=-mix(generated, copied, gate),
        uniform=-(F.logsigmoid(gate) + mean_generated),
        coverage=coverage_loss(decoded.attention)[examples, steps],
        case=_case_losses(decoded.case_logits, targets.cases, examples, steps),
        p_gen=gate.sigmoid(),
    )


def _case_losses(logits: Tensor, cases: Tensor, examples: Tensor, steps: Tensor) -> Tensor:  # (N,)
    if not logits.numel():
        return torch.zeros_like(steps, dtype=torch.float32)
    # A word's case is predicted one step late, so the cases are shifted by one and by two.
    cases = F.pad(cases, (2, 0), value=UNCASED)
    before, gold = cases[examples, steps], cases[examples, steps + 1]
    return F.cross_entropy(logits[examples, steps, before], gold, reduction="none")
