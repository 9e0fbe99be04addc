"""Large matrix products, on the faster of torch's back ends and at the chosen precision."""

from typing import Any

import torch
from torch import Tensor

from pgn_fairseq.kernels.jit import CPU_FEATURES

# `torch.mm` calls MKL, which runs at half speed on AMD processors (the only ones with SSE4a).
# A rule, not a timing, picks the back end, so that noise cannot change a seeded run.
USE_ONEDNN = "+sse4a" in CPU_FEATURES and torch.backends.mkldnn.is_available()


def has_bf16() -> bool:
    return any(f"+{feature}" in CPU_FEATURES for feature in ("avx512bf16", "amx-bf16", "bf16"))


def onednn_product(a: Tensor, b: Tensor) -> Tensor:
    # oneDNN reads the memory as dense whatever the strides say.
    dense = b if b.is_contiguous() or b.t().is_contiguous() else b.contiguous()
    return torch.ops.mkldnn._linear_pointwise(a.contiguous(), dense.t(), None, "none", [], "")


def product(a: Tensor, b: Tensor, dtype: torch.dtype) -> Tensor:
    """`a @ b` in fp32, from operands rounded to `dtype`."""
    a, b = a.detach().to(dtype), b.detach().to(dtype)
    if dtype != torch.float32:
        return (a @ b).float()
    return onednn_product(a, b) if USE_ONEDNN and min(*a.shape, b.size(1)) > 1 else a @ b


def weight_gradient(grad: Tensor, inputs: Tensor, dtype: torch.dtype) -> Tensor:
    """`grad.T @ inputs`. A left operand is copied to be transposed, so the narrower one goes there."""
    if grad.size(1) <= inputs.size(1):
        return product(grad.t(), inputs, dtype)
    return product(inputs.t(), grad, dtype).t().contiguous()


class Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> Tensor:
        inputs = inputs.to(dtype)
        ctx.save_for_backward(inputs, weight)
        outputs = product(inputs, weight.t(), dtype)
        return outputs if bias is None else outputs.add_(bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        inputs, weight = ctx.saved_tensors
        dtype, rounded = inputs.dtype, grad.to(inputs.dtype)
        grad_bias = grad.sum(0) if ctx.needs_input_grad[2] else None
        return product(rounded, weight, dtype), weight_gradient(rounded, inputs, dtype), grad_bias, None
