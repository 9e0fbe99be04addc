"""The optimizer's step under --amp. fairseq's step unscales the gradients twice."""

import torch
from fairseq.optim import AMPOptimizer, FairseqOptimizer
from torch import Tensor


def step(optimizer: FairseqOptimizer) -> Tensor | None:
    """Take a step. Under --amp, return whether the weights moved, since an overflow skips the step.

    An overflow lowers the scale. The scales are compared on the device, since `get_scale` waits for the GPU.
    """
    if not isinstance(optimizer, AMPOptimizer):
        optimizer.step()
        return None
    scaler = optimizer.scaler
    unit = torch.ones((), device=next(optimizer.params).device)
    scale_before = scaler.scale(unit)
    scaler.step(optimizer.optimizer)
    scaler.update()
    return scaler.scale(unit) >= scale_before
