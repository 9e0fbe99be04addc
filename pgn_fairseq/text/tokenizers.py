"""The tokenizers, by the settings that prepared folders and checkpoints carry."""

import base64

from pgn_fairseq.errors import PgnError
from pgn_fairseq.text.base import Tokenizer

__all__ = ["TOKENIZER_NAMES", "Tokenizer", "tokenizer_from_settings"]

TOKENIZER_NAMES = ("word", "space", "sentencepiece")
_DAMAGED = "the tokenizer's settings are damaged; restore the file from a copy or make it again."


def tokenizer_from_settings(settings: object) -> Tokenizer:
    """The inverse of `Tokenizer.settings`. Each tokenizer's library is imported only when it is needed."""
    if not isinstance(settings, dict):
        raise PgnError(_DAMAGED)
    name, lowercase = settings.get("name"), settings.get("lowercase")
    if not isinstance(name, str) or not isinstance(lowercase, bool):
        raise PgnError(_DAMAGED)
    if name == "word":
        from pgn_fairseq.text.word import WordTokenizer

        return WordTokenizer(lowercase)
    if name == "space":
        from pgn_fairseq.text.space import SpaceTokenizer

        return SpaceTokenizer(lowercase)
    if name == "sentencepiece":
        from pgn_fairseq.text.subword import SentencepieceTokenizer

        try:
            return SentencepieceTokenizer(base64.b64decode(settings["model"], validate=True), lowercase)
        except (KeyError, TypeError, ValueError, RuntimeError, OSError) as error:
            raise PgnError(_DAMAGED) from error
    raise PgnError(
        f"the tokenizer {name[:40]!r} is not one of {', '.join(TOKENIZER_NAMES)}; upgrade pgn_fairseq."
    )
