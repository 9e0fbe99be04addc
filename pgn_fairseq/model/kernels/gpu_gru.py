"""A GRU over padded texts, without packing them.

Packing needs the lengths on the host, which waits for the device, and its backward pass makes a copy for each
step. Padding that comes after a text cannot reach the text's states, so here each direction meets it last.
"""

import torch
from torch import Tensor, nn


def run_gru(gru: nn.GRU, inputs: Tensor, mask: Tensor, initial: Tensor | None) -> tuple[Tensor, Tensor]:
    """What `Operators.run_gru` computes."""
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
