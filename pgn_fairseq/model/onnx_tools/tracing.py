"""From a torch module to an ONNX graph."""

import io
import warnings
from collections.abc import Mapping, Sequence

import torch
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
