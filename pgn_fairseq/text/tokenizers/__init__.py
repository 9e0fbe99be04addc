"""Builds a tokenizer from the settings that prepared folders and checkpoints store."""

import base64
from dataclasses import fields

from pgn_fairseq.errors import PgnError
from pgn_fairseq.text.tokenizers.base import TextOptions, Tokenizer
from pgn_fairseq.text.tokenizers.characters import CharacterTokenizer
from pgn_fairseq.text.tokenizers.space import SpaceTokenizer
from pgn_fairseq.text.tokenizers.word import WordTokenizer

__all__ = ["TOKENIZER_NAMES", "TextOptions", "Tokenizer", "tokenizer_from_settings"]

TOKENIZER_NAMES = ("word", "char", "space", "sentencepiece")
_DAMAGED = "the tokenizer's settings are damaged; restore the file from a copy or make it again."


def tokenizer_from_settings(settings: object) -> Tokenizer:
    """The inverse of `Tokenizer.settings`."""
    if not isinstance(settings, dict) or not isinstance(name := settings.get("name"), str):
        raise PgnError(_DAMAGED)
    if name not in TOKENIZER_NAMES:
        raise PgnError(
            f"the tokenizer {name[:40]!r} is not one of {', '.join(TOKENIZER_NAMES)}; upgrade pgn_fairseq."
        )
    try:
        options = _options(settings)
        if name == "sentencepiece":
            # The import is late, so that models with other tokenizers do not need the library.
            from pgn_fairseq.text.tokenizers.subword import SentencepieceTokenizer

            return SentencepieceTokenizer(base64.b64decode(settings["model"], validate=True), options)
        if name == "char":
            return CharacterTokenizer(options, settings["label_fields"])
        return WordTokenizer(options) if name == "word" else SpaceTokenizer(options)
    except (KeyError, TypeError, ValueError, RuntimeError, OSError) as error:
        raise PgnError(_DAMAGED) from error


def _options(settings: dict[str, object]) -> TextOptions:
    values: dict = {"lowercase": settings["lowercase"]}
    for option in fields(TextOptions):
        value = settings.get(option.name, option.default)
        values[option.name] = tuple(value) if isinstance(value, list) else value
        if not isinstance(values[option.name], type(option.default)):
            raise TypeError(option.name)
    return TextOptions(**values)
