"""Loading a Hugging Face model by its name or folder. No code of the model's own runs."""

import logging
import os
from collections.abc import Callable, Collection
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pgn_fairseq.errors import PgnError, first_line

if TYPE_CHECKING:
    from transformers import PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

Loaded = TypeVar("Loaded")
Encoder = tuple["PreTrainedModel", "PreTrainedTokenizerBase"]


def load_encoder(name: str) -> Encoder:
    """Load a model and its tokenizer. If the model also has a decoder, as T5 has, return only its encoder.

    The result is cached until `forget_encoder`, since a run needs it twice: for its graph and word vectors.
    """
    files = Path(name).absolute().iterdir() if Path(name).is_dir() else ()
    return _load_encoder_once(name, frozenset((file, file.lstat().st_mtime_ns) for file in files))


def forget_encoder() -> None:
    _load_encoder_once.cache_clear()


@lru_cache(maxsize=1)
def _load_encoder_once(name: str, file_times: frozenset[tuple[Path, int]]) -> Encoder:
    """`file_times` only keys the cache, so that a folder which has been saved anew is read anew."""
    model, absent = load_weights(name, _encoder_class(load_config(name)))
    encoder = _encoder_part(model)
    # The decoder and the pooler play no part in the states, and many models are saved without them.
    needed = {id(weight) for weight in _encoder_weights(encoder)}
    weights = model.named_parameters(remove_duplicate=False)
    refuse_random_weights(name, [key for key, weight in weights if key in absent and id(weight) in needed])
    return encoder.float().eval(), load_tokenizer(name, encoder)


def count_encoder_weights(name: str) -> int:
    """The count comes from config.json alone, so that nothing large is downloaded or read."""
    import torch

    config = load_config(name)
    try:
        with torch.device("meta"):
            model = _encoder_class(config).from_config(
                config, trust_remote_code=False, attn_implementation="eager"
            )
    except Exception as error:  # Each kind of model checks its settings in its own way.
        raise _unloadable(name, error) from error
    return sum(weight.numel() for weight in _encoder_weights(_encoder_part(model)))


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


def load_weights(name: str, model_class: Any) -> tuple["PreTrainedModel", set[str]]:
    """Return the model, and the names of the weights left random since they are missing or misshapen."""
    import torch

    def load(**options: Any) -> Any:
        return model_class.from_pretrained(
            name,
            attn_implementation="eager",
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # transformers' error would point to a report that we mute.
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
