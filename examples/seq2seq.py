"""A Hugging Face sequence-to-sequence model run by CTranslate2: a teacher, or a peer to measure against."""

import tempfile
from pathlib import Path
from typing import Any

from pgn_fairseq.errors import PgnError, first_line
from pgn_fairseq.model.pretrained import huggingface

MAX_SOURCE_PIECES = 512  # The length that T5 was pretrained on.
TOKENIZER_FOLDER = "tokenizer"


def _checked_folder(name: str) -> Path:
    """The folder that holds all of the model. CTranslate2 would not notice that weights are missing."""
    huggingface.load_config(name)
    from transformers import AutoModelForSeq2SeqLM
    from transformers.utils import cached_file

    model, absent = huggingface.load_weights(name, AutoModelForSeq2SeqLM)
    huggingface.refuse_random_weights(name, absent)
    huggingface.load_tokenizer(name, model)
    return Path(str(cached_file(name, "config.json", local_files_only=True))).parent


def convert(name: str | Path, folder: Path) -> None:
    """Convert a model, given by its hub name or its path, to CTranslate2's int8. `folder` is replaced."""
    try:
        from ctranslate2.converters import TransformersConverter
        from transformers import AutoTokenizer
    except ImportError as error:
        raise PgnError(f"{error}. Run: pip install transformers ctranslate2") from error
    original = _checked_folder(str(name))
    try:
        tokenizer = AutoTokenizer.from_pretrained(original, trust_remote_code=False)
        TransformersConverter(str(original)).convert(str(folder), quantization="int8", force=True)
    except (OSError, ValueError, RuntimeError) as error:
        cause = first_line(error)
        raise PgnError(f"cannot load {name} as a sequence-to-sequence model: {cause}") from error
    tokenizer.save_pretrained(folder / TOKENIZER_FOLDER)


class Seq2Seq:
    def __init__(self, converted: Path, threads: int = 1) -> None:
        from ctranslate2 import Translator
        from transformers import AutoTokenizer

        self._tokenizer = AutoTokenizer.from_pretrained(converted / TOKENIZER_FOLDER)
        self._translator = Translator(str(converted), compute_type="int8", intra_threads=threads)

    @classmethod
    def load(cls, name: str | Path, threads: int = 1) -> "Seq2Seq":
        """Convert the model in a temporary folder and open it, which takes a few seconds."""
        with tempfile.TemporaryDirectory() as folder:
            convert(name, Path(folder))
            return cls(Path(folder), threads)

    def is_cut(self, text: str) -> bool:
        return len(self._tokenizer(text, verbose=False).input_ids) > MAX_SOURCE_PIECES

    def generate(self, texts: list[str], batch_size: int, **search: Any) -> list[str]:
        """`search` goes to CTranslate2's `translate_batch`, which batches texts of like length."""
        tokenizer = self._tokenizer
        ids = tokenizer(texts, truncation=True, max_length=MAX_SOURCE_PIECES).input_ids
        pieces = [tokenizer.convert_ids_to_tokens(row) for row in ids]
        results = self._translator.translate_batch(pieces, max_batch_size=batch_size, **search)
        output_ids: list[Any] = [tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results]
        return [text.strip() for text in tokenizer.batch_decode(output_ids, skip_special_tokens=True)]
