"""Freezing a Hugging Face encoder: it is traced once, and training and decoding then run the same graph."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pgn_fairseq.errors import PgnError, first_line
from pgn_fairseq.model.onnx_tools import open_session
from pgn_fairseq.model.onnx_tools.int8 import in_int8
from pgn_fairseq.model.onnx_tools.tracing import trace
from pgn_fairseq.model.pretrained.frozen import FrozenEncoder
from pgn_fairseq.model.pretrained.huggingface import count_encoder_weights, forget_encoder, load_encoder

if TYPE_CHECKING:
    from transformers import PreTrainedModel

_LONGEST_WINDOW = 512
_PROBE = "On 3 May the town agreed to rebuild its old bridge."
_LEAST_INT8_COSINE = 0.95  # The int8 graph is used only if its states are this close to the model's.
_MOST_WEIGHTS = 530_000_000  # At four bytes each, these and their graph stay under ONNX's limit of 2 GiB.


class _States(nn.Module):
    """Joins the normalized middle layer, which is nearer to the words, and the last, nearer to the sense."""

    def __init__(self, model: "PreTrainedModel") -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Tensor) -> Tensor:  # (1, pieces) -> (1, pieces, width)
        layers = self.model(input_ids=ids, output_hidden_states=True).hidden_states
        shape = [self.model.config.hidden_size]
        return torch.cat([F.layer_norm(layers[n], shape) for n in (len(layers) // 2, -1)], -1)


def check_encoder(name: str) -> None:
    """Raise a `PgnError` unless the encoder can be loaded. It is downloaded if need be, but not traced."""
    _refuse_too_large(name)
    load_encoder(name)
    forget_encoder()  # Training runs in another process, so this one can free the memory.


def fetch(name: str) -> FrozenEncoder:
    """Load an encoder and trace it to ONNX. It is quantized to int8 if that barely changes its states."""
    _refuse_too_large(name)
    model, tokenizer = load_encoder(name)
    try:
        probe = tokenizer(_PROBE, return_special_tokens_mask=True)
        ids = torch.tensor([probe.input_ids])
        is_special = probe.special_tokens_mask
        opening = probe.input_ids[: is_special.index(0)]
        closing = probe.input_ids[len(is_special) - is_special[::-1].index(0) :]
        module = _States(model).eval()
        with torch.no_grad():
            expected = module(ids)
        if not expected.isfinite().all():
            raise ValueError("its states are not finite")
        # The graph is traced on a shorter input than it is checked on, to show that any length works.
        graph = trace(module, {"ids": ids[:, :7]}, ["states"], {"ids": {1: "pieces"}})
        if _mean_cosine(graph, ids, expected) < 0.999:
            raise ValueError("its graph does not give its states")
        stored_tokenizer = tokenizer.backend_tokenizer.to_str().encode()
    except Exception as error:  # Tracing fails in as many ways as there are models.
        reason = first_line(error)
        raise PgnError(
            f"{name} cannot serve as a pretrained encoder ({reason}). "
            "Choose a BERT-like text encoder or T5, such as sentence-transformers/all-MiniLM-L6-v2."
        ) from error
    if _mean_cosine(quantized := in_int8(graph), ids, expected) >= _LEAST_INT8_COSINE:
        graph = quantized
    # RoBERTa's first two positions are not for text.
    positions = getattr(model.config, "max_position_embeddings", _LONGEST_WINDOW + 2) - 2
    window = min(tokenizer.model_max_length, positions, _LONGEST_WINDOW) - len(opening) - len(closing)
    return FrozenEncoder(graph, stored_tokenizer, window, opening, closing, expected.size(-1))


def _refuse_too_large(name: str) -> None:
    if (count := count_encoder_weights(name)) > _MOST_WEIGHTS:
        raise PgnError(
            f"{name} has {count / 1e6:,.0f} million weights, and a pretrained encoder may have "
            f"{_MOST_WEIGHTS / 1e6:.0f} million, since an ONNX graph holds at most 2 GiB. "
            "Choose a smaller one."
        )


def _mean_cosine(graph: bytes, ids: Tensor, expected: Tensor) -> float:
    (states,) = open_session(graph).run(None, {"ids": ids.numpy()})
    return float(F.cosine_similarity(torch.from_numpy(np.nan_to_num(states)), expected, dim=-1).mean())
