"""The network's weights, regrouped so that one step of an exported model takes few operators.

Products that share an input become one. Whatever multiplies only the encoder's states is applied once for
each source. A part that the network lacks gets weights of zero.
"""

from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pgn_fairseq.model.additions import PointerGenerator
from pgn_fairseq.text.case import CASES
from pgn_fairseq.text.symbols import UNK

_CERTAIN = 1e4  # A logit at which the other choice has a probability of exactly zero.


class Projection(NamedTuple):
    """Some columns of a product: `inputs @ weight + bias`."""

    weight: Tensor
    bias: Tensor


def _projection(weight: Tensor, bias: Tensor | None = None) -> Projection:
    """From torch's layout, in which each row of `weight` gives one output."""
    return Projection(weight.t(), torch.zeros(len(weight)) if bias is None else bias)


def _both_ways(gate: Tensor) -> Tensor:
    """A softmax over these two rows gives p_gen and 1 - p_gen, and each of them precisely."""
    return torch.cat([gate, -gate]) / 2


class Folded:
    def __init__(self, network: PointerGenerator) -> None:
        self.network, self.config = network, network.config
        self.width = width = 2 * network.config.hidden_dim
        embed = network.config.embed_dim
        # The gate reads the decoder's state, the context and the input.
        if network.gate is None:
            gate = torch.zeros(1, 2 * width + embed)
            self._gate_bias = torch.full((1,), _CERTAIN)
        else:
            gate, self._gate_bias = network.gate.weight, network.gate.bias
        self._state_gate, self._context_gate, self._input_gate = _both_ways(gate).split(
            [width, width, embed], 1
        )

    def gru(self, layer: int) -> tuple[Projection, Projection]:
        """The products with a layer's input and with its state."""
        w_input, w_hidden, b_input, b_hidden = cast(nn.GRU, self.network.decoder[layer]).all_weights[0]
        return _projection(w_input, b_input), _projection(w_hidden, b_hidden)  # type: ignore[arg-type]

    def word_vectors(self) -> Tensor:  # (V + 1, E + cases)
        """The last row serves every extended id. The columns for cases are filled by the selective read."""
        table = self.network.embedding * self.network.input_scale
        return F.pad(torch.cat([table, table[UNK, None]]), (0, len(CASES)))

    def of_input(self) -> dict[str, Projection]:
        """The products with the decoder's input, which here ends with the previous word's cases."""
        parts = {"gru": self.gru(0)[0], "gate": _projection(self._input_gate)}
        parts = {
            name: Projection(F.pad(weight, (0, 0, 0, len(CASES))), bias)
            for name, (weight, bias) in parts.items()
        }
        if casing := self.network.casing:
            trust = F.pad(casing.trust.diag(), (self.config.embed_dim, 0))
            parts["case_hidden"] = _projection(casing.hidden.weight[:, self.width :], casing.hidden.bias)
            parts["cases"] = _projection(
                trust.repeat(len(CASES), 1), (casing.output.bias + casing.after).flatten()
            )
        return parts

    def of_state(self) -> dict[str, Projection]:
        """The products with the last layer's new state, but for that layer's own."""
        network = self.network
        # Each query is followed by its w_c, so that one small product with (1, coverage) adds the two up.
        query = torch.stack([network.query.weight, torch.zeros_like(network.query.weight)], 1).flatten(0, 1)
        query_bias = torch.stack([network.query.bias, network.coverage_vector], 1).flatten()
        output = torch.cat([network.output.weight[:, : self.width], self._state_gate])
        parts = {
            "query": _projection(query, query_bias),
            "output": _projection(output, torch.cat([network.output.bias, _both_ways(self._gate_bias)])),
        }
        if network.memory is not None:
            # The first two marks of a position are a one and its coverage, which the memory does not weigh.
            weight = F.pad(network.memory.weight, (0, 0, 2, 0))
            bias = F.pad(network.memory.bias, (2, 0))
            parts["memory"] = _projection(weight, bias)
        if network.casing is not None:
            parts["case_hidden"] = _projection(network.casing.hidden.weight[:, : self.width])
        return parts

    def of_source(self) -> Tensor:  # (2H, E + D + 2)
        """What each of the encoder's states adds to the decoder's input, to the output and to the gate."""
        network = self.network
        read = torch.zeros(self.config.embed_dim, self.width) if network.read is None else network.read.weight
        return torch.cat([read, network.output.weight[:, self.width :], self._context_gate]).t()
