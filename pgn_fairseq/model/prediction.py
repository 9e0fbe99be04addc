"""What a search needs of one step, computed without the whole distribution over the extended vocabulary.

Only the shortlist can be generated, which is the first N words of the vocabulary. Any other word of the
source can still be copied.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from pgn_fairseq.model.attention import context_vectors
from pgn_fairseq.model.copying import first_positions, log_copy
from pgn_fairseq.model.paper import PaperNetwork
from pgn_fairseq.model.tensors import DecoderOutput, EncoderOutput
from pgn_fairseq.text.symbols import PAD


class Prediction(NamedTuple):
    """P(w) = exp(the logit of w + offset) + exp(log_copy_gate) * (the attention on w)."""

    logits: Tensor  # (B, K, N)
    offset: Tensor  # (B, K, 1)
    log_copy_gate: Tensor  # (B, K, 1)
    attention: Tensor  # (B, K, S)
    case_logits: Tensor  # (B, K, C, C), of the previous word; without a case predictor C is 1


class SourcePlaces(NamedTuple):
    """Where a source's words stand. None of it changes from step to step."""

    ext_ids: Tensor  # (B, 1, S)
    first: Tensor  # (B, 1, S), the first position of each position's word
    is_first: Tensor  # (B, 1, S), false on padding
    is_listed: Tensor  # (B, 1, S), true at the first position of a word of the shortlist
    in_source: Tensor  # (B, 1, N), for each word of the shortlist


def source_places(ext_ids: Tensor, first: Tensor, shortlist: int) -> SourcePlaces:  # (B, S) each
    is_first = (first == torch.ones_like(first).cumsum(1) - 1) & (ext_ids != PAD)
    is_listed = is_first & (ext_ids < shortlist)
    in_source = is_first.new_zeros(len(ext_ids), shortlist).scatter(1, ext_ids.where(is_listed, PAD), True)
    in_source[:, PAD] = False
    return SourcePlaces(*(part[:, None] for part in (ext_ids, first, is_first, is_listed, in_source)))


def predict(
    network: PaperNetwork,
    decoded: DecoderOutput,
    encoded: EncoderOutput,
    shortlist: int,
    copy_bias: float,
) -> Prediction:
    context = context_vectors(decoded.attention, encoded.states)
    features, gate = network.read_out(decoded.inputs, decoded.states, context)
    gate = gate[..., None] - copy_bias
    logits = network.operators.linear(features, network.output_table[:shortlist]).float()
    case_logits = decoded.case_logits if decoded.case_logits.numel() else torch.zeros_like(gate[..., None])
    offset = F.logsigmoid(gate) - network.operators.log_normalizer(logits)
    log_copy_gate = F.logsigmoid(-gate)
    return Prediction(logits, offset, log_copy_gate, decoded.attention, case_logits)


def averaged(predictions: Sequence[Prediction]) -> Prediction:
    """The mean of several networks' probabilities."""
    if len(predictions) == 1:
        return predictions[0]
    logits, offsets, gates, attention, cases = map(torch.stack, zip(*predictions, strict=True))
    share = -math.log(len(predictions))
    weights = gates.softmax(0).nan_to_num(1 / len(predictions))  # This is NaN where no network copies.
    return Prediction(
        (logits + offsets).logsumexp(0),
        torch.full_like(offsets[0], share),
        gates.logsumexp(0) + share,
        (weights * attention).sum(0),
        cases.mean(0),
    )


def source_log_probs(prediction: Prediction, places: SourcePlaces) -> Tensor:  # (B, K, S)
    """The final log probability of each source word, at its first position. The others get -inf."""
    attention = prediction.attention
    mass = torch.zeros_like(attention).scatter_add(2, places.first.expand_as(attention), attention)
    copied = log_copy(mass, places.is_first) + prediction.log_copy_gate
    columns = places.ext_ids.where(places.is_listed, PAD).expand_as(attention)
    generated = prediction.logits.gather(2, columns) + prediction.offset
    return torch.logaddexp(generated.where(places.is_listed, -torch.inf), copied)


def likeliest(
    network: PaperNetwork, prediction: Prediction, places: SourcePlaces, of_source: Tensor, count: int
) -> tuple[Tensor, Tensor]:  # extended ids and log probabilities, (B, K, count) each
    """The best come first. Words outside the source rank as their logits do, so only the top ones compete."""
    logits, words = network.operators.best_words(prediction.logits, count)
    is_in_source = places.in_source.expand_as(prediction.logits).gather(2, words)
    generated = (logits + prediction.offset).masked_fill(is_in_source, -torch.inf)
    log_probs, order = torch.cat([of_source, generated], 2).topk(count)
    words = torch.cat([places.ext_ids.expand_as(of_source), words], 2).gather(2, order)
    return words.where(log_probs > -torch.inf, PAD), log_probs


def log_probs_of(
    words: Tensor,  # (B, M)
    logits: Tensor,  # (B, K, N)
    offset: Tensor,  # (B, K, 1)
    of_source: Tensor,  # (B, K, S)
    source_ext_ids: Tensor,  # (B, S)
) -> Tensor:  # (B, K, M)
    positions, in_source = first_positions(source_ext_ids, words)
    shape, shortlist = (*logits.shape[:2], -1), logits.size(2)
    generated = logits.gather(2, words.clamp_max(shortlist - 1)[:, None].expand(shape)) + offset
    generated = generated.where((words < shortlist)[:, None], -torch.inf)
    copied = of_source.gather(2, positions[:, None].expand(shape))
    return copied.where((in_source & (words != PAD))[:, None], generated)
