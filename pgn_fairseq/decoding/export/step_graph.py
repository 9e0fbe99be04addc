"""One step of the decoder as an ONNX graph, written by hand because each operator costs more than its sums.

`Folded` regroups the weights for it. Products that share an input become one, whatever multiplies only the
encoder's states is applied once for each source, and a part that the network lacks gets weights of zero.

The graph computes what `PointerGenerator.step` and `model/prediction.py` do, for B sources of S positions
with K hypotheses each. The probabilities have a column for each of the N words of the shortlist, and then one
for each position. A source word outside the shortlist has the column of its first position.
"""

from typing import NamedTuple, cast

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pgn_fairseq.decoding.backends.onnx_backend import SHORTLIST
from pgn_fairseq.decoding.export.graph_builder import GraphBuilder, Value, floats, ints
from pgn_fairseq.model import cursor, memory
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
        if weigher := network.cursor or network.memory:
            # The first two marks of a position are a one and its coverage, which are not weighed.
            parts["marks"] = _projection(F.pad(weigher.weight, (0, 0, 2, 0)), F.pad(weigher.bias, (2, 0)))
        if network.casing is not None:
            parts["case_hidden"] = _projection(network.casing.hidden.weight[:, : self.width])
        return parts

    def of_source(self) -> Tensor:  # (2H, E + D + 2)
        """What each of the encoder's states adds to the decoder's input, to the output and to the gate."""
        network = self.network
        read = torch.zeros(self.config.embed_dim, self.width) if network.read is None else network.read.weight
        return torch.cat([read, network.output.weight[:, self.width :], self._context_gate]).t()


def step_graph(folded: Folded, in_int8: bool) -> bytes:
    return _Step(folded, GraphBuilder(in_int8)).built()


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy()


class _Step:
    def __init__(self, folded: Folded, graph: GraphBuilder) -> None:
        self._folded, self._network, self._graph = folded, folded.network, graph
        self._output_dim = folded.network.output_table.size(1)
        self._parents = graph.input("parents", np.int64, "B", "K")  # Rows of `state` and of `marks`.
        self._words = graph.input("words", np.int64, "B", "K")
        self._padding = graph.input("padding", np.float32, "B", 1, 1, "S")  # 0, or -inf past the source.

    def built(self) -> bytes:
        graph = self._graph
        network = self._network
        ones, coverage, *features = self._marks()
        holds, follows = self._places_of_previous_word()
        read_rows = graph.input("read_rows", np.int64, "B", "K")
        if network.cursor is not None:
            features, read_rows = self._cursor(features[0], holds, ones, read_rows)
        elif network.memory is not None:
            features = self._memory(features, holds, follows)
        of_input = self._products(self._inputs(read_rows), self._folded.of_input())
        of_state = self._gru(of_input["gru"])
        attention = self._attention(of_state, ones, coverage, features)

        # Each position's share of the output and of the gate. A right factor would be copied at each step.
        values = graph.input("values", np.float32, "B", self._output_dim + 2, "S")
        context = graph.op("MatMul", values, graph.op("Transpose", attention, perm=[0, 2, 1]))
        summed = graph.op("Add", graph.op("Transpose", context, perm=[0, 2, 1]), of_state["output"])
        output, gate = graph.split(summed, [self._output_dim, 2])
        gate = graph.op(
            "Add", graph.op("Add", gate, of_input["gate"]), graph.input("gate_bias", np.float32, 2)
        )
        p_gen, p_copy = graph.split(graph.op("Softmax", gate), [1, 1])

        generated = graph.op("Mul", self._generated(output), p_gen)
        probs = graph.op("Concat", generated, graph.input("zeros", np.float32, "B", "K", "S"), axis=2)
        if self._network.gate is not None:
            columns = graph.input("columns", np.int64, "B", "K", "S")
            copied = graph.op("Mul", attention, p_copy)
            probs = graph.op("ScatterElements", probs, columns, copied, axis=2, reduction="add")
        best_probs, best_columns = graph.ops(2, "TopK", probs, graph.input("count", np.int64, 1))
        graph.output("best_probs", np.float32, best_probs)
        graph.output("best_columns", np.int64, best_columns)
        graph.output("probs", np.float32, probs)
        graph.output("attention", np.float32, attention)
        graph.output("p_gen", np.float32, p_gen)
        if self._network.casing is not None:
            graph.output("cases", np.int64, self._cases(of_input, of_state))
        return graph.serialized()

    def _products(self, inputs: Value, parts: dict[str, Projection]) -> dict[str, Value]:
        weights, biases = (_array(torch.cat(pieces, -1)) for pieces in zip(*parts.values(), strict=True))
        joined = self._graph.op("Add", self._graph.product(inputs, weights), biases)
        sizes = [len(part.bias) for part in parts.values()]
        return dict(zip(parts, self._graph.split(joined, sizes), strict=True))

    def _places_of_previous_word(self) -> list[Value]:  # (B, K, 1, S) each
        """Ones where the source holds it, and ones at the positions after those."""
        graph = self._graph
        ids = graph.input("ids", np.int64, "B", 1, 2, "S")  # Of each position, and of the one before it.
        matches = graph.op("Equal", graph.op("Unsqueeze", self._words, ints(2, 3)), ids)
        return graph.split(graph.op("Cast", matches, to=onnx.TensorProto.FLOAT), [1, 1], axis=2)

    def _marks(self) -> list[Value]:  # (B, K, 1, S) each
        """What is known of each position: a one, its coverage, and the cursor's or the memory's features."""
        graph, weigher = self._graph, self._network.cursor or self._network.memory
        count = 2 + (weigher.out_features if weigher else 0)
        marks = graph.op("Gather", graph.input("marks", np.float32, "before", count, "S"), self._parents)
        return graph.split(marks, [1] * count, axis=2)

    def _memory(self, before: list[Value], holds: Value, follows: Value) -> list[Value]:
        """The features of `model/memory.py`."""
        graph = self._graph
        written = graph.op("Max", before[0], holds)
        faded = graph.op("Mul", before[1], floats(memory.DECAY))
        recent = graph.op("Max", faded, holds, floats(memory.DECAY**memory.FORGOTTEN))
        return [written, recent, follows, graph.op("Mul", written, follows)]

    def _cursor(self, fit: Value, holds: Value, ones: Value, first_rows: Value) -> tuple[list[Value], Value]:
        """The features of `model/cursor.py`, and the rows of `reads` for the places that were copied."""
        graph = self._graph
        matched = graph.op("Mul", graph.op("Add", fit, floats(cursor.MATCH)), holds)
        best, first = (graph.op("ArgMax", values, axis=3, keepdims=0) for values in (matched, holds))
        rows = graph.op("Add", first_rows, graph.op("Squeeze", graph.op("Sub", best, first), ints(2)))

        after_match = graph.op("Pad", matched, ints(0, 0, 0, 1, 0, 0, 0, -1))
        follows = graph.op("Mul", graph.op("Hardmax", after_match), graph.op("Sign", after_match))
        fit = graph.op("Max", fit, graph.op("Add", after_match, self._padding))
        skips = graph.op("CumSum", graph.op("Mul", ones, floats(cursor.SKIP)), np.array(3))
        reach = round(1 / cursor.SKIP)  # Nothing is left of a fit after so many skips.
        fit = graph.op(
            "MaxPool", graph.op("Add", fit, skips), kernel_shape=[1, reach], pads=[0, reach - 1, 0, 0]
        )
        fit = graph.op("Sub", fit, skips)
        excess = graph.op("Sub", graph.op("ReduceMax", fit, axes=[3]), floats(1))
        fit = graph.op("Relu", graph.op("Sub", fit, excess))
        return [fit, graph.op("Floor", fit), follows], rows

    def _inputs(self, read_rows: Value) -> Value:  # (B, K, E + cases)
        graph, table = self._graph, _array(self._folded.word_vectors())
        vectors = graph.look_up(table, graph.op("Min", self._words, ints(len(table) - 1)))
        # What each word of a source adds to the input, and which of those rows each hypothesis takes.
        reads = graph.input("reads", np.float32, "words", table.shape[1])
        return graph.op("Add", vectors, graph.op("Gather", reads, read_rows))

    def _gru(self, fed: Value) -> dict[str, Value]:
        """The state holds each layer's hidden values, and their product for the next step's gates."""
        graph, width, layers = self._graph, self._folded.width, self._network.config.layers
        state = graph.op(
            "Gather", graph.input("state", np.float32, "before", 4 * width * layers), self._parents
        )
        old = graph.split(state, [width, 2 * width, width] * layers)
        new_state = []
        for layer in range(layers):
            hidden, recurred_gates, recurred = old[3 * layer : 3 * layer + 3]
            fed_gates, fed = graph.split(fed, [2 * width, width])
            gates = graph.op("Sigmoid", graph.op("Add", fed_gates, recurred_gates))
            reset, update = graph.split(gates, [width, width])
            new = graph.op("Tanh", graph.op("Add", fed, graph.op("Mul", reset, recurred)))
            hidden = graph.op("Add", new, graph.op("Mul", update, graph.op("Sub", hidden, new)))

            is_last = layer == layers - 1
            parts = self._folded.of_state() if is_last else {"gru": self._folded.gru(layer + 1)[0]}
            products = self._products(hidden, {"recurred": self._folded.gru(layer)[1], **parts})
            new_state += [hidden, products["recurred"]]
            fed = products.get("gru", "")
        graph.output("next_state", np.float32, graph.op("Concat", *new_state, axis=-1))
        return products

    def _attention(
        self, of_state: dict[str, Value], ones: Value, coverage: Value, features: list[Value]
    ) -> Value:  # (B, K, S)
        graph, network = self._graph, self._network
        width = len(network.v)
        queries = graph.op("Reshape", of_state["query"], ints(0, 0, width, 2))
        sums = graph.op("MatMul", queries, graph.op("Concat", ones, coverage, axis=2))
        sums = graph.op("Add", sums, graph.input("keys", np.float32, "B", 1, width, "S"))
        # ONNX Runtime is slow at a product with one column, so v goes on the left.
        energies = graph.op("MatMul", _array(network.v[None]), graph.op("Tanh", sums))
        energies = graph.op("Add", energies, self._padding)
        attention = graph.op("Softmax", energies)
        marks = graph.op("Concat", ones, graph.op("Add", coverage, attention), *features, axis=2)
        graph.output("next_marks", np.float32, marks)
        if features:
            bias = graph.op("MatMul", graph.op("Unsqueeze", of_state["marks"], ints(2)), marks)
            attention = graph.op("Softmax", graph.op("Add", energies, bias))
        return graph.op("Squeeze", attention, ints(2))

    def _generated(self, features: Value) -> Value:  # (B, K, N)
        graph = self._graph
        # Only this input's length counts. A session fixes it, and the runtime then cuts the table only once.
        shortlist = graph.op("Shape", graph.input(SHORTLIST, np.bool_, SHORTLIST))
        logits = graph.product(features, _array(self._network.output_table.t()), shortlist)
        return graph.op("Softmax", logits)

    def _cases(self, of_input: dict[str, Value], of_state: dict[str, Value]) -> Value:  # (B, K, cases)
        assert self._network.casing is not None
        graph = self._graph
        weights = _array(self._network.casing.output.weight.repeat(len(CASES), 1).t())
        hidden = graph.op("Relu", graph.op("Add", of_input["case_hidden"], of_state["case_hidden"]))
        logits = graph.op("Add", graph.op("MatMul", hidden, weights), of_input["cases"])
        square = graph.op("Reshape", logits, ints(0, 0, len(CASES), len(CASES)))
        return graph.op("ArgMax", square, axis=3, keepdims=0)
