"""The network with its hot spots replaced: by numba's kernels on a CPU, by Triton's and cuDNN's on a GPU."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from pgn_fairseq.model.additions import PointerGenerator
from pgn_fairseq.model.attention import all_attention_weights, attention_weights
from pgn_fairseq.model.kernels import ages, gpu_gru, scan, softmax
from pgn_fairseq.model.kernels.buffers import LookUp
from pgn_fairseq.model.kernels.dropout import Dropout
from pgn_fairseq.model.kernels.gpu_trial import proven_kernel
from pgn_fairseq.model.kernels.gru import run_gru
from pgn_fairseq.model.kernels.products import Linear
from pgn_fairseq.model.tensors import EncoderOutput

# Recomputing the tanh in the backward pass keeps (B, T, S, A) out of memory.
_recomputed_step = partial(checkpoint, attention_weights, use_reentrant=False, preserve_rng_state=False)


class FastPointerGenerator(PointerGenerator):
    product_dtype = torch.float32  # bfloat16 rounds the operands of the large products, and nothing else.

    @property
    def uses_kernels(self) -> bool:
        return self.v.is_cpu and self.v.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")

    @property
    def is_on_gpu(self) -> bool:
        return self.v.is_cuda

    def drop(self, values: Tensor) -> Tensor:
        if self.uses_kernels and self.training and self.config.dropout:
            return Dropout.apply(values, self.config.dropout)
        return super().drop(values)

    def look_up(self, ids: Tensor) -> Tensor:
        return LookUp.apply(self.embedding, ids) if self.uses_kernels else super().look_up(ids)

    def linear(self, inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        if not self.uses_kernels:
            return super().linear(inputs, weight, bias)
        outputs = Linear.apply(inputs.flatten(0, -2), weight, bias, self.product_dtype)
        return outputs.unflatten(0, inputs.shape[:-1])

    def run_gru(
        self, gru: nn.GRU, inputs: Tensor, mask: Tensor, initial: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        if not self.uses_kernels:
            return gpu_gru.run_gru(gru, inputs, mask, initial)
        return run_gru(gru, inputs, mask, initial, self.product_dtype)

    def attend(self, queries: Tensor, coverage: Tensor, encoded: EncoderOutput) -> Tensor:
        if not self.uses_kernels or torch.is_grad_enabled():
            return super().attend(queries, coverage, encoded)
        return scan.attend(queries, encoded.keys, coverage, encoded.mask, self.coverage_vector, self.v)

    def attend_all(self, queries: Tensor, mask: Tensor, encoded: EncoderOutput) -> Tensor:
        inputs = queries, encoded.keys, mask, encoded.mask, self.coverage_vector, self.v
        if self.uses_kernels:
            return scan.CoverageScan.apply(*inputs)
        if self.is_on_gpu and (kernel := proven_kernel(queries.device, queries.dtype, queries.size(2))):
            return kernel(*inputs)
        return all_attention_weights(*inputs, one_step=_recomputed_step)

    def all_ages(self, holds_previous: Tensor) -> Tensor:
        return ages.all_ages(holds_previous) if self.uses_kernels else super().all_ages(holds_previous)

    def vocab_log_probs(self, features: Tensor, ids: Tensor) -> tuple[Tensor, Tensor]:
        if not self.uses_kernels:
            return super().vocab_log_probs(features, ids)
        return softmax.VocabLogProbs.apply(features, self.output_table, ids, self.product_dtype)

    def log_normalizer(self, logits: Tensor) -> Tensor:
        if not self.uses_kernels:
            return super().log_normalizer(logits)
        return softmax.log_normalizer(logits.flatten(0, 1)).view(*logits.shape[:2], 1)

    def best_words(self, logits: Tensor, count: int) -> tuple[Tensor, Tensor]:
        if not self.uses_kernels:
            return super().best_words(logits, count)
        values, words = softmax.best_words(logits.flatten(0, 1), count)
        return values.view(*logits.shape[:2], count), words.view(*logits.shape[:2], count)
