"""One or more networks stepping through a batch together."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from pgn_fairseq.network.model import DecoderState, Encoded, PointerGenerator


class Prediction(NamedTuple):
    """P(w) = exp(logits[w] + offset) + exp(log_copy_gate) * (the attention on w), for N hypotheses."""

    logits: Tensor  # (N, V)
    offset: Tensor  # (N, 1)
    log_copy_gate: Tensor  # (N, 1)
    attention: Tensor  # (N, S)


class Ensemble:
    """Holds each source once, however many hypotheses it has. The networks' probabilities are averaged."""

    def __init__(
        self, networks: Sequence[PointerGenerator], source_ext_ids: Tensor, beam: int, copy_bias: float
    ) -> None:
        self.networks, self._copy_bias = networks, copy_bias
        self._encoded = [network.encode(source_ext_ids.clone()) for network in networks]
        self._states = [network.start(e, beam) for network, e in zip(networks, self._encoded, strict=True)]

    def step(self, previous_ext_ids: Tensor) -> Prediction:  # (B, K)
        predictions = [self._step_one(index, previous_ext_ids) for index in range(len(self.networks))]
        if len(predictions) == 1:
            return predictions[0]
        logits, offsets, gates, attention = (torch.stack(parts) for parts in zip(*predictions, strict=True))
        share = -math.log(len(predictions))
        # Where no network copies, any weights will do.
        weights = gates.softmax(0).nan_to_num()
        return Prediction(
            (logits + offsets).logsumexp(0),
            torch.full_like(offsets[0], share),
            gates.logsumexp(0) + share,
            (weights * attention).sum(0),
        )

    def _step_one(self, index: int, previous_ext_ids: Tensor) -> Prediction:
        network = self.networks[index]
        decoded, self._states[index] = network.step(
            previous_ext_ids, self._encoded[index], self._states[index]
        )
        features, gate = network.read_out(decoded)
        gate = gate.view(-1, 1) - self._copy_bias
        logits = network.linear(features.flatten(0, 1), network.output_table).float()
        offset = F.logsigmoid(gate) - network.log_normalizer(logits)[:, None]
        return Prediction(logits, offset, F.logsigmoid(-gate), decoded.attention.flatten(0, 1))

    def excess_coverage(self) -> Tensor:  # (B, K)
        """Attention above 1, summed over the source (Gehrmann et al. 2018)."""
        coverage = torch.stack([state.coverage for state in self._states]).mean(0)
        return (coverage - 1).relu().sum(-1)

    def keep(self, sentences: Tensor, parents: Tensor) -> None:  # (B',), (B', K)
        """Go on with these hypotheses. Only a source that changes its place is copied."""
        self._states = [
            DecoderState(*(part[sentences[:, None], parents] for part in s)) for s in self._states
        ]
        if len(sentences) < len(self._encoded[0].mask):
            moved = (sentences != torch.arange(len(sentences), device=sentences.device)).nonzero().squeeze(1)
            for encoded in self._encoded:
                for part in encoded:
                    part[moved] = part[sentences[moved]]
            self._encoded = [Encoded(*(part[: len(sentences)] for part in e)) for e in self._encoded]
