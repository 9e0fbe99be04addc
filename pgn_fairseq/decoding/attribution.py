"""Where each output token came from: its attention, and the share of its probability that was copied."""

import math
from collections.abc import Sequence

import numpy as np

from pgn_fairseq.decoding.input_reader import InputPart, separator
from pgn_fairseq.decoding.token_search import Decoding
from pgn_fairseq.text.symbols import EOS, SPECIAL_WORDS
from pgn_fairseq.viewer.trace import OutputToken, SourceToken


def traced_tokens(
    parts: Sequence[InputPart], decodings: Sequence[Decoding]
) -> tuple[list[SourceToken], list[OutputToken]]:
    """The parts of a long input stand one after the other, and each attends to its own tokens only."""
    read: list[SourceToken] = []
    written: list[OutputToken] = []
    total = sum(len(decoding.source.ext_ids) for decoding in decodings)
    for part, (source, outputs, _) in zip(parts, decodings, strict=True):
        size, ids = len(source.vocabulary.words), np.array(source.ext_ids)
        tokens, hypothesis = outputs[0].tokens, outputs[0].hypothesis
        tokenizer = source.vocabulary.tokenizer
        pieces = _after_separator(written, part, tokenizer.pieces(tokens))
        steps = zip(
            tokens, pieces, hypothesis.ext_ids, hypothesis.log_probs, hypothesis.attention, strict=False
        )
        for token, piece, word, log_prob, (attention, p_gen) in steps:
            copied = (1 - p_gen) * float(attention[ids == word].sum())
            share = 1.0 if word >= size else min(copied / max(math.exp(log_prob), 1e-30), 1.0)
            spread = np.pad(attention, (len(read), total - len(read) - len(ids))).tolist()
            written.append(OutputToken(token, piece, word >= size, p_gen, share, spread))
        shown = [*_after_separator(read, part, tokenizer.pieces(source.tokens)), ""]  # `</s>` has no text.
        read += map(SourceToken, [*source.tokens, SPECIAL_WORDS[EOS]], shown, (ids >= size).tolist())
    return read, written


def _after_separator(
    earlier: Sequence[SourceToken | OutputToken], part: InputPart, pieces: list[str]
) -> list[str]:
    """The pieces of a part, of which the first starts with the space or the line break before that part."""
    if not pieces:
        return []
    return [separator("".join(token.text for token in earlier), part) + pieces[0], *pieces[1:]]
