"""The operations on which the network spends its time, in plain torch.

A network is handed one set of operators. These are the reference, and `kernels/` has faster forms of them.
"""

from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from pgn_fairseq.model import attention


class Operators:
    def attention_weights(
        self, queries: Tensor, keys: Tensor, coverage: Tensor, source_mask: Tensor, w_c: Tensor, v: Tensor
    ) -> Tensor:
        return attention.attention_weights(queries, keys, coverage, source_mask, w_c, v)

    def all_attention_weights(
        self, queries: Tensor, keys: Tensor, target_mask: Tensor, source_mask: Tensor, w_c: Tensor, v: Tensor
    ) -> Tensor:
        return attention.all_attention_weights(queries, keys, target_mask, source_mask, w_c, v)

    def dropout(self, values: Tensor, share: float) -> Tensor:
        return F.dropout(values, share)

    def linear(self, inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        return F.linear(inputs.to(weight.dtype), weight, bias)

    def run_gru(
        self,
        gru: nn.GRU,
        inputs: Tensor,  # (B, T, width)
        mask: Tensor,  # (B, T)
        initial: Tensor | None,  # (directions, B, H)
    ) -> tuple[Tensor, Tensor]:  # (B, T, directions * H), zero on padding; last states, shaped like `initial`
        packed = pack_padded_sequence(inputs, mask.sum(1).cpu(), batch_first=True, enforce_sorted=False)
        outputs, last = gru(packed, None if initial is None else initial.to(inputs.dtype).contiguous())
        return pad_packed_sequence(outputs, batch_first=True, total_length=mask.size(1))[0], last

    def vocab_log_probs(
        self,
        features: Tensor,  # (N, D)
        table: Tensor,  # (V, D)
        ids: Tensor,  # (N,)
    ) -> tuple[Tensor, Tensor]:  # (N,) each
        """log P_vocab of the given words, and its mean over the vocabulary."""
        log_probs = self.linear(features, table).float().log_softmax(-1)
        return log_probs.gather(1, ids[:, None]).squeeze(1), log_probs.mean(1)

    def log_normalizer(self, logits: Tensor) -> Tensor:  # (B, K, V) -> (B, K, 1)
        return logits.logsumexp(-1, keepdim=True)

    def best_words(self, logits: Tensor, count: int) -> tuple[Tensor, Tensor]:  # (B, K, count) each
        best = logits.topk(count)
        return best.values, best.indices
