"""Texts of unequal length as one tensor."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from pgn_fairseq.text.symbols import PAD


def padded(texts: Iterable[Sequence[int] | np.ndarray | Tensor], value: int = PAD) -> Tensor:
    return pad_sequence([torch.as_tensor(text) for text in texts], batch_first=True, padding_value=value)
