"""exp, tanh and sigmoid as plain arithmetic, so that loops over them become vector code."""

import numpy as np

from pgn_fairseq.model.kernels.jit import f32, helper


@helper
def tanh(x: float) -> float:
    """A minimax rational fit on [-7.5, 7.5], within 1e-6 of tanh everywhere."""
    x = min(max(x, f32(-7.5)), f32(7.5))
    u = x * x
    above = f32(1) + u * (
        f32(0.127539603) + u * (f32(2.73920983e-3) + u * (f32(7.49228408e-6) - u * f32(6.7588502e-9)))
    )
    below = f32(1) + u * (f32(0.460872021) + u * (f32(2.30312865e-2) + u * f32(2.02303226e-4)))
    return x * above / below


@helper
def sigmoid(x: float) -> float:
    return f32(0.5) + f32(0.5) * tanh(f32(0.5) * x)


@helper
def exp(x: float) -> float:
    """For x <= 0. The result stops at 2^-80, so that products with it stay clear of slow subnormals."""
    power = max(x * f32(1.44269504), f32(-80))
    whole = np.floor(power + f32(0.5))
    r = (power - whole) * f32(0.693147181)
    series = f32(1 / 6) + r * (f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720)))
    series = f32(1) + r * (f32(1) + r * (f32(0.5) + r * series))
    return series * np.int32(np.int32(whole + f32(127)) << 23).view(np.float32)


@helper
def largest(values: np.ndarray) -> float:
    top = values[0]
    for i in range(len(values)):
        top = max(top, values[i])
    return top


@helper
def exp_below(values: np.ndarray, top: float, out: np.ndarray) -> float:
    """Write exp(values - top) to `out`, and return its sum."""
    total = f32(0)
    for i in range(len(values)):
        term = exp(values[i] - top)
        out[i] = term
        total += term
    return total
