"""What a search needs of one step, without the whole extended distribution."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from pgn_fairseq.network.extended import known
from pgn_fairseq.network.mixture import log_copy
from pgn_fairseq.network.model import Decoded, PointerGenerator


class Prediction(NamedTuple):
    """P(w) = exp(logits[w] + offset) + exp(log_copy_gate) * (the attention on w)."""

    logits: Tensor  # (B, K, V)
    offset: Tensor  # (B, K, 1)
    log_copy_gate: Tensor  # (B, K, 1)
    attention: Tensor  # (B, K, S)
    case_logits: Tensor  # (B, K, C, C), of the previous word; without a case predictor C is 1


class Places(NamedTuple):
    """Where a source's words stand. None of it changes from step to step."""

    ext_ids: Tensor  # (B, 1, S)
    first: Tensor  # (B, 1, S), the first position of each position's word
    is_first: Tensor  # (B, 1, S), false on padding
    columns: Tensor  # (B, 1, S), each word's place among the logits
    generable: Tensor  # (B, 1, S), 0 for a word of the vocabulary and -inf for any other


def places(ext_ids: Tensor, first: Tensor, mask: Tensor, vocab_size: int) -> Places:  # (B, S) each
    is_first = (first == torch.ones_like(first).cumsum(1) - 1) & mask
    generable = torch.where((ext_ids < vocab_size) & is_first, 0.0, -torch.inf)
    return Places(*(p[:, None] for p in (ext_ids, first, is_first, known(ext_ids, vocab_size), generable)))


def predict(network: PointerGenerator, decoded: Decoded, copy_bias: Tensor | float) -> Prediction:
    features, gate = network.read_out(decoded)
    gate = gate[..., None] - copy_bias
    logits, normalizer = network.normalized(network.linear(features, network.output_table).float())
    if network.casing is None:
        case_logits = torch.zeros_like(gate[..., None])
    else:
        case_logits = network.casing(decoded.states, decoded.inputs, decoded.previous_cases)
    offset, log_copy_gate = -F.softplus(-gate) - normalizer, -F.softplus(gate)
    return Prediction(logits, offset, log_copy_gate, decoded.attention, case_logits)


def averaged(predictions: Sequence[Prediction]) -> Prediction:
    """The mean of several networks' probabilities."""
    if len(predictions) == 1:
        return predictions[0]
    logits, offsets, gates, attention, cases = (torch.stack(p) for p in zip(*predictions, strict=True))
    share = -math.log(len(predictions))
    weights = gates.softmax(0).nan_to_num(1 / len(predictions))  # Where no network copies, any will do.
    return Prediction(
        (logits + offsets).logsumexp(0),
        torch.full_like(offsets[0], share),
        gates.logsumexp(0) + share,
        (weights * attention).sum(0),
        cases.mean(0),
    )


def source_log_probs(prediction: Prediction, at: Places) -> Tensor:  # (B, K, S)
    """The final log probability of each source word, at its first position. The others get -inf."""
    attention = prediction.attention
    mass = torch.zeros_like(attention).scatter_add(2, at.first.expand_as(attention), attention)
    generated = prediction.logits.gather(2, at.columns.expand_as(attention)) + prediction.offset
    return torch.logaddexp(generated + at.generable, log_copy(mass, at.is_first) + prediction.log_copy_gate)


def shortlist(
    network: PointerGenerator, prediction: Prediction, at: Places, of_source: Tensor, count: int
) -> tuple[Tensor, Tensor]:  # log probabilities and extended ids, (B, K, count) each
    """The likeliest words, best first. Outside the source they rank as their logits do.

    A source word may stand a second time, further down, with the generator's share alone.
    """
    logits, words = network.best_words(prediction.logits, count)
    log_probs, order = torch.cat([of_source, logits + prediction.offset], 2).topk(count)
    return log_probs, torch.cat([at.ext_ids.expand_as(of_source), words], 2).gather(2, order)
