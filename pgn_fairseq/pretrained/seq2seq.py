"""A Hugging Face sequence-to-sequence model run by CTranslate2: a teacher, or a peer to measure against."""

import tempfile
from typing import Any

from pgn_fairseq.errors import PgnError

MAX_SOURCE_PIECES = 512  # The length that T5 was pretrained on.


class Seq2Seq:
    """`name` is a model on the hub, or a folder. It is converted to int8, which takes a few seconds."""

    def __init__(self, name: str, threads: int = 1) -> None:
        try:
            import ctranslate2
            from transformers import AutoTokenizer
        except ImportError as error:
            raise PgnError(f"{error}. Run: pip install transformers ctranslate2") from error
        with tempfile.TemporaryDirectory() as folder:
            try:
                self._tokenizer = AutoTokenizer.from_pretrained(name)
                converter = ctranslate2.converters.TransformersConverter(name)
                converter.convert(folder, quantization="int8", force=True)
                self._translator = ctranslate2.Translator(folder, compute_type="int8", intra_threads=threads)
            except (OSError, ValueError, RuntimeError) as error:
                cause = str(error).strip().splitlines()[0]
                raise PgnError(f"cannot load {name} as a sequence-to-sequence model: {cause}") from error

    def is_cut(self, text: str) -> bool:
        return len(self._tokenizer(text, verbose=False).input_ids) > MAX_SOURCE_PIECES

    def generate(self, texts: list[str], batch_size: int, **search: Any) -> list[str]:
        """`search` goes to CTranslate2's `translate_batch`, which batches texts of like length."""
        tokenizer = self._tokenizer
        ids = tokenizer(texts, truncation=True, max_length=MAX_SOURCE_PIECES).input_ids
        pieces = [tokenizer.convert_ids_to_tokens(row) for row in ids]
        results = self._translator.translate_batch(pieces, max_batch_size=batch_size, **search)
        written = [tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results]
        return [text.strip() for text in tokenizer.batch_decode(written, skip_special_tokens=True)]
