"""A trained model as a Python object: raw text in, raw text out."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import torch

from pgn_fairseq.backends.batching import DECODING_BATCH_SIZE, MAX_BATCH_TOKENS, batches, padded
from pgn_fairseq.backends.checkpoint import Checkpoint, TextSettings
from pgn_fairseq.errors import PgnError
from pgn_fairseq.kernels.network import FastPointerGenerator
from pgn_fairseq.network.extended import extend
from pgn_fairseq.network.model import PointerGenerator
from pgn_fairseq.search.beam import Hypothesis, beam_search
from pgn_fairseq.search.forced import follow
from pgn_fairseq.spec.bounds import require
from pgn_fairseq.spec.search import SearchSettings
from pgn_fairseq.text.symbols import EOS
from pgn_fairseq.text.tokenizers import tokenizer_from_settings
from pgn_fairseq.text.truncation import kept_tokens
from pgn_fairseq.text.vocabulary import Lexicon
from pgn_fairseq.viewer.trace import OutputToken, SourceToken, Trace

logger = logging.getLogger(__name__)

# This much input is sorted by length at a time, which bounds the memory that a stream needs.
_WINDOW_TEXTS, _WINDOW_TOKENS = 1024, 500_000


class Output(NamedTuple):
    text: str
    score: float  # The natural logarithm of its probability, after the penalties.


class Result(NamedTuple):
    outputs: list[Output]  # Best first.
    truncated: bool  # Only the start of the input was read.
    confidence: float | None  # The ROUGE-L to expect, from 0 to 1. None for a model that was not tuned.
    warnings: list[str]

    @property
    def text(self) -> str:
        return self.outputs[0].text


@dataclass
class _Source:
    tokens: list[str]
    truncated: bool
    hypotheses: list[Hypothesis] = field(default_factory=list)


class Model:
    """Keyword arguments are the flags of `pgn generate`: beam, min_len, max_len_b, copy_bias and so on."""

    def __init__(self, network: PointerGenerator, text: TextSettings) -> None:
        self.network, self.text = network.eval(), text
        self.tokenizer = tokenizer_from_settings(text.tokenizer)
        self._lexicon = Lexicon(text.vocabulary)

    @classmethod
    def load(cls, path: str | Path, device: str = "cpu") -> "Model":
        checkpoint = Checkpoint.read(path)
        network = checkpoint.network(FastPointerGenerator)
        try:
            return cls(network.to(device), checkpoint.text)
        except (AssertionError, RuntimeError) as error:
            raise PgnError(f"the device {device} cannot be used ({error}). Choose cpu.") from None

    def generate(self, texts: Iterable[str], **settings: Any) -> list[str]:
        """The best output for each text, in order."""
        return [result.outputs[0].text for result in self.results(texts, **settings)]

    def results(
        self,
        texts: Iterable[str],
        *,
        nbest: int = 1,
        batch_size: int = DECODING_BATCH_SIZE,
        truncate_source_at: int | None = None,
        **settings: Any,
    ) -> Iterator[Result]:
        """Like `generate`, but as a stream, with scores and up to `nbest` outputs for each text."""
        if isinstance(texts, str):
            raise PgnError("give a list of texts, even if there is one: [text].")
        search = self._search_settings(settings)
        search.check_nbest(nbest)
        require("batch_size", batch_size, 1)
        for window in _windows(
            self._read(text, number, truncate_source_at) for number, text in enumerate(texts, 1)
        ):
            self._search(window, search, batch_size)
            for source in window:
                outputs = [
                    Output(self.tokenizer.decode(self._words(h, source)), h.score)
                    for h in source.hypotheses[:nbest]
                ]
                yield Result(outputs, source.truncated, None, ["truncated"] * source.truncated)

    def trace(self, text: str, *, truncate_source_at: int | None = None, **settings: Any) -> Trace:
        """The best output, and for each of its tokens p_gen, the attention and the share that was copied."""
        search, source = self._search_settings(settings), self._read(text, None, truncate_source_at)
        self._search([source], search, 1)
        best, source_ext_ids = source.hypotheses[0], self._ext_ids([source])[0]
        followed = follow([self.network], source_ext_ids, best.ext_ids, search.copy_bias)
        words, size = self._words(best, source), self.network.vocab_size
        return Trace(
            source=list(map(
                SourceToken,
                [*source.tokens, self.text.vocabulary[EOS]],
                [*self.tokenizer.pieces(source.tokens), ""],
                (source_ext_ids >= size).tolist(),
            )),
            output=list(map(
                OutputToken, words, self.tokenizer.pieces(words), (best.ext_ids >= size).tolist(),
                followed.p_gen.tolist(), followed.copy_share.tolist(), followed.attention.tolist(),
            )),
            text=self.tokenizer.decode(words),
            truncated=source.truncated,
        )  # fmt: skip

    def _search_settings(self, explicit: dict[str, Any]) -> SearchSettings:
        settings = self.text.search.overridden(**explicit)
        settings.check_network(self.network.config)
        return settings

    def _read(self, text: str, number: int | None, truncate_at: int | None) -> _Source:
        name = "the input" if number is None else f"input {number}"
        if not isinstance(text, str):
            raise PgnError(f"{name} is of type {type(text).__name__}, not a text.")
        tokens = self.tokenizer.encode(text.strip())
        kept = kept_tokens(
            len(tokens), self.text.truncate_source_at if truncate_at is None else truncate_at, name
        )
        if kept < len(tokens):
            logger.warning(
                "%s was truncated: the first %d of its %d tokens were read", name, kept, len(tokens)
            )
        return _Source(tokens[:kept], kept < len(tokens))

    def _ext_ids(self, sources: list[_Source]) -> torch.Tensor:
        lexicon = self._lexicon.with_no_unknown_words()
        word_ids = padded([*lexicon.ids(source.tokens), EOS] for source in sources).to(self.network.v.device)
        return extend(word_ids, word_ids, self.network.vocab_size)

    def _search(self, sources: list[_Source], settings: SearchSettings, batch_size: int) -> None:
        sizes = [len(source.tokens) + 1 for source in sources]
        for indices in batches(
            sorted(range(len(sizes)), key=sizes.__getitem__), sizes, batch_size, MAX_BATCH_TOKENS
        ):
            batch = [sources[index] for index in indices]
            found = beam_search([self.network], self._ext_ids(batch), settings)
            for source, hypotheses in zip(batch, found, strict=True):
                source.hypotheses = hypotheses

    def _words(self, hypothesis: Hypothesis, source: _Source) -> list[str]:
        known, size = self.text.vocabulary, self.network.vocab_size
        return [known[i] if i < size else source.tokens[i - size] for i in hypothesis.ext_ids[:-1].tolist()]


def _windows(sources: Iterable[_Source]) -> Iterator[list[_Source]]:
    window, tokens = [], 0
    for source in sources:
        window.append(source)
        tokens += len(source.tokens)
        if len(window) == _WINDOW_TEXTS or tokens >= _WINDOW_TOKENS:
            yield window
            window, tokens = [], 0
    yield window
