"""Faster forms of the network's operators: numba's kernels on a CPU, and Triton's and cuDNN's on a GPU."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from pgn_fairseq.model.attention import all_attention_weights, attention_weights
from pgn_fairseq.model.kernels import gpu, scan, softmax
from pgn_fairseq.model.kernels.dropout import Dropout
from pgn_fairseq.model.kernels.gpu import proven_kernel
from pgn_fairseq.model.kernels.gru import run_gru
from pgn_fairseq.model.kernels.products import Linear
from pgn_fairseq.model.operators import Operators

# Recomputing the tanh in the backward pass keeps (B, T, S, A) out of memory.
_recomputed_step = partial(checkpoint, attention_weights, use_reentrant=False, preserve_rng_state=False)


def suits_numba(values: Tensor) -> bool:
    return values.is_cpu and values.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")


def suits_triton(values: Tensor) -> bool:
    return values.is_cuda


class FastOperators(Operators):
    def __init__(self, product_dtype: torch.dtype = torch.float32) -> None:
        """On a CPU, bfloat16 rounds the operands of the large products, and nothing else."""
        self.product_dtype = product_dtype

    def dropout(self, values: Tensor, share: float) -> Tensor:
        return Dropout.apply(values, share) if suits_numba(values) else super().dropout(values, share)

    def linear(self, inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        if not suits_numba(weight):
            return super().linear(inputs, weight, bias)
        outputs = Linear.apply(inputs.flatten(0, -2), weight, bias, self.product_dtype)
        return outputs.unflatten(0, inputs.shape[:-1])

    def run_gru(
        self, gru: nn.GRU, inputs: Tensor, mask: Tensor, initial: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        if not suits_numba(inputs):
            return gpu.run_gru(gru, inputs, mask, initial)
        return run_gru(gru, inputs, mask, initial, self.product_dtype)

    def attention_weights(
        self, queries: Tensor, keys: Tensor, coverage: Tensor, source_mask: Tensor, w_c: Tensor, v: Tensor
    ) -> Tensor:
        attend = scan.attend if suits_numba(queries) and not torch.is_grad_enabled() else attention_weights
        return attend(queries, keys, coverage, source_mask, w_c, v)

    def all_attention_weights(
        self, queries: Tensor, keys: Tensor, target_mask: Tensor, source_mask: Tensor, w_c: Tensor, v: Tensor
    ) -> Tensor:
        inputs = queries, keys, target_mask, source_mask, w_c, v
        if suits_numba(queries):
            return scan.CoverageScan.apply(*inputs)
        if suits_triton(queries) and (
            kernel := proven_kernel(queries.device, queries.dtype, queries.size(2))
        ):
            return kernel(*inputs)
        return all_attention_weights(*inputs, one_step=_recomputed_step)

    def vocab_log_probs(self, features: Tensor, table: Tensor, ids: Tensor) -> tuple[Tensor, Tensor]:
        if not suits_numba(table):
            return super().vocab_log_probs(features, table, ids)
        return softmax.VocabLogProbs.apply(features, table, ids, self.product_dtype)

    def log_normalizer(self, logits: Tensor) -> Tensor:
        if not suits_numba(logits):
            return super().log_normalizer(logits)
        return softmax.log_normalizer(logits.flatten(0, 1)).view(*logits.shape[:2], 1)

    def best_words(self, logits: Tensor, count: int) -> tuple[Tensor, Tensor]:
        if not suits_numba(logits):
            return super().best_words(logits, count)
        values, words = softmax.best_words(logits.flatten(0, 1), count)
        return values.view(*logits.shape[:2], count), words.view(*logits.shape[:2], count)
