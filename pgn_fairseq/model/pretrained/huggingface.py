"""From a Hugging Face name or folder to a frozen encoder. No code of the model's own runs.

The encoder is traced once, and training and decoding then run the same graph.
"""

import copy
import json
import logging
import os
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pgn_fairseq.errors import PgnError, first_line
from pgn_fairseq.model.onnx_tools import open_session
from pgn_fairseq.model.onnx_tools.graphs import in_int8, trace
from pgn_fairseq.model.pretrained.frozen import FrozenEncoder

if TYPE_CHECKING:
    from transformers import PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase


Loaded = TypeVar("Loaded")
Encoder = tuple["PreTrainedModel", "PreTrainedTokenizerBase"]


def load_encoder(name: str, layers: int = 0) -> Encoder:
    """Load a model's first `layers`, or all, and its tokenizer. Of a model such as T5, only the encoder."""
    config = _config_with(name, layers)
    model, absent = load_weights(name, _encoder_class(config), config=config)
    encoder = _encoder_part(model)
    # The decoder and the pooler play no part in the states, and many models are saved without them.
    needed = {id(weight) for weight in _encoder_weights(encoder)}
    weights = model.named_parameters(remove_duplicate=False)
    refuse_random_weights(name, [key for key, weight in weights if key in absent and id(weight) in needed])
    return encoder.float().eval(), load_tokenizer(name, encoder)


def _config_with(name: str, layers: int) -> "PreTrainedConfig":
    config = load_config(name)
    if layers > getattr(config, "num_hidden_layers", 0):
        raise PgnError(f"{name} has fewer than {layers} layers. Lower --encoder-layers, or leave it out.")
    if layers:
        config.num_hidden_layers = layers
    return config


def count_encoder_weights(name: str, layers: int = 0, with_word_vectors: bool = True) -> int:
    """The count comes from config.json alone, so that nothing large is downloaded or read."""
    config = _config_with(name, layers)
    try:
        with torch.device("meta"):
            encoder = _empty_encoder(config)
    except Exception as error:  # Each kind of model checks its settings in its own way.
        raise _unloadable(name, error) from error
    left_out = 0 if with_word_vectors else encoder.get_input_embeddings().get_parameter("weight").numel()
    return sum(weight.numel() for weight in _encoder_weights(encoder)) - left_out


def rebuilt_encoder(name: str, stored_config: str) -> "PreTrainedModel":
    """An encoder with random weights, for a checkpoint to fill. Its original need not be at hand."""
    _set_up_libraries(name)
    from transformers import AutoConfig

    with torch.random.fork_rng(devices=[]):
        return _empty_encoder(AutoConfig.for_model(**json.loads(stored_config))).float()


def _empty_encoder(config: "PreTrainedConfig") -> "PreTrainedModel":
    model = _encoder_class(config).from_config(config, trust_remote_code=False, attn_implementation="eager")
    return _encoder_part(model)


def _encoder_class(config: "PreTrainedConfig") -> Any:
    """The class for text encoding builds no decoder, but few kinds of model have one."""
    from transformers import MODEL_FOR_TEXT_ENCODING_MAPPING, AutoModel, AutoModelForTextEncoding

    return AutoModelForTextEncoding if type(config) in MODEL_FOR_TEXT_ENCODING_MAPPING else AutoModel


def _encoder_part(model: "PreTrainedModel") -> "PreTrainedModel":
    # `config.is_encoder_decoder` does not tell: a model that was saved without its decoder has it false.
    return model.get_encoder() if hasattr(model, "encoder") and hasattr(model, "decoder") else model


def _encoder_weights(encoder: "PreTrainedModel") -> list[Any]:
    return [weight for key, weight in encoder.named_parameters() if not key.startswith("pooler.")]


def load_config(name: str) -> "PreTrainedConfig":
    """Every load starts with this function, so it also sets up the libraries."""
    _set_up_libraries(name)
    from transformers import AutoConfig

    return _cache_first(name, lambda **options: AutoConfig.from_pretrained(name, **options))


def load_weights(name: str, model_class: Any, **settings: Any) -> tuple["PreTrainedModel", set[str]]:
    """Return the model, and the names of the weights left random since they are missing or misshapen."""

    def load(**options: Any) -> Any:
        return model_class.from_pretrained(
            name,
            attn_implementation="eager",
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # transformers' error would point to a report that we mute.
            **settings,
            **options,
        )

    with torch.random.fork_rng(devices=[]):  # A seeded run should not depend on what loading draws.
        model, report = _cache_first(name, load)
    return model, {*report["missing_keys"], *(key for key, *_shapes in report["mismatched_keys"])}


def refuse_random_weights(name: str, absent: Collection[str]) -> None:
    if absent:
        raise PgnError(
            f"{name} lacks {len(absent)} of the weights that its config.json calls for, such as "
            f"{min(absent)}, so they would be random. Save the model again, or choose another."
        )


def load_tokenizer(name: str, model: "PreTrainedModel") -> "PreTrainedTokenizerBase":
    from transformers import AutoTokenizer

    def load(**options: Any) -> tuple["PreTrainedTokenizerBase", set[int]]:
        tokenizer = AutoTokenizer.from_pretrained(name, **options)
        text_ids = set(tokenizer.get_vocab().values()) - set(tokenizer.all_special_ids)
        # Without the files, transformers makes up a tokenizer of special tokens and at most a space.
        if len(text_ids) <= 1:
            raise ValueError("it has no tokenizer")
        return tokenizer, text_ids

    tokenizer, text_ids = _cache_first(name, load)
    vocab_size = getattr(model.config, "vocab_size", None)
    if vocab_size and max(text_ids) >= vocab_size:
        raise PgnError(
            f"{name} has a tokenizer of {max(text_ids) + 1:,} pieces, but weights for {vocab_size:,}. "
            "Save the model's own tokenizer beside it."
        )
    return tokenizer


def _cache_first(name: str, load: Callable[..., Loaded]) -> Loaded:
    """Ask the hub only for what neither a folder nor the cache holds. `load` is a `from_pretrained`."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url
    from huggingface_hub.errors import HFValidationError

    try:
        return load(local_files_only=True, trust_remote_code=False)
    except Exception as error:  # These libraries have no one exception for a file that is absent or bad.
        if Path(name).exists():
            raise _unloadable(name, error) from error
    try:
        # Without a network this request fails at once, whereas a download retries each file for 23 s.
        get_hf_file_metadata(hf_hub_url(name, "config.json"))
        return load(local_files_only=False, trust_remote_code=False)
    except HFValidationError:
        raise PgnError(f"{name} is neither a folder nor a name on Hugging Face. Check the path.") from None
    except Exception as error:
        raise _unloadable(name, error) from error


def _unloadable(name: str, error: Exception) -> PgnError:
    reason = first_line(error).rstrip(". ")
    return PgnError(
        f"{name} is not a Hugging Face model that can be loaded: {reason}. Check the name and the network, "
        "or give a folder into which the model and its tokenizer were saved with save_pretrained."
    )


def _set_up_libraries(name: str) -> None:
    try:
        from huggingface_hub import constants
        from transformers import logging as hf_logging
    except ImportError:
        raise PgnError(
            f'reading the Hugging Face model {name} needs an extra: run pip install ".[hf]" in the '
            "checkout of pgn_fairseq."
        ) from None
    # Our environment variable of this name comes too late if huggingface_hub was imported before pgn_fairseq.
    constants.HF_HUB_DISABLE_TELEMETRY = True
    # For a model without safetensors, transformers would ask a service of the hub to convert it.
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"
    hf_logging.set_verbosity_error()  # It would list the weights of the heads that are left out.
    hf_logging.disable_progress_bar()
    for client in ("httpx", "httpx2"):  # They would log every request.
        logging.getLogger(client).setLevel(logging.WARNING)


_LONGEST_WINDOW = 512
_PROBE = "On 3 May the town agreed to rebuild its old bridge."
_LEAST_INT8_COSINE = 0.95  # The int8 graph is used only if its states are this close to the model's.
_MOST_WEIGHTS = 530_000_000  # At four bytes each, these and their graph stay under ONNX's limit of 2 GiB.


class EncoderStates(nn.Module):
    """Joins the normalized middle layer, which is nearer to the words, and the last, nearer to the sense."""

    def __init__(self, model: "PreTrainedModel") -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Tensor, mask: Tensor | None = None) -> Tensor:  # (B, pieces) -> (B, pieces, width)
        layers = self.model(input_ids=ids, attention_mask=mask, output_hidden_states=True).hidden_states
        shape = [self.model.config.hidden_size]
        return torch.cat([F.layer_norm(layers[n], shape) for n in (len(layers) // 2, -1)], -1)


def checked_encoder(name: str, layers: int = 0) -> Encoder:
    """Raise a `PgnError` unless the encoder can be loaded. It is downloaded if need be, but not traced."""
    _refuse_too_large(name)
    return load_encoder(name, layers)


def fetch(name: str, layers: int = 0) -> tuple[FrozenEncoder, "PreTrainedModel"]:
    """Load an encoder and freeze it."""
    model, tokenizer = checked_encoder(name, layers)
    try:
        probe = tokenizer(_PROBE, return_special_tokens_mask=True)
        is_special = probe.special_tokens_mask
        opening = probe.input_ids[: is_special.index(0)]
        closing = probe.input_ids[len(is_special) - is_special[::-1].index(0) :]
        # RoBERTa's first two positions are not for text.
        positions = getattr(model.config, "max_position_embeddings", _LONGEST_WINDOW + 2) - 2
        window = min(tokenizer.model_max_length, positions, _LONGEST_WINDOW) - len(opening) - len(closing)
        stored_tokenizer = tokenizer.backend_tokenizer.to_str().encode()
        encoder = FrozenEncoder(b"", stored_tokenizer, window, opening, closing, 2 * model.config.hidden_size)
        return with_graph_of(EncoderStates(model), encoder), model
    except Exception as error:  # Tracing fails in as many ways as there are models.
        reason = first_line(error)
        raise PgnError(
            f"{name} cannot serve as a pretrained encoder ({reason}). "
            "Choose a BERT-like text encoder or T5, such as sentence-transformers/all-MiniLM-L6-v2."
        ) from error


def with_graph_of(module: EncoderStates, encoder: FrozenEncoder) -> FrozenEncoder:
    """Trace the module to ONNX. The graph is quantized to int8 if that barely changes its states."""
    module = copy.deepcopy(module).cpu().eval()  # Tracing would leave its marks on a module that is training.
    ids = torch.tensor([encoder.subwords([_PROBE]).windows[0][0]])
    with torch.no_grad():
        expected = module(ids)
    if not expected.isfinite().all():
        raise PgnError("the encoder's states are not finite")
    # The graph is traced on a shorter input than it is checked on, to show that any length works.
    graph = trace(module, {"ids": ids[:, :7]}, ["states"], {"ids": {1: "pieces"}})
    if _mean_cosine(quantized := in_int8(graph), ids, expected) >= _LEAST_INT8_COSINE:
        return replace(encoder, graph=quantized)
    if _mean_cosine(graph, ids, expected) < 0.999:
        raise PgnError("the encoder's graph does not give its states")
    return replace(encoder, graph=graph)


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
