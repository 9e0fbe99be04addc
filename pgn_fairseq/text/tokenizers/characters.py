"""The tokenizer for jobs that change the inside of words, such as inflection and transliteration."""

from collections.abc import Sequence
from typing import Any

import regex

from pgn_fairseq.text.escapes import as_text, as_token, spelled_out
from pgn_fairseq.text.lines import FIELD_SEPARATOR
from pgn_fairseq.text.symbols import JOINER, WORD_START
from pgn_fairseq.text.tokenizers.base import TextOptions, Tokenizer, stretches

_ESCAPES = spelled_out(WORD_START + JOINER)
_UNESCAPES = {token: character for character, token in _ESCAPES.items()}
_LABEL_OR_CHARACTER = regex.compile(r"(\w+)|.", regex.DOTALL)


class CharacterTokenizer(Tokenizer):
    """A space is `▁`. A field that holds labels, such as "N;ACC;PL", has a token for each: `␟ACC`."""

    name = "char"
    splits_words = True

    def __init__(self, options: TextOptions, label_fields: Sequence[int] = ()) -> None:
        super().__init__(options)
        self._label_fields = list(label_fields)

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), "label_fields": self._label_fields}

    def _encode_line(self, line: str) -> list[str]:
        tokens: list[str] = []
        for number, field in enumerate(line.split(FIELD_SEPARATOR) if self.options.source_fields else [line]):
            if number:
                tokens.append(FIELD_SEPARATOR)
            field = " ".join(filter(None, field.split(" ")))
            if number in self._label_fields and FIELD_SEPARATOR in line:
                matches = _LABEL_OR_CHARACTER.finditer(field)
                tokens += [FIELD_SEPARATOR + match[1] if match[1] else _token(match[0]) for match in matches]
                continue
            for stretch in stretches(field, self.options.literals):
                tokens += map(_token, stretch) if isinstance(stretch, str) else [as_token(stretch.text)]
        return tokens

    def _piece(self, token: str, previous: str | None) -> str:
        if token == FIELD_SEPARATOR:
            return f" {token} " if self.options.source_fields else token
        if token == WORD_START:
            return " "
        return _UNESCAPES.get(token) or as_text(token.removeprefix(FIELD_SEPARATOR))


def _token(character: str) -> str:
    return _ESCAPES.get(character) or as_token(character)
