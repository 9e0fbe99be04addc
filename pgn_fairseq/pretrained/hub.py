"""Loading a Hugging Face model by its name or folder."""

import logging
from typing import TYPE_CHECKING

from pgn_fairseq.errors import PgnError

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase


def load_encoder(name: str) -> tuple["PreTrainedModel", "PreTrainedTokenizerBase"]:
    """Of a model that also has a decoder, such as T5, only the encoder. No code of the model's own runs."""
    try:
        from transformers import AutoModel, AutoTokenizer
        from transformers.utils import logging as their_logging
    except ImportError:
        raise PgnError(
            f'reading the Hugging Face encoder {name} needs an extra: run pip install ".[hf]" in the '
            "checkout of pgn_fairseq."
        ) from None
    their_logging.set_verbosity_error()  # It would list the weights of the heads that are left out.
    their_logging.disable_progress_bar()
    for client in ("httpx", "httpx2"):  # They would log every request.
        logging.getLogger(client).setLevel(logging.WARNING)
    try:
        model = AutoModel.from_pretrained(name, trust_remote_code=False, attn_implementation="eager")
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except Exception as error:  # The hub's client has no one exception for a name or a network that fails.
        reason = str(error).strip().partition("\n")[0]
        raise PgnError(
            f"{name} is not a file, nor a Hugging Face encoder that can be loaded: {reason} "
            "Check the name and the network, or give a folder with the model and its tokenizer."
        ) from error
    return (model.get_encoder() if model.config.is_encoder_decoder else model).float().eval(), tokenizer
