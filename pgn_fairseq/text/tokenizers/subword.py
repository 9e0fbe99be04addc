"""The sentencepiece tokenizer, and the training of its model."""

import base64
import io
import re
from collections.abc import Iterable, Iterator
from typing import Any

import sentencepiece

from pgn_fairseq.errors import PgnError
from pgn_fairseq.text.escapes import as_text, as_token, spelled_out
from pgn_fairseq.text.literals import PUNCTUATION_KINDS, Literal
from pgn_fairseq.text.normalization import ODD_SPACES, normalize
from pgn_fairseq.text.symbols import JOINER, WORD_START
from pgn_fairseq.text.tokenizers.base import TextOptions, Tokenizer, stretches

# sentencepiece never sees these characters: it would turn `▁` into a space, and it reserves NUL and U+2585.
_RESERVED = ODD_SPACES + WORD_START + "\0▅"
_ESCAPES = spelled_out(_RESERVED + JOINER)
_UNESCAPES = {token: character for character, token in _ESCAPES.items()}
# Nor can it take half of a surrogate pair, which a Python string may hold.
_KEPT_OUT = re.compile(f"([{_RESERVED}\ud800-\udfff])")
_KEPT_OUT_WITH_LITERALS = re.compile(f"([{_RESERVED}{JOINER}\ud800-\udfff])")
_LONGEST_SENTENCE = 2000


class _FinishedToken(str):
    """A token that sentencepiece does not cut."""


def _segments(line: str, options: TextOptions) -> Iterator[str]:
    """Split a line into finished tokens and text for sentencepiece, in which one space precedes each word.

    A literal has one form wherever it stands, or it could not be copied: `▁2024`, after a joiner if no space
    stands before it. A tag, an emoji or a symbol carries its joiners itself, as in `▁<b>￭`.
    """
    kept_out = _KEPT_OUT_WITH_LITERALS if options.literals else _KEPT_OUT
    line = " ".join(filter(None, line.split(" ")))
    leading_space = " " if line else ""
    for stretch in stretches(line, options.literals):
        if isinstance(stretch, str):
            text = (leading_space + stretch).removesuffix(" ")
            for segment in filter(None, kept_out.split(text)):
                yield _FinishedToken(_ESCAPES.get(segment, segment)) if kept_out.match(segment) else segment
            continue
        *joiner, token = _literal_tokens(stretch, line)
        yield from map(_FinishedToken, (*joiner, token))
        leading_space = " " if token.endswith(JOINER) else ""


def _literal_tokens(literal: Literal, line: str) -> list[str]:
    token = as_token(literal.text)
    follows_space = literal.start == 0 or line[literal.start - 1] == " "
    if literal.kind not in PUNCTUATION_KINDS:
        return [WORD_START + token] if follows_space else [JOINER, WORD_START + token]
    opens_word = line[literal.end : literal.end + 1].isalpha()
    return [(WORD_START if follows_space else JOINER) + token + (JOINER if opens_word else "")]


class SentencepieceTokenizer(Tokenizer):
    """No character is lost: one that the model has never seen is a separate token, and can be copied."""

    name = "sentencepiece"
    splits_words = True

    def __init__(self, model: bytes, options: TextOptions) -> None:
        super().__init__(options)
        self._model = model
        self._processor = sentencepiece.SentencePieceProcessor()
        self._processor.LoadFromSerializedProto(model)
        ids = [index for index in range(len(self._processor)) if index != self._processor.unk_id()]
        self._known = set(self._processor.id_to_piece(ids))

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), "model": base64.b64encode(self._model).decode("ascii")}

    def _encode_line(self, line: str) -> list[str]:
        tokens = []
        for segment in _segments(line, self.options):
            if isinstance(segment, _FinishedToken):
                tokens.append(str(segment))
                continue
            for piece in self._processor.encode(segment, out_type=str):
                # A run of unknown characters comes as one piece, which might spell a control symbol.
                tokens += [piece] if piece in self._known else list(piece)
        return tokens

    def _piece(self, token: str, previous: str | None) -> str:
        if token in _UNESCAPES:
            return _UNESCAPES[token]
        has_joiners = bool(self.options.literals)
        if has_joiners and (token == JOINER or self._literal_kind(token)):
            text = as_text(token)
        else:
            text = token.removeprefix(WORD_START).replace(WORD_START, " ")
        touches = previous is None or (has_joiners and previous.endswith(JOINER))
        return " " + text if token.startswith(WORD_START) and not touches else text


def train_sentencepiece(
    texts: Iterable[str], options: TextOptions, size: int | None = None
) -> SentencepieceTokenizer:
    """Learn at most `size` pieces; by default the characters and as many more as the texts can support."""
    sentences = [
        segment[start : start + _LONGEST_SENTENCE]
        for text in texts
        for line in normalize(text.lower() if options.lowercase else text).split("\n")
        for segment in _segments(line, options)
        if not isinstance(segment, _FinishedToken) and segment != " "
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
        num_threads=2,  # The learnt pieces depend on the number of threads, so it is fixed.
        minloglevel=2,
    )
    return SentencepieceTokenizer(model.getvalue(), options)
