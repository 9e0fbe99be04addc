"""The operators on a GPU: cuDNN's GRU, and Triton's kernels once they have equalled the equations there."""

import logging
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor, nn

from pgn_fairseq.model.attention import all_attention_weights


def run_gru(gru: nn.GRU, inputs: Tensor, mask: Tensor, initial: Tensor | None) -> tuple[Tensor, Tensor]:
    """What `Operators.run_gru` computes, without packing the texts.

    Packing waits for the device, to get the lengths, and its backward pass makes a copy for each step.
    Padding after a text cannot reach the text's states, so here each direction meets it last.
    """
    if inputs.is_cuda:
        # cuDNN would round fp32 to 10 bits, unlike the CPU and the tests. The backward pass reads this
        # setting too, so it is not restored afterwards.
        torch.backends.cudnn.allow_tf32 = False
    if initial is not None:
        initial = initial.to(inputs.dtype).contiguous()
    lengths = mask.sum(1, keepdim=True)
    if not gru.bidirectional:
        outputs, _ = gru(inputs, initial)
        return outputs * mask[..., None], _at(outputs, lengths - 1).transpose(0, 1)

    # One call serves both directions: the second half of its batch holds the texts padded on the left.
    batch, longest = mask.shape
    positions = torch.arange(longest, device=mask.device)
    both = torch.cat([inputs, _at(inputs, (positions + lengths) % longest)])
    outputs, _ = gru(both, None if initial is None else initial.repeat(1, 2, 1))
    forward = outputs[:batch, :, : gru.hidden_size]
    backward = _at(outputs[batch:, :, gru.hidden_size :], (positions - lengths) % longest)
    last = torch.stack([_at(forward, lengths - 1)[:, 0], backward[:, 0]])
    return torch.cat([forward, backward], 2) * mask[..., None], last


def _at(states: Tensor, positions: Tensor) -> Tensor:  # (B, T, width), (B, M) -> (B, M, width)
    return states.gather(1, positions[..., None].expand(-1, -1, states.size(2)))


logger = logging.getLogger(__name__)

AttendAll = Callable[[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor], Tensor]

# The long source spans several tiles. The short one concentrates the attention, so that coverage matters.
_LENGTHS, _STEPS = (150, 5), (3, 4)
_TOLERANCE = 2e-3  # This is relative to a result's norm. Rounding to fp16 uses up a quarter of it.
_RESULTS = ("attention", "query gradient", "key gradient", "w_c gradient", "v gradient")

_failed_devices: set[torch.device] = set()


@cache
def proven_kernel(device: torch.device, dtype: torch.dtype, width: int) -> AttendAll | None:
    """The Triton kernel, or None once a trial fails on this device. Each precision and width has a trial."""
    if device in _failed_devices:
        return None
    try:
        from pgn_fairseq.model.kernels.gpu_scan import attend_all

        errors = relative_errors(attend_all, device, dtype, width)
    except Exception as error:  # Triton may be absent, lack a C compiler, or not know this card.
        last_line = str(error).strip().rpartition("\n")[2]
        fault = f"cannot run ({type(error).__name__}: {last_line})"
    else:
        wrong = [name for name, error in errors.items() if not error <= _TOLERANCE]  # A NaN is wrong too.
        if not wrong:
            return attend_all
        fault = f"differ from the plain equations ({', '.join(wrong)})"
    _failed_devices.add(device)
    logger.warning("on %s the attention's Triton kernels %s, so it runs as a slower loop", device, fault)
    return None


def relative_errors(
    attend_all: AttendAll,
    device: torch.device,
    dtype: torch.dtype,
    width: int,
    lengths: tuple[int, ...] = _LENGTHS,
    steps: tuple[int, ...] = _STEPS,
) -> dict[str, float]:
    """How far the attention and its gradients are from the plain equations in fp64, on random inputs."""
    generator = torch.Generator().manual_seed(0)  # The run's own random numbers must not move.

    def drawn(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator).to(device)

    def mask(counts: tuple[int, ...]) -> Tensor:
        return (torch.arange(max(counts)) < torch.tensor(counts)[:, None]).to(device)

    batch = len(lengths)
    queries = drawn(batch, max(steps), width).to(dtype)
    keys = drawn(batch, max(lengths), width).to(dtype)
    inputs = queries, keys, drawn(width), 2 * drawn(width) / width**0.5
    grad_attention = drawn(batch, max(steps), max(lengths))

    def results(function: AttendAll, *values: Tensor) -> list[Tensor]:
        queries, keys, w_c, v = leaves = [value.detach().requires_grad_() for value in values]
        attention = function(queries, keys, mask(steps), mask(lengths), w_c, v)
        return [attention.detach(), *torch.autograd.grad(attention, leaves, grad_attention)]

    with torch.enable_grad(), torch.autocast(device.type, enabled=False):
        actual = results(attend_all, *inputs)
        expected = results(all_attention_weights, *(value.double() for value in inputs))
    return {
        name: float((fused - plain).norm() / plain.norm())
        for name, fused, plain in zip(_RESULTS, actual, expected, strict=True)
    }
