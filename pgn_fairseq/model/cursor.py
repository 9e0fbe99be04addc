"""A cursor, which tells the decoder how far it has come in the source.

The last word alone does not tell: in "4 4 4 1" it stands three times. So each position has a `fit` from 0 to
1, for how well the output so far lines up with the source before it. A word that is written raises the fit
after each place that holds it, and each source word that would have to be skipped lowers it. All this follows
from the ids, so training needs no pass through the network for it.

Every fit is a multiple of 1/8. So sums are exact, and a lead lasts through a run of any length.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

FEATURES = 3
MATCH, SKIP = 1 / 2, 1 / 8


def start(source_mask: Tensor) -> Tensor:  # (..., S) -> (..., S)
    """Before any word is written, only the first position fits."""
    return F.pad(torch.ones_like(source_mask[..., :1], dtype=torch.float32), (0, source_mask.size(-1) - 1))


def moved(fit: Tensor, holds_previous: Tensor, source_mask: Tensor) -> Tensor:  # (..., S) each
    """The fit one step later. The best is 1 again. A word that the source lacks leaves it as it was."""
    after_match = F.pad((fit + MATCH) * holds_previous, (1, -1)) * source_mask
    skips = SKIP * torch.arange(fit.size(-1), device=fit.device)
    fit = (torch.maximum(fit, after_match) + skips).cummax(-1).values - skips
    return (fit - fit.amax(-1, keepdim=True) + 1).relu()


def all_fits(holds_previous: Tensor, source_mask: Tensor) -> Tensor:  # (B, T, S), (B, S) -> (B, T + 1, S)
    """The fit at the start, and after each step."""
    fits = [start(source_mask)]
    for holds in holds_previous.unbind(1):
        fits.append(moved(fits[-1], holds, source_mask))
    return torch.stack(fits, 1)


def copied_from(fit_before: Tensor, holds_previous: Tensor) -> Tensor:  # (..., S) each
    """Of the places that hold the previous word, this is true only at the first that fitted best."""
    best = ((fit_before + MATCH) * holds_previous).argmax(-1, keepdim=True)
    return holds_previous & (torch.arange(fit_before.size(-1), device=best.device) == best)


def cursor_bias(
    weights: Tensor,  # (B, T, FEATURES), from the decoder's state
    fit: Tensor,  # (B, T, S)
    copied: Tensor,  # (B, T, S)
) -> Tensor:  # (B, T, S)
    """Weigh a position's fit, whether that is the best, and whether it follows the place just copied."""
    for_fit, for_best, for_follows = weights.float().split(1, -1)
    return fit * for_fit + fit.floor() * for_best + F.pad(copied.float(), (1, -1)) * for_follows
