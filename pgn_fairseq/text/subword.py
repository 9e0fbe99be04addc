"""The sentencepiece tokenizer, and the training of its model."""

import base64
import io
import re
from collections.abc import Iterable
from typing import Any

import sentencepiece

from pgn_fairseq.errors import PgnError
from pgn_fairseq.text.base import ODD_SPACES, Tokenizer, spelled_out
from pgn_fairseq.text.symbols import WORD_START

# Kept from sentencepiece, which would turn its own space mark into a space, and reserves NUL and U+2585.
_ESCAPES = spelled_out(ODD_SPACES + WORD_START + "\0▅")
_UNESCAPES = {token: character for character, token in _ESCAPES.items()}
# Nor can it take half of a surrogate pair, which a Python string may hold.
_KEPT_OUT = re.compile(f"([{''.join(_ESCAPES)}\ud800-\udfff])")
_LONGEST_SENTENCE = 2000


def _segments(line: str) -> list[str]:
    """Stretches for sentencepiece and single characters to escape. Every word follows one space."""
    spaced = "".join(" " + word for word in line.split(" ") if word)
    return [segment for segment in _KEPT_OUT.split(spaced) if segment]


class SentencepieceTokenizer(Tokenizer):
    """Loses no character: one that the model has never seen is a token of its own, and can be copied."""

    name = "sentencepiece"
    splits_words = True

    def __init__(self, model: bytes, lowercase: bool = False) -> None:
        super().__init__(lowercase)
        self._model = model
        self._processor = sentencepiece.SentencePieceProcessor()
        self._processor.LoadFromSerializedProto(model)
        ids = [index for index in range(len(self._processor)) if index != self._processor.unk_id()]
        self._known = set(self._processor.id_to_piece(ids))

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), "model": base64.b64encode(self._model).decode("ascii")}

    def _encode_line(self, line: str) -> list[str]:
        tokens = []
        for segment in _segments(line):
            if _KEPT_OUT.match(segment):
                tokens.append(_ESCAPES.get(segment, segment))
                continue
            for piece in self._processor.encode(segment, out_type=str):
                # A run of unknown characters comes as one piece, which might spell a control symbol.
                tokens += [piece] if piece in self._known else list(piece)
        return tokens

    def _piece(self, token: str, previous: str | None) -> str:
        if token in _UNESCAPES:
            return _UNESCAPES[token]
        return (token.removeprefix(WORD_START) if previous is None else token).replace(WORD_START, " ")


def train_sentencepiece(
    texts: Iterable[str], lowercase: bool = False, size: int | None = None
) -> SentencepieceTokenizer:
    """Learn at most `size` pieces; by default the characters and as many more as the texts can support."""
    sentences = [
        segment[start : start + _LONGEST_SENTENCE]
        for text in texts
        for line in (text.lower() if lowercase else text).split("\n")
        for segment in _segments(line)
        if not _KEPT_OUT.match(segment) and segment != " "
        for start in range(0, len(segment), _LONGEST_SENTENCE)
    ]
    if not sentences:
        raise PgnError("the training texts hold nothing for sentencepiece to learn; use --tokenizer word.")
    smallest = len(set(" ").union(*sentences)) + 1  # Every character, and <unk>.
    if size is None:
        size = smallest + min(8000, max(100, sum(map(len, sentences)) // 200))
    elif size < smallest:
        raise PgnError(
            f"--sentencepiece-size {size} cannot hold the characters of the training texts; "
            f"give at least {smallest}, or leave the flag out."
        )
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sentences),
        model_writer=model,
        model_type="bpe",  # The default, unigram, finds next to no pieces in a small corpus.
        vocab_size=size,
        hard_vocab_limit=False,
        character_coverage=1.0,
        normalization_rule_name="identity",
        add_dummy_prefix=False,
        remove_extra_whitespaces=False,
        max_sentence_length=4 * _LONGEST_SENTENCE,  # In bytes.
        bos_id=-1,
        eos_id=-1,
        num_threads=2,  # The pieces depend on it, so it does not follow the machine.
        minloglevel=2,
    )
    return SentencepieceTokenizer(model.getvalue(), lowercase)
