"""Writing an ONNX graph one operator at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from pgn_fairseq.model.onnx_tools import graphs
from pgn_fairseq.model.onnx_tools.graphs import OPSET

Value = str  # The name of a tensor in the graph.
Operand = Value | np.ndarray

_IR_VERSION = 8  # That of the opset.
_INPUT_LEVELS = 127


def ints(*values: int) -> np.ndarray:
    return np.array(values, np.int64)


def floats(*values: float) -> np.ndarray:
    return np.array(values, np.float32)


class GraphBuilder:
    def __init__(self, in_int8: bool) -> None:
        self._in_int8 = in_int8
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._output_names: dict[Value, str] = {}

    def input(self, name: str, dtype: type, *shape: int | str) -> Value:
        """An axis whose length may vary has a name."""
        self._inputs.append(helper.make_tensor_value_info(name, _element_type(dtype), shape))
        return name

    def output(self, name: str, dtype: type, value: Value) -> None:
        self._output_names[value] = name
        self._outputs.append(helper.make_tensor_value_info(name, _element_type(dtype), None))

    def ops(self, count: int, kind: str, *operands: Operand, **attributes: Any) -> list[Value]:
        """An operator with `count` results."""
        results = [f"{kind}{len(self._nodes)}.{number}" for number in range(count)]
        self._nodes.append(helper.make_node(kind, list(map(self._named, operands)), results, **attributes))
        return results

    def op(self, kind: str, *operands: Operand, **attributes: Any) -> Value:
        return self.ops(1, kind, *operands, **attributes)[0]

    def split(self, value: Value, sizes: Sequence[int], axis: int = -1) -> list[Value]:
        return self.ops(len(sizes), "Split", value, ints(*sizes), axis=axis)

    def product(self, inputs: Value, weights: np.ndarray, columns: Value | None = None) -> Value:
        """`inputs @ weights`, or only the first `columns` of that."""

        def chosen(values: np.ndarray) -> Operand:
            return self.op("Slice", values, ints(0), columns, ints(-1)) if columns else values

        if not self._in_int8 or weights.size < graphs.SMALLEST:
            return self.op("MatMul", inputs, chosen(weights))
        whole, column_scales = graphs.rounded(weights, 0, graphs.PRODUCT_LEVELS)
        # Each row is rounded by its own largest value, so that it does not depend on the rest of the batch.
        largest = self.op("ReduceMax", self.op("Abs", inputs), axes=[-1])
        step = np.array(1 / _INPUT_LEVELS, np.float32)
        zero = np.array(_INPUT_LEVELS + 1, np.uint8)
        rounded = self.op("QuantizeLinear", self.op("Div", inputs, largest), step, zero)
        sums = self.op(
            "Cast", self.op("MatMulInteger", rounded, chosen(whole), zero), to=onnx.TensorProto.FLOAT
        )
        return self.op("Mul", self.op("Mul", sums, largest), chosen(column_scales[0] * step))

    def look_up(self, table: np.ndarray, rows: Value) -> Value:
        if not self._in_int8 or table.size < graphs.SMALLEST:
            return self.op("Gather", table, rows)
        whole, scales = graphs.rounded(table, 1, graphs.TABLE_LEVELS)
        values = self.op("Cast", self.op("Gather", whole, rows), to=onnx.TensorProto.FLOAT)
        return self.op("Mul", values, self.op("Gather", scales, rows))

    def serialized(self) -> bytes:
        for node in self._nodes:  # An Identity operator could name an output too, but would copy it.
            for values in (node.input, node.output):
                values[:] = [self._output_names.get(value, value) for value in values]
        graph = helper.make_graph(self._nodes, "step", self._inputs, self._outputs, self._constants)
        model = helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=_IR_VERSION
        )
        return model.SerializeToString()

    def _named(self, operand: Operand) -> Value:
        if isinstance(operand, str):
            return operand
        self._constants.append(numpy_helper.from_array(operand, f"constant{len(self._constants)}"))
        return self._constants[-1].name


def _element_type(dtype: type) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
