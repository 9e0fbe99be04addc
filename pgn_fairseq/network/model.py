"""The pointer-generator: encoder, bridge, decoder, attention and copy gate."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from pgn_fairseq.network.attention import attention_weights
from pgn_fairseq.network.extended import known
from pgn_fairseq.network.mixture import extended_log_probs
from pgn_fairseq.spec.network import NetworkConfig
from pgn_fairseq.text.symbols import PAD


class Encoded(NamedTuple):
    states: Tensor  # (B, S, 2H)
    keys: Tensor  # (B, S, 2H)
    ext_ids: Tensor  # (B, S)
    mask: Tensor  # (B, S)
    bridged: Tensor  # (B, L, 2H), where the decoder starts


class DecoderState(NamedTuple):
    hidden: Tensor  # (B, K, L, 2H)
    coverage: Tensor  # (B, K, S), attention summed over earlier steps


class Decoded(NamedTuple):
    """The leading axes are (B, T) after a full pass and (B, K) after a step."""

    inputs: Tensor  # (..., E)
    states: Tensor  # (..., 2H)
    context: Tensor  # (..., 2H)
    attention: Tensor  # (..., S)


class PointerGenerator(nn.Module):
    def __init__(self, config: NetworkConfig, vocab_size: int) -> None:
        super().__init__()
        self.config, self.vocab_size = config, vocab_size
        embed, hidden, width = config.embed_dim, config.hidden_dim, 2 * config.hidden_dim
        input_dims = [embed] + [width] * (config.layers - 1)
        output_dim = config.untied_output_dim or embed

        # Rows of length 1 suit the softmax, but GRUs learn much sooner from inputs of about 0.5 each.
        self.input_scale = 1.0 if config.untied_output_dim else 0.5 * embed**0.5
        self.embedding = nn.Parameter(torch.randn(vocab_size, embed) * 0.5 / self.input_scale)
        self.encoder = nn.ModuleList(
            nn.GRU(d, hidden, batch_first=True, bidirectional=True) for d in input_dims
        )
        self.bridge_forward, self.bridge_backward = nn.LayerNorm(hidden), nn.LayerNorm(hidden)
        self.read = None if config.no_selective_read else nn.Linear(width, embed, bias=False)
        self.decoder = nn.ModuleList(nn.GRU(d, width, batch_first=True) for d in input_dims)
        self.key, self.query = nn.Linear(width, width, bias=False), nn.Linear(width, width)
        self.v = nn.Parameter(torch.randn(width) * width**-0.5)
        self.w_c = None if config.no_coverage else nn.Parameter(torch.zeros(width))
        self.output = nn.Linear(2 * width, output_dim)
        self.gate = None if config.no_copy else nn.Linear(2 * width + embed, 1)
        self.untied = None
        if config.untied_output_dim:
            self.untied = nn.Parameter(torch.randn(vocab_size, output_dim) * output_dim**-0.5)

    @property
    def output_table(self) -> Tensor:  # (V, D)
        return self.embedding if self.untied is None else self.untied

    def encode(self, source_ext_ids: Tensor) -> Encoded:  # (B, S), padded on the right
        mask = source_ext_ids != PAD
        states, bridged = self.embed(source_ext_ids), []
        for gru in self.encoder:
            states, (forward, backward) = self.run_gru(gru, self.drop(states), mask, None)
            bridged.append(torch.cat([self.bridge_forward(forward), self.bridge_backward(backward)], -1))
        keys = self.linear(states, self.key.weight)
        return Encoded(states, keys, source_ext_ids, mask, torch.stack(bridged, 1))

    def decode(self, previous_ext_ids: Tensor, encoded: Encoded) -> Decoded:  # (B, T), padded on the right
        """All steps at once. The context is not fed back, so only the coverage is sequential."""
        mask = previous_ext_ids != PAD
        states = inputs = self.decoder_inputs(previous_ext_ids, encoded)
        for layer, gru in enumerate(self.decoder):
            states, _ = self.run_gru(gru, self.drop(states), mask, encoded.bridged[None, :, layer])
        attention = self.attend_all(self.linear(states, self.query.weight, self.query.bias), mask, encoded)
        return Decoded(inputs, states, attention.to(encoded.states.dtype) @ encoded.states, attention)

    def start(self, encoded: Encoded, beam: int) -> DecoderState:
        batch, length = encoded.mask.shape
        coverage = torch.zeros(batch, beam, length, device=encoded.mask.device)
        return DecoderState(encoded.bridged[:, None].repeat(1, beam, 1, 1), coverage)

    def step(
        self,
        previous_ext_ids: Tensor,  # (B, K)
        encoded: Encoded,
        state: DecoderState,
    ) -> tuple[Decoded, DecoderState]:
        """One step for K hypotheses of each source."""
        states = inputs = self.decoder_inputs(previous_ext_ids, encoded)
        hidden = []
        for layer, gru in enumerate(self.decoder):
            states = self.step_gru(gru, self.drop(states), state.hidden[:, :, layer])
            hidden.append(states)
        attention = self.attend(
            self.linear(states, self.query.weight, self.query.bias), state.coverage, encoded
        )
        decoded = Decoded(inputs, states, attention.to(encoded.states.dtype) @ encoded.states, attention)
        return decoded, DecoderState(torch.stack(hidden, 2), state.coverage + attention)

    def decoder_inputs(self, previous_ext_ids: Tensor, encoded: Encoded) -> Tensor:  # (B, T) -> (B, T, E)
        """The previous word's vector, plus the selective read (after Gu et al. 2016)."""
        inputs = self.embed(previous_ext_ids)
        if self.read is None:
            return inputs
        holds = previous_ext_ids[:, :, None] == encoded.ext_ids[:, None]
        weights = holds / holds.sum(-1, keepdim=True).clamp_min(1)
        return inputs + self.linear(weights.to(encoded.states.dtype) @ encoded.states, self.read.weight)

    def read_out(self, decoded: Decoded) -> tuple[Tensor, Tensor]:  # (..., D), (...)
        """o_t, and the logit of p_gen in fp32. Without copying that logit is +inf."""
        seen = self.drop(torch.cat([decoded.states, decoded.context], -1))
        features = self.linear(seen, self.output.weight, self.output.bias)
        if self.gate is None:
            return features, features.new_full(features.shape[:-1], torch.inf, dtype=torch.float32)
        return features, self.gate(torch.cat([seen, decoded.inputs], -1)).squeeze(-1).float()

    def log_probs(self, decoded: Decoded, encoded: Encoded) -> Tensor:  # (B, T, V + S)
        features, gate = self.read_out(decoded)
        logits = self.linear(features, self.output_table)
        return extended_log_probs(logits, gate, decoded.attention, encoded.ext_ids)

    def embed(self, ext_ids: Tensor) -> Tensor:
        return self.look_up(known(ext_ids, self.vocab_size)) * self.input_scale

    def drop(self, values: Tensor) -> Tensor:
        return F.dropout(values, self.config.dropout, self.training)

    @property
    def coverage_vector(self) -> Tensor:  # (2H,)
        return torch.zeros_like(self.v) if self.w_c is None else self.w_c

    # The hot spots. `kernels.FastPointerGenerator` replaces these and nothing else.

    def look_up(self, ids: Tensor) -> Tensor:
        return F.embedding(ids, self.embedding)

    def linear(self, inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        return F.linear(inputs, weight, bias)

    def run_gru(
        self,
        gru: Any,
        inputs: Tensor,  # (B, T, width)
        mask: Tensor,  # (B, T)
        initial: Tensor | None,  # (directions, B, H)
    ) -> tuple[Tensor, Tensor]:  # (B, T, directions * H), zero on padding; last states, shaped like `initial`
        packed = pack_padded_sequence(inputs, mask.sum(1).cpu(), batch_first=True, enforce_sorted=False)
        outputs, last = gru(packed, None if initial is None else initial.to(inputs.dtype).contiguous())
        return pad_packed_sequence(outputs, batch_first=True, total_length=mask.size(1))[0], last

    def step_gru(self, gru: Any, inputs: Tensor, hidden: Tensor) -> Tensor:  # (B, K, width) each
        outputs, _ = gru(
            inputs.flatten(0, 1)[:, None], hidden.flatten(0, 1)[None].to(inputs.dtype).contiguous()
        )
        return outputs.view_as(hidden)

    def attend(self, queries: Tensor, coverage: Tensor, encoded: Encoded) -> Tensor:  # (B, K, S)
        return attention_weights(queries, encoded.keys, coverage, encoded.mask, self.coverage_vector, self.v)

    def attend_all(
        self, queries: Tensor, mask: Tensor, encoded: Encoded
    ) -> Tensor:  # (B, T, S), zero on padding
        coverage = torch.zeros_like(encoded.mask[:, None], dtype=torch.float32)
        steps = []
        for query in queries.split(1, dim=1):
            steps.append(self.attend(query, coverage, encoded))
            coverage = coverage + steps[-1]
        return torch.cat(steps, 1) * mask[..., None]

    def vocab_log_probs(self, features: Tensor, ids: Tensor) -> tuple[Tensor, Tensor]:  # (N, D), (N,)
        """log P_vocab of the given words, and its mean over the vocabulary."""
        log_probs = self.linear(features, self.output_table).float().log_softmax(-1)
        return log_probs.gather(1, ids[:, None]).squeeze(1), log_probs.mean(1)

    def log_normalizer(self, logits: Tensor) -> Tensor:  # (N, V) -> (N,)
        return logits.logsumexp(1)

    def best_words(self, logits: Tensor, count: int) -> tuple[Tensor, Tensor]:  # (N, V) -> (N, count) each
        best = logits.topk(count, dim=1)
        return best.values, best.indices
