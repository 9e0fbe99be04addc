"""A frozen encoder as a model stores it: a graph and a tokenizer. It needs no torch and no network."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgn_fairseq.errors import PgnError
from pgn_fairseq.model.onnx_tools import open_session

if TYPE_CHECKING:
    from onnxruntime import InferenceSession
    from tokenizers import Tokenizer

TOKENIZERS_REQUIREMENT = "tokenizers<1"  # Release 1.0 does not tell where in the text a piece stands.
_CONTROL_CODES = (*range(0x20), *range(0x7F, 0xA0))


class Subwords(NamedTuple):
    """A source as the encoder reads it."""

    windows: list[tuple[list[int], slice]]  # The ids of each, and the part of its states that is kept.
    # For each of our tokens, the first of the kept subwords that overlap it, and their number.
    first: NDArray[np.int64]
    counts: NDArray[np.int64]


@dataclass(frozen=True)
class FrozenEncoder:
    graph: bytes  # ONNX, from the ids of pieces to their states.
    tokenizer: bytes  # In the JSON of Hugging Face's `tokenizers`.
    window: int  # The most pieces that the encoder reads at once, without `opening` and `closing`.
    opening: list[int]  # The ids of the special tokens around a text, such as [CLS] and [SEP].
    closing: list[int]
    width: int

    def states(self, pieces: Sequence[str]) -> NDArray[np.float32]:
        """The states of our tokens, (tokens + 1, width). `pieces` holds the text of each token.

        A token gets the mean state of the encoder's subwords that overlap it. The final `</s>` gets zeros.
        """
        windows, first, counts = self.subwords(pieces)
        means = np.zeros((len(pieces) + 1, self.width), np.float32)
        if not counts.any():
            return means
        states = np.concatenate(
            [self._session.run(None, {"ids": np.array([ids], np.int64)})[0][0, kept] for ids, kept in windows]
        )
        for extra in range(counts.max()):
            tokens = np.flatnonzero(counts > extra)
            means[tokens] += states[first[tokens] + extra]
        several = np.flatnonzero(counts > 1)
        means[several] /= counts[several, None]
        return means

    def subwords(self, pieces: Sequence[str]) -> Subwords:
        # If a text opens with a character that a SentencePiece tokenizer drops, all its offsets are shifted.
        pieces = [piece.translate(self._dropped_controls) for piece in pieces]
        # A lone surrogate, which a Python string may hold, becomes one question mark.
        encoding = self._tokenizer.encode(
            "".join(pieces).encode(errors="replace").decode(), add_special_tokens=False
        )
        ends = np.cumsum([len(piece) for piece in pieces])
        starts = ends - [len(piece.lstrip()) for piece in pieces]
        offsets = np.array(encoding.offsets).reshape(-1, 2)
        first = np.searchsorted(offsets[:, 1], starts, "right")
        counts = np.searchsorted(offsets[:, 0], ends, "left") - first
        return Subwords(list(self._windows(encoding.ids)), first, counts.clip(0))

    def _windows(self, ids: list[int]) -> Iterator[tuple[list[int], slice]]:
        """A long text goes in overlapping windows, so that no piece is read without its neighbours."""
        margin = self.window // 8
        done = 0
        while True:
            start = max(done - margin, 0)
            stop = min(start + self.window, len(ids))
            kept = stop if stop == len(ids) else stop - margin
            shift = len(self.opening) - start
            yield [*self.opening, *ids[start:stop], *self.closing], slice(done + shift, kept + shift)
            if (done := kept) == len(ids):
                return

    @cached_property
    def _session(self) -> "InferenceSession":
        return open_session(self.graph)

    @cached_property
    def _tokenizer(self) -> "Tokenizer":
        import tokenizers

        if not tokenizers.__version__.startswith("0."):
            raise PgnError(
                f"a model with a pretrained encoder cannot run on tokenizers {tokenizers.__version__}. "
                f'Run: pip install "{TOKENIZERS_REQUIREMENT}"'
            )
        tokenizer = tokenizers.Tokenizer.from_buffer(self.tokenizer)
        tokenizer.no_truncation()
        tokenizer.no_padding()
        tokenizer.encode_special_tokens = True  # A typed "[SEP]" is text.
        return tokenizer

    @cached_property
    def _dropped_controls(self) -> dict[int, None]:
        """The control characters that the tokenizer would drop, as a table for `str.translate`."""
        if self._tokenizer.normalizer is None:
            return {}
        normalize = self._tokenizer.normalizer.normalize_str
        return {code: None for code in _CONTROL_CODES if normalize(f"a{chr(code)}b") == normalize("ab")}
