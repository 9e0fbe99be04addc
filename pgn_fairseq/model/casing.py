"""The case of a written word, predicted one step later, when the decoder has read the word."""

import torch
from torch import Tensor, nn

from pgn_fairseq.text.case import CASES

_INITIAL_TRUST = 3.0  # Before any training, a copied word keeps its case.


class CasePredictor(nn.Module):
    def __init__(self, state_dim: int, input_dim: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(state_dim + input_dim + len(CASES), input_dim)
        self.output = nn.Linear(input_dim, len(CASES))
        # `trust` weighs the case that the source shows, and `after` the case of the word before.
        self.trust = nn.Parameter(torch.full((len(CASES),), _INITIAL_TRUST))
        self.after = nn.Parameter(torch.zeros(len(CASES), len(CASES)))

    def forward(
        self,
        states: Tensor,  # (..., 2H)
        inputs: Tensor,  # (..., E)
        source_cases: Tensor,  # (..., C), the share of the word's places in the source that has each case
    ) -> Tensor:  # (..., C, C)
        """Logits of the word's case, for each case that the word before it may have."""
        hidden = self.hidden(torch.cat([states, inputs, source_cases], -1)).relu()
        return (self.output(hidden) + self.trust * source_cases).unsqueeze(-2).float() + self.after
