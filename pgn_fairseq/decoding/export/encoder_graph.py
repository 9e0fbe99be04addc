"""The network as two ONNX graphs: its encoder for one source, and one step of its decoder for a batch."""

from typing import Any

import torch
from torch import Tensor, nn

from pgn_fairseq.decoding.export.step_graph import Folded, step_graph
from pgn_fairseq.model.additions import PointerGenerator
from pgn_fairseq.model.onnx_tools import graphs
from pgn_fairseq.model.onnx_tools.graphs import trace
from pgn_fairseq.model.operators import Operators
from pgn_fairseq.model.tensors import SourceBatch
from pgn_fairseq.text.symbols import EOS, UNK

# These names are part of the exported format. `onnx_backend` feeds and reads them.
SOURCE = ("source_ids", "source_cases", "pretrained", "source_kinds", "source_first", "source_shares")
ENCODED = ("keys", "reads", "values", "state")


class TracedOperators(Operators):
    def run_gru(
        self, gru: nn.GRU, inputs: Tensor, mask: Tensor, initial: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """There is one source, so nothing is padded."""
        return gru(inputs, initial)


class _SumRows(torch.autograd.Function):
    """Adds each row to the one that `places` names. The exporter's own form would go number by number."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, places: Tensor) -> Tensor:
        return torch.zeros_like(rows).index_add(0, places[:, 0], rows)

    @staticmethod
    def symbolic(graph: Any, rows: torch.Value, places: torch.Value) -> torch.Value:
        return graph.op("ScatterND", graph.op("Sub", rows, rows), places, rows, reduction_s="add")


class _Encoder(nn.Module):
    def __init__(self, folded: Folded) -> None:
        super().__init__()
        self.network, self._folded = folded.network, folded
        self.of_source = nn.Parameter(folded.of_source().contiguous())

    def forward(self, *source: Tensor) -> tuple[Tensor, ...]:
        """`step_graph` describes the results. A position's share is 1 over the places that its word has."""
        *parts, first, shares = source
        network, encoded = self.network, self.network.encode(SourceBatch(*parts))
        projected = encoded.states @ self.of_source
        embed = network.config.embed_dim
        reads = torch.cat([projected[..., :embed], encoded.cases], -1)
        if network.cursor is None:
            reads = _SumRows.apply(reads[0] * shares[0], first[0, :, None])[None]
        state = []
        for layer, hidden in enumerate(encoded.bridged.unbind(1)):
            weight, bias = self._folded.gru(layer)[1]
            state += [hidden, hidden @ weight + bias]
        keys = encoded.keys.transpose(1, 2)
        values = projected[..., embed:].transpose(1, 2)
        return keys, reads, values, torch.cat(state, -1)


@torch.no_grad()
def build_graphs(network: PointerGenerator, in_int8: bool) -> tuple[bytes, bytes]:
    folded, ext_ids = Folded(network), torch.tensor([[UNK] * 6 + [EOS]])
    width = network.pretrained.in_features if network.pretrained else 0
    source = (ext_ids, torch.zeros_like(ext_ids), torch.zeros(1, 7, width), torch.zeros_like(ext_ids))
    inputs = dict(zip(SOURCE, (*source, torch.zeros_like(ext_ids), torch.ones(1, 7, 1)), strict=True))
    encoder = trace(_Encoder(folded), inputs, ENCODED, {name: {1: "source"} for name in SOURCE})
    return graphs.in_int8(encoder) if in_int8 else encoder, step_graph(folded, in_int8)
