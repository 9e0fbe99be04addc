"""From a torch module to an ONNX graph."""

import io
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

if TYPE_CHECKING:
    from torch.onnx._internal.torchscript_exporter.jit_utils import GraphContext

_OPSET = 17


def _logaddexp(graph: "GraphContext", a: torch.Value, b: torch.Value) -> torch.Value:
    """ONNX has none. This form serves log probabilities, and takes two of -inf."""
    return graph.op("Log", graph.op("Add", graph.op("Exp", a), graph.op("Exp", b)))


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
        torch.onnx.register_custom_op_symbolic("aten::logaddexp", _logaddexp, _OPSET)
        torch.onnx.export(
            module.eval(), tuple(inputs.values()), graph, dynamo=False, opset_version=_OPSET,  # type: ignore[arg-type]
            input_names=list(inputs), output_names=list(outputs), dynamic_axes=dict(free_axes),
        )  # fmt: skip
    return graph.getvalue()
