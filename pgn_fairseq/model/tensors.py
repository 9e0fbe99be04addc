"""The named tensors that pass between the stages of the network."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from pgn_fairseq.text.symbols import PAD

_UNSET = torch.empty(0)  # A network leaves the fields empty that belong to an addition which it lacks.


class SourceBatch(NamedTuple):
    """A batch of sources, padded on the right."""

    ext_ids: Tensor  # (B, S), in the extended vocabulary
    cases: Tensor = _UNSET  # (B, S)
    pretrained: Tensor = _UNSET  # (B, S, P), a pretrained encoder's states
    kinds: Tensor = _UNSET  # (B, S), each literal's kind, and 0 for any other token
    # (B, T + 1, S), the cursor's fits along the targets. Training may work them out on the host beforehand.
    fits: Tensor = _UNSET


class EncoderOutput(NamedTuple):
    states: Tensor  # (B, S, 2H), h_i
    keys: Tensor  # (B, S, A), W_h h_i
    ext_ids: Tensor  # (B, S)
    mask: Tensor  # (B, S)
    bridged: Tensor  # (B, L, 2H), the decoder's first state
    cases: Tensor = _UNSET  # (B, S, C), one-hot
    fits: Tensor = _UNSET  # As in `SourceBatch`.


class DecoderState(NamedTuple):
    """What the decoder carries from one step to the next, for each of K hypotheses."""

    hidden: Tensor  # (B, K, L, 2H)
    coverage: Tensor  # (B, K, S), the attention summed over earlier steps
    remembered: Tensor = _UNSET  # (B, K, S), the cursor's fit of each position, or else the memory's age


class DecoderOutput(NamedTuple):
    """The leading axes are (B, T) after a pass over whole targets, and (B, K) after one step."""

    inputs: Tensor  # (..., E), x_t
    states: Tensor  # (..., 2H), s_t
    attention: Tensor  # (..., S), a_t
    case_logits: Tensor = _UNSET  # (..., C, C), of the previous word, for each case of the word before that


Parts = TypeVar("Parts", EncoderOutput, DecoderState)


def for_each_part(parts: Parts, change: Callable[[Tensor], Tensor]) -> Parts:
    return type(parts)(*(part if part is _UNSET else change(part) for part in parts))


def padded(texts: Iterable[Sequence[int] | np.ndarray | Tensor], value: int = PAD) -> Tensor:
    return pad_sequence([torch.as_tensor(text) for text in texts], batch_first=True, padding_value=value)
