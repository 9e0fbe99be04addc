"""Looking up word vectors, with the table's gradient in a reused buffer."""

from typing import Any

import torch
from torch import Tensor

from pgn_fairseq.kernels.buffers import empty


class LookUp(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, ids: Tensor) -> Tensor:
        ctx.save_for_backward(ids)
        ctx.table_shape = table.shape
        return torch.embedding(table, ids)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:  # type: ignore[override]
        (ids,) = ctx.saved_tensors
        return empty(*ctx.table_shape).zero_().index_add_(0, ids.flatten(), grad.flatten(0, -2)), None
