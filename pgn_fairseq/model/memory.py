"""Memory of written words.

Coverage counts positions. So when a name stands five times in the source and is copied once, four of its
positions still look unused. An `age` belongs to the word instead. It is the number of steps since the word
was last written, and stands at each position that holds the word.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

FEATURES = 4
NEVER = 1e9  # The age of a word that has not been written. Adding 1 does not change it in fp32.
DECAY = 0.7
FORGOTTEN = 100  # Older words get this age, which keeps the decay clear of slow subnormals.


def aged(age: Tensor, holds_previous: Tensor) -> Tensor:  # (B, K, S) each
    """The ages one step later."""
    return (age + 1).masked_fill(holds_previous, 0)


def all_ages(holds_previous: Tensor) -> Tensor:  # (B, T, S) -> (B, T, S)
    """`aged`, for all steps at once: the step, less the last step at which the word was written."""
    steps = torch.arange(holds_previous.size(1), dtype=torch.float32, device=holds_previous.device)[:, None]
    last_written = torch.where(holds_previous, steps, -torch.inf).cummax(1).values
    return (steps - last_written).clamp_max(NEVER)


def memory_bias(
    weights: Tensor,  # (B, T, FEATURES), from the decoder's state
    age: Tensor,  # (B, T, S)
) -> Tensor:  # (B, T, S)
    """Weigh whether a position's word was written, how recently, and whether it follows the previous word."""
    for_written, for_recent, for_follows, for_both = weights.float().split(1, -1)
    written = (age < NEVER).float()
    recent = (age.clamp_max(FORGOTTEN) * math.log(DECAY)).exp()
    follows = F.pad((age < 1).float(), (1, -1))
    return written * (for_written + follows * for_both) + recent * for_recent + follows * for_follows
