"""Coverage attention for all steps at once, in Triton. Importing this file imports Triton.

Only the coverage is sequential, so one program walks through each example's steps. It also stores each
energy's slope in its coverage. The sequential part of the backward pass then needs no tanh, and the rest of
it runs in parallel. Source and width are both cut into tiles, so neither has a limit. All sums are in fp32,
and none is atomic, so results repeat bit for bit.

Triton reads annotations as the types of a kernel's arguments, so pointers and sizes have none.
"""

# mypy: disable-error-code="no-untyped-def"

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

_COLUMNS = tl.constexpr(64)  # Columns of the attention's width in one tile.
_SCAN_ROWS = tl.constexpr(128)  # Source positions in a tile of the forward pass, which has few programs.
_ROWS = tl.constexpr(32)  # Source positions in a tile of the parallel kernels, which have many programs.
_SPAN = tl.constexpr(512)  # Source positions in a tile where each position is only one number.
_LOWEST = tl.constexpr(-1e30)  # A running maximum starts here, since -inf less -inf is not a number.

# The lengths change with each batch, and Triton would compile again for lengths that are multiples of 16.
_kernel = triton.jit(do_not_specialize=["max_steps", "max_length"])
_OPTIONS = {"enable_fp_fusion": True}  # Triton 3.9 warns that this will no longer be its default.


@triton.jit
def _squashed(keys, query, covered, w_c):  # (rows, columns), (columns,), (rows,), (columns,)
    """The tanh inside the energy. Triton's interpreter has no tanh, so it is made from a sigmoid."""
    return 2 * tl.sigmoid(2 * (keys + query[None, :] + covered[:, None] * w_c[None, :])) - 1


@triton.jit
def _load_vector(start, columns, WIDTH: tl.constexpr):
    return tl.load(start + columns, columns < WIDTH, 0).to(tl.float32)


@triton.jit
def _load_tile(start, rows, length, columns, WIDTH: tl.constexpr):
    inside = (rows[:, None] < length) & (columns[None, :] < WIDTH)
    return tl.load(start + rows[:, None].to(tl.int64) * WIDTH + columns[None, :], inside, 0).to(tl.float32)


@_kernel
def _forward(
    queries, keys, steps, lengths, w_c, v,
    energies,  # (B, S), scratch
    attention, coverage, slopes,  # (B, T, S) each, zeros
    max_steps, max_length, WIDTH: tl.constexpr,
):  # fmt: skip
    example = tl.program_id(0).to(tl.int64)
    step_count = tl.load(steps + example)
    length = tl.load(lengths + example)
    example_keys = keys + example * max_length * WIDTH
    example_energies = energies + example * max_length
    for step in range(step_count):
        query_row = example * max_steps + step
        start = query_row * max_length
        # Each row of the tile keeps its own running softmax, so threads synchronize only once a step.
        tops = tl.full([_SCAN_ROWS], _LOWEST, tl.float32)
        totals = tl.zeros([_SCAN_ROWS], tl.float32)
        for first_row in range(0, length, _SCAN_ROWS):
            rows = first_row + tl.arange(0, _SCAN_ROWS)
            covered = tl.load(coverage + start + rows, rows < length, 0)
            energy = tl.zeros([_SCAN_ROWS], tl.float32)
            slope = tl.zeros([_SCAN_ROWS], tl.float32)
            for first_column in range(0, WIDTH, _COLUMNS):
                columns = first_column + tl.arange(0, _COLUMNS)
                query = _load_vector(queries + query_row * WIDTH, columns, WIDTH)
                w_c_part = _load_vector(w_c, columns, WIDTH)
                v_part = _load_vector(v, columns, WIDTH)
                tile = _load_tile(example_keys, rows, length, columns, WIDTH)
                squashed = _squashed(tile, query, covered, w_c_part)
                energy += tl.sum(squashed * v_part[None, :], 1)
                slope += tl.sum((1 - squashed * squashed) * (v_part * w_c_part)[None, :], 1)
            tl.store(example_energies + rows, energy, rows < length)
            tl.store(slopes + start + rows, slope, rows < length)
            energy = tl.where(rows < length, energy, -float("inf"))
            new_tops = tl.maximum(tops, energy)
            totals = totals * tl.exp(tops - new_tops) + tl.exp(energy - new_tops)
            tops = new_tops
        top = tl.max(tops, 0)
        total = tl.sum(totals * tl.exp(tops - top), 0)

        tl.debug_barrier()  # Threads now read energies that others wrote.
        for first in range(0, length, _SPAN):
            span = first + tl.arange(0, _SPAN)
            weights = tl.exp(tl.load(example_energies + span, span < length, -float("inf")) - top) / total
            tl.store(attention + start + span, weights, span < length)
            if step + 1 < step_count:
                covered_next = tl.load(coverage + start + span, span < length, 0) + weights
                tl.store(coverage + start + max_length + span, covered_next, span < length)
        tl.debug_barrier()  # The next step reads this coverage, and overwrites the energies.


@_kernel
def _energy_gradients(
    grad_attention, attention, slopes, steps, lengths,
    later,  # (B, S), zeros: what reaches a step's attention through the coverage of later steps
    grad_energies,  # (B, T, S), written on real tokens only
    max_steps, max_length,
):  # fmt: skip
    example = tl.program_id(0).to(tl.int64)
    step_count = tl.load(steps + example)
    length = tl.load(lengths + example)
    example_later = later + example * max_length
    for steps_back in range(step_count):
        start = (example * max_steps + step_count - 1 - steps_back) * max_length
        weighted = tl.zeros([_SPAN], tl.float32)
        for first in range(0, length, _SPAN):
            span = first + tl.arange(0, _SPAN)
            real = span < length
            grad = tl.load(grad_attention + start + span, real, 0) + tl.load(example_later + span, real, 0)
            weighted += tl.load(attention + start + span, real, 0) * grad
        mean = tl.sum(weighted, 0)
        for first in range(0, length, _SPAN):
            span = first + tl.arange(0, _SPAN)
            real = span < length
            from_later = tl.load(example_later + span, real, 0)
            slope = tl.load(slopes + start + span, real, 0)
            grad = tl.load(grad_attention + start + span, real, 0) + from_later
            grad_energy = tl.load(attention + start + span, real, 0) * (grad - mean)
            tl.store(grad_energies + start + span, grad_energy, real)
            tl.debug_barrier()  # No thread may overwrite `later` while another still reads it.
            tl.store(example_later + span, from_later + grad_energy * slope, real)
        tl.debug_barrier()


@_kernel
def _key_gradients(
    queries, keys, steps, lengths, w_c, v, coverage, grad_energies,
    grad_keys,  # (B, S, A)
    max_steps, max_length, WIDTH: tl.constexpr,
):  # fmt: skip
    """One program sums over the steps, for one tile of the keys."""
    tiles = tl.cdiv(max_length, _ROWS)
    example = (tl.program_id(0) // tiles).to(tl.int64)
    rows = tl.program_id(0) % tiles * _ROWS + tl.arange(0, _ROWS)
    columns = tl.program_id(1) * _COLUMNS + tl.arange(0, _COLUMNS)
    length = tl.load(lengths + example)
    tile = _load_tile(keys + example * max_length * WIDTH, rows, length, columns, WIDTH)
    w_c_part = _load_vector(w_c, columns, WIDTH)
    total = tl.zeros([_ROWS, _COLUMNS], tl.float32)
    for step in range(tl.load(steps + example)):
        query_row = example * max_steps + step
        query = _load_vector(queries + query_row * WIDTH, columns, WIDTH)
        covered = tl.load(coverage + query_row * max_length + rows, rows < length, 0)
        grad_energy = tl.load(grad_energies + query_row * max_length + rows, rows < length, 0)
        squashed = _squashed(tile, query, covered, w_c_part)
        total += grad_energy[:, None] * (1 - squashed * squashed)
    places = (example * max_length + rows[:, None]) * WIDTH + columns[None, :]
    inside = (rows[:, None] < max_length) & (columns[None, :] < WIDTH)
    tl.store(grad_keys + places, total * _load_vector(v, columns, WIDTH)[None, :], inside)


@_kernel
def _step_gradients(
    queries, keys, steps, lengths, w_c, v, coverage, grad_energies,
    step_sums,  # (B, T, 3, A): each step's gradients of its query, w_c and v
    max_steps, max_length, WIDTH: tl.constexpr,
):  # fmt: skip
    """One program sums over the source, for some columns of one step."""
    query_row = tl.program_id(0).to(tl.int64)
    example = query_row // max_steps
    columns = tl.program_id(1) * _COLUMNS + tl.arange(0, _COLUMNS)
    length = tl.where(query_row % max_steps < tl.load(steps + example), tl.load(lengths + example), 0)
    query = _load_vector(queries + query_row * WIDTH, columns, WIDTH)
    w_c_part = _load_vector(w_c, columns, WIDTH)
    v_part = _load_vector(v, columns, WIDTH)
    for_query = tl.zeros([_ROWS, _COLUMNS], tl.float32)
    for_w_c = tl.zeros([_ROWS, _COLUMNS], tl.float32)
    for_v = tl.zeros([_ROWS, _COLUMNS], tl.float32)
    for first_row in range(0, length, _ROWS):
        rows = first_row + tl.arange(0, _ROWS)
        tile = _load_tile(keys + example * max_length * WIDTH, rows, length, columns, WIDTH)
        covered = tl.load(coverage + query_row * max_length + rows, rows < length, 0)
        grad_energy = tl.load(grad_energies + query_row * max_length + rows, rows < length, 0)[:, None]
        squashed = _squashed(tile, query, covered, w_c_part)
        inner = grad_energy * (1 - squashed * squashed)
        for_query += inner
        for_w_c += inner * covered[:, None]
        for_v += grad_energy * squashed
    out = step_sums + query_row * 3 * WIDTH + columns
    tl.store(out, tl.sum(for_query, 0) * v_part, columns < WIDTH)
    tl.store(out + WIDTH, tl.sum(for_w_c, 0) * v_part, columns < WIDTH)
    tl.store(out + 2 * WIDTH, tl.sum(for_v, 0), columns < WIDTH)


class _CoverageScan(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, keys: Tensor, steps: Tensor, lengths: Tensor, w_c: Tensor, v: Tensor
    ) -> Tensor:
        (batch, max_steps, width), max_length = queries.shape, keys.size(1)
        inputs = queries, keys, steps, lengths, w_c, v
        energies = v.new_empty(batch, max_length)
        attention, coverage, slopes = (v.new_zeros(batch, max_steps, max_length) for _ in range(3))
        with torch.cuda.device_of(keys):  # Triton launches on the current device, wherever the tensors are.
            _forward[(batch,)](
                *inputs, energies, attention, coverage, slopes, max_steps, max_length, width,
                num_warps=16, **_OPTIONS,
            )  # fmt: skip
        ctx.save_for_backward(*inputs, attention, coverage, slopes)
        return attention

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_attention: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        *inputs, attention, coverage, slopes = ctx.saved_tensors
        queries, keys, steps, lengths, _, v = inputs
        (batch, max_steps, width), max_length = queries.shape, keys.size(1)
        later = v.new_zeros(batch, max_length)
        grad_energies = torch.empty_like(attention)
        grad_keys = torch.empty_like(keys)
        step_sums = v.new_empty(batch, max_steps, 3, width)
        row_tiles = triton.cdiv(max_length, _ROWS.value)
        column_tiles = triton.cdiv(width, _COLUMNS.value)
        with torch.cuda.device_of(keys):
            _energy_gradients[(batch,)](
                grad_attention.contiguous(), attention, slopes, steps, lengths, later, grad_energies,
                max_steps, max_length, **_OPTIONS,
            )  # fmt: skip
            _key_gradients[(batch * row_tiles, column_tiles)](
                *inputs, coverage, grad_energies, grad_keys, max_steps, max_length, width, **_OPTIONS
            )
            _step_gradients[(batch * max_steps, column_tiles)](
                *inputs, coverage, grad_energies, step_sums, max_steps, max_length, width, **_OPTIONS
            )
        grad_w_c, grad_v = step_sums[:, :, 1:].sum((0, 1))
        return step_sums[:, :, 0].to(queries.dtype), grad_keys, None, None, grad_w_c, grad_v


def attend_all(
    queries: Tensor, keys: Tensor, target_mask: Tensor, source_mask: Tensor, w_c: Tensor, v: Tensor
) -> Tensor:
    """`model.attention.all_attention_weights`. Queries and keys may be in half precision."""
    steps = target_mask.sum(1, dtype=torch.int32)
    lengths = source_mask.sum(1, dtype=torch.int32)
    queries, keys = queries.contiguous(), keys.contiguous()
    return _CoverageScan.apply(queries, keys, steps, lengths, w_c.float(), v.float())
