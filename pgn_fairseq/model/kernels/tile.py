"""The innermost block of a matrix product, as LLVM vector code.

A library call for each time step costs more than the step's product. With this block the whole
recurrence runs inside one kernel, on weights that are laid out once.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from torch import Tensor
from torch.nn import functional as F

from pgn_fairseq.model.kernels.jit import CPU_FEATURES, helper

# The running sums must fit in the vector registers.
TILE_ROWS, PANEL = (8, 32) if "+avx512f" in CPU_FEATURES else (4, 16)

_FLOAT, _INT, _INDEX = ir.FloatType(), ir.IntType(32), ir.IntType(64)
_VECTOR = ir.VectorType(_FLOAT, PANEL)


def _splat(builder: Any, scalar: Any) -> Any:
    vector = builder.insert_element(ir.VectorType(scalar.type, PANEL)(None), scalar, _INT(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT, PANEL)(None))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _tile(height: int) -> Any:
    """Make `out[:rows, :columns] (+)= a[:rows, :depth] @ panel[:depth]`, on addresses and byte strides."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        a, a_row, panel, depth, out, out_row, rows, columns, add = arguments

        def at(base: Any, index: Any, stride: Any) -> Any:
            return builder.add(base, builder.mul(index, stride))

        # Rows past the end repeat the last one, and columns past the end are masked.
        last = builder.sub(rows, _INDEX(1))
        indices = [
            builder.select(builder.icmp_signed("<", _INDEX(row), last), _INDEX(row), last)
            for row in range(height)
        ]
        lanes = ir.VectorType(_INT, PANEL)(list(range(PANEL)))
        written = builder.icmp_signed("<", lanes, _splat(builder, builder.trunc(columns, _INT)))
        read = builder.and_(written, _splat(builder, builder.trunc(add, ir.IntType(1))))
        inputs = [at(a, row, a_row) for row in indices]
        outputs = [builder.inttoptr(at(out, row, out_row), _VECTOR.as_pointer()) for row in indices]
        load, store = (f"llvm.masked.{verb}.v{PANEL}f32.p0" for verb in ("load", "store"))
        sums = [
            cgutils.alloca_once_value(builder, _call(builder, load, _VECTOR, o, _INT(4), read, _VECTOR(None)))
            for o in outputs
        ]
        with cgutils.for_range(builder, depth) as loop:
            address = builder.inttoptr(at(panel, loop.index, _INDEX(4 * PANEL)), _VECTOR.as_pointer())
            weights = builder.load(address, align=4)
            for start, total in zip(inputs, sums, strict=True):
                value = builder.load(builder.inttoptr(at(start, loop.index, _INDEX(4)), _FLOAT.as_pointer()))
                terms = _splat(builder, value), weights, builder.load(total)
                builder.store(_call(builder, f"llvm.fmuladd.v{PANEL}f32", _VECTOR, *terms), total)
        for output, total in zip(outputs, sums, strict=True):
            _call(builder, store, ir.VoidType(), builder.load(total), output, _INT(4), written)

    def declare(context, a, a_row, panel, depth, out, out_row, rows, columns, add):  # type: ignore[no-untyped-def]
        return types.void(*[types.int64] * 9), generate

    return intrinsic(declare)


_full_tile, _half_tile = _tile(TILE_ROWS), _tile(TILE_ROWS // 2)


def pack(matrices: Tensor) -> Tensor:  # (..., depth, width) -> (..., panels, depth, PANEL)
    """Cut right operands into panels of columns, each contiguous."""
    padded = F.pad(matrices.detach(), (0, -matrices.size(-1) % PANEL))
    return padded.unflatten(-1, (-1, PANEL)).transpose(-2, -3).contiguous()


@helper
def multiply_rows(a: np.ndarray, rows: int, panels: np.ndarray, out: np.ndarray, add: bool) -> None:
    """`out[:rows] (+)= a[:rows] @ b`, for contiguous arrays and `panels = pack(b)`."""
    a_row, out_row, depth = a.strides[0], out.strides[0], a.shape[1]
    for index in range(len(panels)):
        panel = panels[index].ctypes.data
        columns = out.shape[1] - index * PANEL
        for first in range(0, rows, TILE_ROWS):
            left = rows - first
            inputs = a[first].ctypes.data
            outputs = out[first, index * PANEL :].ctypes.data
            if left > TILE_ROWS // 2:
                _full_tile(inputs, a_row, panel, depth, outputs, out_row, left, columns, add)
            else:
                _half_tile(inputs, a_row, panel, depth, outputs, out_row, left, columns, add)
