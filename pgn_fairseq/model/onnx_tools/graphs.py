"""Making a graph: tracing a torch module to ONNX, and rounding its large weights to 8 bits."""

import io
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
import onnx
import torch
from onnx import NodeProto, helper, numpy_helper
from torch import Tensor, nn

OPSET = 17


def trace(
    module: nn.Module,
    inputs: Mapping[str, Tensor],
    outputs: Sequence[str],
    free_axes: Mapping[str, Mapping[int, str]],
) -> bytes:
    """`free_axes` names the axes of the inputs whose length may differ from the example's."""
    graph = io.BytesIO()
    # Only the TorchScript exporter turns a GRU into one operator for any length.
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module.eval(), tuple(inputs.values()), graph, dynamo=False, opset_version=OPSET,  # type: ignore[arg-type]
            input_names=list(inputs), output_names=list(outputs), dynamic_axes=dict(free_axes),
        )  # fmt: skip
    return graph.getvalue()


_RUNTIME = "com.microsoft"  # The domain of ONNX Runtime's own operators.
SMALLEST = 2**14  # Weights. Rounding a smaller product's input costs more time than it saves.
PRODUCT_LEVELS = 63  # 7 bits: with 8, sums can overflow on a CPU without VNNI.
TABLE_LEVELS = 127

Weights = dict[str, np.ndarray]


def in_int8(graph: bytes) -> bytes:
    """Activations are rounded by one scale for a whole tensor, so the graph must take one text at a time."""
    model = onnx.load_from_string(graph)
    large = {
        stored.name: numpy_helper.to_array(stored)
        for stored in model.graph.initializer
        if len(stored.dims) == 2 and np.prod(stored.dims) >= SMALLEST and stored.data_type == stored.FLOAT
    }
    nodes: list[NodeProto] = []
    added: Weights = {}
    for node in model.graph.node:
        if node.op_type == "MatMul" and node.input[1] in large:
            nodes += _product(node, large[node.input[1]], added)
        elif node.op_type == "Gather" and node.input[0] in large:
            nodes += _look_up(node, large[node.input[0]], added)
        else:
            nodes.append(node)
    replaced = {name.rpartition(".")[0] for name in added} - {name for node in nodes for name in node.input}
    kept = [stored for stored in model.graph.initializer if stored.name not in replaced]
    kept += [numpy_helper.from_array(values, name) for name, values in added.items()]
    result = helper.make_graph(nodes, model.graph.name, model.graph.input, model.graph.output, kept)
    opsets = [*model.opset_import, helper.make_opsetid(_RUNTIME, 1)]
    return helper.make_model(result, opset_imports=opsets, ir_version=model.ir_version).SerializeToString()


def rounded(weights: np.ndarray, axis: int, levels: int) -> tuple[np.ndarray, np.ndarray]:
    scales = np.maximum(np.abs(weights).max(axis, keepdims=True), 1e-20) / levels
    return np.round(weights / scales).astype(np.int8), scales.astype(np.float32)


def _product(node: NodeProto, weights: np.ndarray, added: Weights) -> list[NodeProto]:
    """Each column has its own scale."""
    (inputs, name), (out,) = node.input, node.output
    whole, scales = f"{name}.columns", f"{name}.column_scales"
    added[whole], column_scales = rounded(weights, 0, PRODUCT_LEVELS)
    added[scales] = column_scales[0]
    return [helper.make_node("DynamicQuantizeMatMul", [inputs, whole, scales], [out], domain=_RUNTIME)]


def _look_up(node: NodeProto, table: np.ndarray, added: Weights) -> list[NodeProto]:
    """Each row has its own scale."""
    (name, ids), (out,) = node.input, node.output
    whole, scales = f"{name}.rows", f"{name}.row_scales"
    added[whole], added[scales] = rounded(table, 1, TABLE_LEVELS)
    return [
        helper.make_node("Gather", [whole, ids], [f"{out}.whole"]),
        helper.make_node("Gather", [scales, ids], [f"{out}.scales"]),
        helper.make_node("Cast", [f"{out}.whole"], [f"{out}.raw"], to=onnx.TensorProto.FLOAT),
        helper.make_node("Mul", [f"{out}.raw", f"{out}.scales"], [out]),
    ]
