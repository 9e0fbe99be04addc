"""Coverage attention, fused. The backward pass recomputes the tanh, so only (B, T, S) is stored."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.autograd.function import once_differentiable

from pgn_fairseq.model.kernels.buffers import empty
from pgn_fairseq.model.kernels.jit import exp_below, f32, helper, kernel, largest, tanh

Array = np.ndarray


@helper
def _energy(query: Array, key: Array, covered: float, w_c: Array, v: Array) -> float:
    energy = f32(0)
    for j in range(len(v)):
        energy += v[j] * tanh(key[j] + query[j] + covered * w_c[j])
    return energy


@helper
def _softmax(energies: Array, out: Array) -> None:
    scale = f32(1) / exp_below(energies, largest(energies), out)
    for i in range(len(energies)):
        out[i] *= scale


@kernel
def _step(
    queries: Array, keys: Array, coverage: Array, lengths: Array, w_c: Array, v: Array, attention: Array
) -> None:
    batch, beam, _ = queries.shape
    for b in prange(batch):
        energies = np.empty((beam, lengths[b]), np.float32)
        for i in range(lengths[b]):
            for k in range(beam):
                energies[k, i] = _energy(queries[b, k], keys[b, i], coverage[b, k, i], w_c, v)
        for k in range(beam):
            _softmax(energies[k], attention[b, k])


def attend(
    queries: Tensor, keys: Tensor, coverage: Tensor, source_mask: Tensor, w_c: Tensor, v: Tensor
) -> Tensor:
    """`model.attention.attention_weights`, without gradients."""
    attention = torch.zeros(coverage.shape)
    _step(
        queries.contiguous(), keys.contiguous(), coverage.contiguous(), source_mask.sum(1), w_c, v, attention
    )
    return attention


@kernel
def _forward(
    queries: Array,  # (B, T, A)
    keys: Array,  # (B, S, A)
    steps: Array,  # (B,)
    lengths: Array,  # (B,)
    order: Array,
    w_c: Array,
    v: Array,
    attention: Array,  # (B, T, S), zeros
    coverage: Array,  # (B, T, S), zeros
) -> None:
    for job in prange(len(order)):
        b = order[job]
        energies = np.empty(lengths[b], np.float32)
        for t in range(steps[b]):
            for i in range(lengths[b]):
                if t:
                    coverage[b, t, i] = coverage[b, t - 1, i] + attention[b, t - 1, i]
                energies[i] = _energy(queries[b, t], keys[b, i], coverage[b, t, i], w_c, v)
            _softmax(energies, attention[b, t])


@helper
def _energy_backward(
    grad: float, query: Array, key: Array, covered: float, w_c: Array, v: Array, sums: Array, grad_key: Array
) -> float:
    """Add to `grad_key`, and to the gradients of query, w_c and v in `sums`. Return the coverage's."""
    width = len(v)
    grad_query = sums[:width]
    grad_w_c = sums[width:]
    grad_v = sums[2 * width :]
    grad_covered = f32(0)
    for j in range(width):
        squashed = tanh(key[j] + query[j] + covered * w_c[j])
        inner = grad * v[j] * (f32(1) - squashed * squashed)
        grad_covered += inner * w_c[j]
        grad_key[j] += inner
        grad_query[j] += inner
        grad_w_c[j] += inner * covered
        grad_v[j] += grad * squashed
    return grad_covered


@kernel
def _backward(
    grad_attention: Array,
    queries: Array,
    keys: Array,
    steps: Array,
    lengths: Array,
    order: Array,
    w_c: Array,
    v: Array,
    attention: Array,
    coverage: Array,
    step_sums: Array,  # (B, T, 3 * A), zeros
    grad_keys: Array,  # zeros
) -> None:
    for job in prange(len(order)):
        b = order[job]
        later = np.zeros(lengths[b], np.float32)  # What reaches a step's attention through later coverage.
        for t in range(steps[b] - 1, -1, -1):
            mean = f32(0)
            for i in range(lengths[b]):
                mean += attention[b, t, i] * (grad_attention[b, t, i] + later[i])
            for i in range(lengths[b]):
                grad = attention[b, t, i] * (grad_attention[b, t, i] + later[i] - mean)
                later[i] += _energy_backward(
                    grad,
                    queries[b, t],
                    keys[b, i],
                    coverage[b, t, i],
                    w_c,
                    v,
                    step_sums[b, t],
                    grad_keys[b, i],
                )


def _balanced(work: Tensor) -> Tensor:
    """An order of the examples whose consecutive parts, one for each thread, cost about the same."""
    ranked, threads = work.argsort(stable=True), torch.get_num_threads()
    return torch.cat([ranked[first::threads] for first in range(threads)])


class CoverageScan(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        queries: Tensor,
        keys: Tensor,
        target_mask: Tensor,
        source_mask: Tensor,
        w_c: Tensor,
        v: Tensor,
    ) -> Tensor:
        steps, lengths = target_mask.sum(1), source_mask.sum(1)
        inputs = queries.contiguous(), keys.contiguous(), steps, lengths, _balanced(steps * lengths), w_c, v
        attention, coverage = (empty(*target_mask.shape, keys.size(1)).zero_() for _ in range(2))
        _forward(*inputs, attention, coverage)
        ctx.save_for_backward(*inputs, attention, coverage)
        return attention

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_attention: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        saved = ctx.saved_tensors
        (batch, steps, width), keys = saved[0].shape, saved[1]
        step_sums = empty(batch, steps, 3 * width).zero_()
        grad_keys = empty(*keys.shape).zero_()
        _backward(grad_attention.contiguous(), *saved, step_sums, grad_keys)
        grad_queries, grad_w_c, grad_v = step_sums.split(width, dim=2)
        return grad_queries, grad_keys, None, None, grad_w_c.sum((0, 1)), grad_v.sum((0, 1))
