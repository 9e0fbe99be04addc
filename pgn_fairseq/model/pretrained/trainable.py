"""A pretrained encoder that is trained with the network. Decoding uses a frozen graph of it."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from pgn_fairseq.model.operators import Operators
from pgn_fairseq.model.pretrained.frozen import Subwords
from pgn_fairseq.model.pretrained.huggingface import EncoderStates
from pgn_fairseq.model.tensors import padded

ENCODER_GROUP = "encoder"  # The `param_group` of its weights, which have a learning rate of their own.


class SubwordBatch(NamedTuple):
    """The W windows of a batch of sources, padded to P subwords, and which subwords make each token."""

    ids: Tensor  # (W, P)
    mask: Tensor  # (W, P)
    members: Tensor  # Places among the W * P, token after token.
    starts: Tensor  # (B, S), where each token's members start. Padding and `</s>` have none.

    @classmethod
    def of(cls, sources: Sequence[Subwords], length: int) -> "SubwordBatch":
        windows = [ids for source in sources for ids, _ in source.windows]
        width = max(map(len, windows))
        places = np.arange(len(windows) * width).reshape(-1, width)
        rows, members = iter(places), []
        counts = np.zeros((len(sources), length), np.int64)
        for index, source in enumerate(sources):
            kept = np.concatenate([next(rows)[part] for _, part in source.windows])
            members += [
                kept[first : first + count] for first, count in zip(source.first, source.counts, strict=True)
            ]
            counts[index, : len(source.counts)] = source.counts
        mask = torch.arange(width) < torch.tensor([len(ids) for ids in windows])[:, None]
        starts = counts.cumsum().reshape(counts.shape) - counts
        return cls(
            padded(windows, 0), mask, torch.from_numpy(np.concatenate(members)), torch.from_numpy(starts)
        )


class TrainableEncoder(nn.Module):
    def __init__(self, states: EncoderStates, operators: Operators) -> None:
        super().__init__()
        self.states, self._operators = states, operators
        # Few of the word vectors would ever be seen, and the pooler plays no part in the states.
        word_vectors = states.model.get_input_embeddings().weight
        for name, weight in states.model.named_parameters():
            weight.requires_grad_(weight is not word_vectors and not name.startswith("pooler."))
            vars(weight)["param_group"] = ENCODER_GROUP

    def forward(self, batch: SubwordBatch) -> Tensor:  # (B, S, width)
        """What `FrozenEncoder.states` gives for each source."""
        with _Using(self._operators):
            states = self.states(batch.ids, batch.mask).flatten(0, 1)
        means = F.embedding_bag(batch.members, states, batch.starts.flatten(), mode="mean")
        return means.unflatten(0, batch.starts.shape)

    def for_averaging(self) -> "TrainableEncoder":
        """A copy that shares the weights which are not trained."""
        shared = {id(weight): weight for weight in self.parameters() if not weight.requires_grad}
        return copy.deepcopy(self, shared).requires_grad_(False)


class _Using(TorchFunctionMode):
    """Hands the products and the dropout of any Hugging Face model to our operators."""

    def __init__(self, operators: Operators) -> None:
        super().__init__()
        self._operators = operators

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is F.linear:
            return self._operators.linear(*args, **kwargs or {})
        if function is F.dropout and kwargs["training"] and kwargs["p"]:
            return self._operators.dropout(args[0], kwargs["p"])
        return function(*args, **kwargs or {})
