"""--amp. fairseq unscales torch's optimizer but steps its own wrapper, which unscales a second time."""

from fairseq.optim import AMPOptimizer, FairseqOptimizer


def step(optimizer: FairseqOptimizer) -> bool:
    """Whether the weights moved: after an overflow the scaler skips the step and lowers its scale."""
    if not isinstance(optimizer, AMPOptimizer):
        optimizer.step()
        return True
    scale = optimizer.scaler.get_scale()
    optimizer.scaler.step(optimizer.optimizer)
    optimizer.scaler.update()
    return optimizer.scaler.get_scale() >= scale
