"""A GRU layer over whole sequences, with its own backward pass.

The products with the inputs, and the gradients of the weights, are each one large product. Only
`h @ W_hh` is left inside the recurrence. Gates are in torch's order: reset, update, new.

`fed` is the product with the inputs, `recurred` the product with the hidden state, and `side` the direction.
"""

import math
from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.autograd.function import once_differentiable

from pgn_fairseq.model.kernels.buffers import empty
from pgn_fairseq.model.kernels.jit import f32, helper, kernel, sigmoid, tanh
from pgn_fairseq.model.kernels.products import product, weight_gradient
from pgn_fairseq.model.kernels.tile import multiply_rows, pack

Array = np.ndarray


@helper
def _copy(source: Array, target: Array) -> None:
    for i in range(len(target)):
        target[i] = source[i]


@helper
def _cell(fed: Array, fed_bias: Array, recurred: Array, bias: Array, h: Array, gates: Array) -> None:
    """Advance `h`. `gates` keeps reset, update, new and W_hn h + b_hn for the backward pass."""
    size = len(h)
    for i in range(2 * size):
        gates[i] = sigmoid(fed[i] + fed_bias[i] + recurred[i] + bias[i])
    reset = gates[:size]
    update = gates[size:]
    new = gates[2 * size :]
    kept = gates[3 * size :]
    fed = fed[2 * size :]
    fed_bias = fed_bias[2 * size :]
    recurred = recurred[2 * size :]
    bias = bias[2 * size :]
    for i in range(size):
        kept[i] = recurred[i] + bias[i]
    for i in range(size):
        new[i] = tanh(fed[i] + fed_bias[i] + reset[i] * kept[i])
    for i in range(size):
        h[i] = new[i] + update[i] * (h[i] - new[i])


@helper
def _cell_backward(
    gates: Array, h: Array, grad_out: Array, grad_h: Array, fed: Array, recurred: Array
) -> None:
    """Write the gradients of both products, and leave in `grad_h` the part that bypasses them."""
    size = len(h)
    reset = gates[:size]
    update = gates[size:]
    new = gates[2 * size :]
    kept = gates[3 * size :]
    grad_update = fed[size:]
    grad_new = fed[2 * size :]
    grad_kept = recurred[2 * size :]
    for i in range(size):
        grad_h[i] += grad_out[i]
    for i in range(size):
        grad_new[i] = grad_h[i] * (f32(1) - update[i]) * (f32(1) - new[i] * new[i])
    for i in range(size):
        grad_update[i] = grad_h[i] * (h[i] - new[i]) * update[i] * (f32(1) - update[i])
    for i in range(size):
        fed[i] = grad_new[i] * kept[i] * reset[i] * (f32(1) - reset[i])
    for i in range(size):
        grad_kept[i] = grad_new[i] * reset[i]
    for i in range(size):
        grad_h[i] *= update[i]
    _copy(fed, recurred[: 2 * size])


@kernel
def _forward(
    fed: Array,  # (N, directions, 3H), the inputs' products at the real positions
    biases: Array,  # (directions, 2, 3H)
    panels: Array,
    lengths: Array,  # (B,)
    starts: Array,  # (B,), each sequence's first row in `fed`
    order: Array,  # (B,), longest first
    groups: int,
    hidden: Array,  # (directions, B, H): the first states, replaced by the last
    outputs: Array,  # (B, T, directions, H)
    previous: Array,  # (directions, N, H)
    gates: Array,  # (directions, N, 4H)
) -> None:
    directions, _, size = hidden.shape
    for job in prange(directions * groups):
        side = np.int64(job) // groups
        members = order[np.int64(job) % groups :: groups]
        live = len(members)
        h = np.empty((live, size), np.float32)
        recurred = np.empty((live, 3 * size), np.float32)
        for row in range(live):
            _copy(hidden[side, members[row]], h[row])
            outputs[members[row], lengths[members[row]] :, side] = 0
        for step in range(lengths[members[0]]):
            while lengths[members[live - 1]] <= step:
                live -= 1
            multiply_rows(h, live, panels[side], recurred, False)
            for row in range(live):
                b = members[row]
                t = lengths[b] - 1 - step if side else step
                n = starts[b] + t
                # Without a backward pass nothing is kept, so each sequence reuses one row.
                slot = n if gates.shape[1] == len(fed) else b
                _copy(h[row], previous[side, slot])
                _cell(
                    fed[n, side], biases[side, 0], recurred[row], biases[side, 1], h[row], gates[side, slot]
                )
                _copy(h[row], outputs[b, t, side])
        for row in range(len(members)):
            _copy(h[row], hidden[side, members[row]])


@kernel
def _backward(
    grad_outputs: Array,  # (B, T, directions, H)
    panels: Array,
    lengths: Array,
    starts: Array,
    order: Array,
    groups: int,
    previous: Array,
    gates: Array,
    grad_hidden: Array,  # (directions, B, H): the last states' gradient, replaced by the first states'
    grad_fed: Array,  # (N, directions, 3H)
    grad_recurred: Array,  # (directions, N, 3H)
    grad_biases: Array,  # (groups, directions, 2, 3H)
) -> None:
    directions, _, size = grad_hidden.shape
    for job in prange(directions * groups):
        side, group = np.int64(job) // groups, np.int64(job) % groups
        members = order[group::groups]
        count, live = len(members), 0
        grad_h = np.empty((count, size), np.float32)
        recurred = np.empty((count, 3 * size), np.float32)
        grad_fed_bias = grad_biases[group, side, 0]
        grad_bias = grad_biases[group, side, 1]
        for row in range(count):
            _copy(grad_hidden[side, members[row]], grad_h[row])
        for step in range(lengths[members[0]] - 1, -1, -1):
            while live < count and lengths[members[live]] > step:
                live += 1
            for row in range(live):
                b = members[row]
                t = lengths[b] - 1 - step if side else step
                n = starts[b] + t
                fed, grad_row = grad_fed[n, side], recurred[row]
                _cell_backward(
                    gates[side, n], previous[side, n], grad_outputs[b, t, side], grad_h[row], fed, grad_row
                )
                _copy(grad_row, grad_recurred[side, n])
                for i in range(3 * size):
                    grad_fed_bias[i] += fed[i]
                    grad_bias[i] += grad_row[i]
            multiply_rows(recurred, live, panels[side], grad_h, True)
        for row in range(count):
            _copy(grad_h[row], grad_hidden[side, members[row]])


def _schedule(lengths: Tensor, directions: int) -> tuple[Tensor, Tensor, Tensor, int]:
    """Give each thread one direction. If there are more threads, split the batch into groups as well."""
    groups = min(math.ceil(torch.get_num_threads() / directions), len(lengths))
    return lengths, lengths.cumsum(0) - lengths, lengths.argsort(descending=True, stable=True), groups


class _Gru(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, mask: Tensor, initial: Tensor,
        w_input: Tensor, w_hidden: Tensor, biases: Tensor, dtype: torch.dtype,
    ) -> tuple[Tensor, Tensor]:  # fmt: skip
        directions, batch, size = initial.shape
        inputs = inputs.to(dtype)
        fed = product(inputs, w_input.t(), dtype).view(-1, directions, 3 * size)
        kept = len(inputs) if any(ctx.needs_input_grad) else batch
        previous = empty(directions, kept, size)
        gates = empty(directions, kept, 4 * size)
        outputs = empty(batch, mask.size(1), directions * size)
        hidden = initial.clone(memory_format=torch.contiguous_format)
        ctx.schedule = _schedule(mask.sum(1), directions)
        by_direction = outputs.unflatten(2, (directions, size))
        _forward(fed, biases, pack(w_hidden.mT), *ctx.schedule, hidden, by_direction, previous, gates)
        ctx.save_for_backward(inputs, w_input, w_hidden, previous, gates)
        return outputs, hidden

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_outputs: Tensor, grad_last: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        inputs, w_input, w_hidden, previous, gates = ctx.saved_tensors
        directions, count, size = previous.shape
        dtype = inputs.dtype
        grad_hidden = grad_last.clone(memory_format=torch.contiguous_format)
        grad_fed = empty(count, directions, 3 * size)
        grad_recurred = empty(directions, count, 3 * size)
        grad_biases = torch.zeros(ctx.schedule[-1], directions, 2, 3 * size)
        _backward(
            grad_outputs.contiguous().unflatten(2, (directions, size)), pack(w_hidden), *ctx.schedule,
            previous, gates, grad_hidden, grad_fed, grad_recurred, grad_biases,
        )  # fmt: skip
        grad_fed = grad_fed.flatten(1).to(dtype)
        grad_w_hidden = [weight_gradient(*pair, dtype) for pair in zip(grad_recurred, previous, strict=True)]
        return (
            product(grad_fed, w_input, dtype), None, grad_hidden,
            weight_gradient(grad_fed, inputs, dtype), torch.stack(grad_w_hidden), grad_biases.sum(0), None,
        )  # fmt: skip


def run_gru(
    gru: torch.nn.GRU, inputs: Tensor, mask: Tensor, initial: Tensor | None, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """What `Operators.run_gru` computes, from the same weights."""
    sides: Any = gru.all_weights
    w_input, w_hidden, b_input, b_hidden = (torch.stack(weights) for weights in zip(*sides, strict=True))
    if initial is None:
        initial = inputs.new_zeros(len(sides), len(inputs), gru.hidden_size)
    real = inputs.flatten(0, 1).index_select(0, mask.flatten().nonzero().squeeze(1))
    return _Gru.apply(
        real, mask, initial, w_input.flatten(0, 1), w_hidden, torch.stack([b_input, b_hidden], 1), dtype
    )
