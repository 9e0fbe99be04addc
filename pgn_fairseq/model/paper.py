"""The pointer-generator network with coverage (See et al. 2017), on GRUs. Equation numbers are the paper's.

The context is not fed back into the decoder. So in training, one GRU call gives all the decoder's states, and
only the coverage has to be computed step by step.
"""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pgn_fairseq.model.copying import unknown_as_unk
from pgn_fairseq.model.operators import Operators
from pgn_fairseq.model.tensors import DecoderOutput, DecoderState, EncoderOutput, SourceBatch
from pgn_fairseq.settings.network import NetworkConfig
from pgn_fairseq.text.symbols import PAD


class PaperNetwork(nn.Module):
    def __init__(self, config: NetworkConfig, vocab_size: int, operators: Operators) -> None:
        super().__init__()
        self.config, self.vocab_size, self.operators = config, vocab_size, operators
        # A stored optimizer state lists the weights in the order of their creation, so that order must stay.
        self.build_encoder()
        self.build_decoder()

    def build_encoder(self) -> None:
        embed, hidden = self.config.embed_dim, self.config.hidden_dim
        # Rows of length 1 suit the softmax, but GRUs learn much sooner from inputs of about 0.5 each.
        self.input_scale = 1.0 if self.config.untied_output_dim else 0.5 * embed**0.5
        self.embedding = nn.Parameter(torch.randn(self.vocab_size, embed) * 0.5 / self.input_scale)
        self.encoder = nn.ModuleList(
            nn.GRU(size, hidden, batch_first=True, bidirectional=True) for size in self._layer_input_sizes
        )
        self.bridge_forward = nn.LayerNorm(hidden)
        self.bridge_backward = nn.LayerNorm(hidden)

    def build_decoder(self) -> None:
        config = self.config
        embed, width = config.embed_dim, 2 * config.hidden_dim
        attention_dim = config.attention_dim or width
        output_dim = config.untied_output_dim or embed
        self.decoder = nn.ModuleList(
            nn.GRU(size, width, batch_first=True) for size in self._layer_input_sizes
        )

        # The attention (eq. 11).
        self.key = nn.Linear(width, attention_dim, bias=False)
        self.query = nn.Linear(width, attention_dim)
        self.v = nn.Parameter(torch.randn(attention_dim) * attention_dim**-0.5)
        self.w_c = None if config.no_coverage else nn.Parameter(torch.zeros(attention_dim))

        # The distribution over the vocabulary (eq. 4), and the copy gate (eq. 8).
        self.output = nn.Linear(2 * width, output_dim)
        self.gate = None if config.no_copy else nn.Linear(2 * width + embed, 1)
        self.untied = None
        if config.untied_output_dim:
            self.untied = nn.Parameter(torch.randn(self.vocab_size, output_dim) * output_dim**-0.5)

    @property
    def _layer_input_sizes(self) -> list[int]:
        return [self.config.embed_dim] + [2 * self.config.hidden_dim] * (self.config.layers - 1)

    @property
    def output_table(self) -> Tensor:  # (V, D)
        return self.embedding if self.untied is None else self.untied

    @property
    def coverage_vector(self) -> Tensor:  # (A,)
        return torch.zeros_like(self.v) if self.w_c is None else self.w_c

    def embed(self, ext_ids: Tensor) -> Tensor:  # (...) -> (..., E)
        ids = unknown_as_unk(ext_ids, self.vocab_size)
        return F.embedding(ids, self.embedding) * self.input_scale

    def drop(self, values: Tensor) -> Tensor:
        if not self.training or not self.config.dropout:
            return values
        return self.operators.dropout(values, self.config.dropout)

    def project(self, layer: nn.Linear, inputs: Tensor) -> Tensor:
        return self.operators.linear(inputs, layer.weight, layer.bias)

    # The encoder

    def encode(self, sources: SourceBatch) -> EncoderOutput:
        mask = sources.ext_ids != PAD
        states, bridged = self.run_encoder(self.embed(sources.ext_ids), mask, sources)
        return EncoderOutput(states, self.project(self.key, states), sources.ext_ids, mask, bridged)

    def run_encoder(self, inputs: Tensor, mask: Tensor, sources: SourceBatch) -> tuple[Tensor, Tensor]:
        """The last layer's states (B, S, 2H), and each decoder layer's first state (B, L, 2H)."""
        states, bridged = inputs, []
        for gru in self.encoder:
            states, last = self.operators.run_gru(cast(nn.GRU, gru), self.drop(states), mask, None)
            bridged.append(torch.cat([self.bridge_forward(last[0]), self.bridge_backward(last[1])], -1))
        return states, torch.stack(bridged, 1)

    # The decoder, over whole targets in training, and a step at a time in the search

    def decode(self, previous_ext_ids: Tensor, encoded: EncoderOutput) -> DecoderOutput:
        """`previous_ext_ids` is (B, T), and padded on the right."""
        return self.run_decoder(self.embed(previous_ext_ids), previous_ext_ids != PAD, encoded)

    def run_decoder(self, inputs: Tensor, mask: Tensor, encoded: EncoderOutput) -> DecoderOutput:
        states = inputs
        for layer, gru in enumerate(self.decoder):
            first_state = encoded.bridged[None, :, layer]
            states, _ = self.operators.run_gru(cast(nn.GRU, gru), self.drop(states), mask, first_state)
        attention = self.operators.all_attention_weights(
            self.project(self.query, states), encoded.keys, mask, encoded.mask, self.coverage_vector, self.v
        )
        return DecoderOutput(inputs, states, attention)

    def start(self, encoded: EncoderOutput) -> DecoderState:
        """The state of one empty hypothesis for each source."""
        return DecoderState(encoded.bridged[:, None], torch.zeros_like(encoded.mask[:, None]).float())

    def step(
        self,
        previous_ext_ids: Tensor,  # (B, K)
        encoded: EncoderOutput,
        state: DecoderState,
    ) -> tuple[DecoderOutput, DecoderState]:
        """One step of `decode`, for K hypotheses of each source."""
        return self.step_decoder(self.embed(previous_ext_ids), encoded, state)

    def step_decoder(
        self, inputs: Tensor, encoded: EncoderOutput, state: DecoderState
    ) -> tuple[DecoderOutput, DecoderState]:
        states, hidden = inputs, []
        for layer, gru in enumerate(self.decoder):
            states = self.step_gru(cast(nn.GRU, gru), self.drop(states), state.hidden[:, :, layer])
            hidden.append(states)
        queries = self.project(self.query, states)
        attention = self.operators.attention_weights(
            queries, encoded.keys, state.coverage, encoded.mask, self.coverage_vector, self.v
        )
        next_state = DecoderState(torch.stack(hidden, 2), state.coverage + attention)  # eq. 10
        return DecoderOutput(inputs, states, attention), next_state

    def step_gru(self, gru: nn.GRU, inputs: Tensor, hidden: Tensor) -> Tensor:  # (B, K, width) each
        """One step of `gru`, whose gates are in the order reset, update, new."""
        w_input, w_hidden, b_input, b_hidden = cast(list[Tensor], gru.all_weights[0])
        sizes = [2 * gru.hidden_size, gru.hidden_size]
        input_gates, input_new = self.operators.linear(inputs, w_input, b_input).split(sizes, -1)
        hidden_gates, hidden_new = self.operators.linear(hidden, w_hidden, b_hidden).split(sizes, -1)
        reset, update = (input_gates + hidden_gates).sigmoid().split([gru.hidden_size] * 2, -1)
        new = (input_new + reset * hidden_new).tanh()
        return new + update * (hidden - new)

    # The output

    def read_out(self, inputs: Tensor, states: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        """The features (..., D) from which the vocabulary is scored (eq. 4), and the logit of p_gen (eq. 8).

        That logit is in fp32. Without copying it is +inf.
        """
        seen = self.drop(torch.cat([states, context], -1))
        features = self.project(self.output, seen)
        if self.gate is None:
            return features, features.new_full(features.shape[:-1], torch.inf, dtype=torch.float32)
        return features, self.gate(torch.cat([seen, inputs], -1)).squeeze(-1).float()
