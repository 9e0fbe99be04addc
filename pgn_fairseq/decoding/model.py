"""A trained model as a Python object: raw text in, raw text out.

`Model.results` takes each text through three stages. `read` tokenizes it, `decode` searches for the output's
tokens, and `result` joins those into text and adds the warnings and the confidence.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from pgn_fairseq.decoding.backends import DECODING_BATCH_SIZE, Backend
from pgn_fairseq.decoding.input_reader import InputPart, InputReader, TextOrFields, TokenizedInput, separator
from pgn_fairseq.decoding.token_search import Decoding, TokenSearch
from pgn_fairseq.decoding.trust import confidence, warnings_for
from pgn_fairseq.errors import PgnError
from pgn_fairseq.hardware import AUTO_DEVICE
from pgn_fairseq.settings.flags import require
from pgn_fairseq.settings.model_spec import ModelSpec
from pgn_fairseq.settings.search import SearchSettings
from pgn_fairseq.text.symbols import EOS, SPECIAL_WORDS
from pgn_fairseq.viewer.trace import OutputToken, SourceToken, Trace

# This much input is sorted by length at a time, which bounds the memory that a stream needs.
_WINDOW_TEXTS, _WINDOW_TOKENS = 1024, 200_000


class Output(NamedTuple):
    text: str
    score: float  # The natural logarithm of its probability, after the penalties.


class Result(NamedTuple):
    outputs: list[Output]  # Best first.
    truncated: bool  # Only a part of the input was read.
    # From 0 to 1: for an exact job the chance of being right, and else the ROUGE-L to expect. None where it
    # cannot be told, as for a model that was not tuned.
    confidence: float | None
    warnings: list[str]

    @property
    def text(self) -> str:
        return self.outputs[0].text


class Model:
    """Keyword arguments are the flags of `pgn generate`: beam, min_len, from_source, ban and so on."""

    def __init__(self, spec: ModelSpec, backend: Backend) -> None:
        self.spec = spec
        self.token_search = TokenSearch(spec, backend)
        self.tokenizer = self.token_search.tokenizer
        self._reader = InputReader(spec, self.token_search.vocabulary)

    @classmethod
    def load(cls, path: str | Path, device: str = "cpu") -> "Model":
        """Each back end is imported only for its own kind of model."""
        if Path(path).is_dir():
            from pgn_fairseq.decoding.backends.exported import open_exported

            return cls(*open_exported(Path(path), "cpu" if device == AUTO_DEVICE else device))
        try:
            from pgn_fairseq.decoding.backends.torch_backend import open_checkpoint
        except ModuleNotFoundError as error:
            Path(path).stat()  # A mistyped name is the likelier fault.
            raise PgnError(
                f"{path} is not an exported folder, and a checkpoint needs {error.name}. "
                "Install all of pgn_fairseq, or run `pgn export` where it is installed."
            ) from None
        return cls(*open_checkpoint(path, device))

    @property
    def source_fields(self) -> tuple[str, ...]:
        """The names of the columns that make an input, if the model was trained on several."""
        return self.tokenizer.options.source_fields

    def generate(self, texts: Iterable[TextOrFields], **settings: Any) -> list[str]:
        """The best output for each text, in order."""
        return [result.text for result in self.results(texts, **settings)]

    def results(
        self,
        texts: Iterable[TextOrFields],
        *,
        nbest: int = 1,
        batch_size: int = DECODING_BATCH_SIZE,
        **settings: object,
    ) -> Iterator[Result]:
        """Like `generate`, but as a stream, with scores and up to `nbest` outputs for each text."""
        if isinstance(texts, str) or (self.source_fields and isinstance(texts, Mapping)):
            raise PgnError("give a list of texts, even if there is one: [text].")
        search = self.spec.search_with(nbest, **settings)
        require("batch_size", batch_size, 1)
        tokenized_inputs = (
            self.read(text, f"input {number}", search) for number, text in enumerate(texts, 1)
        )
        for window in _windows(tokenized_inputs):
            decoded = self.decode(window, search, nbest, batch_size)
            for tokenized, decodings in zip(window, decoded, strict=True):
                yield self.result(tokenized, decodings, search)

    def trace(self, text: TextOrFields, **settings: object) -> Trace:
        """The best output, and for each of its tokens p_gen, the attention and the share that was copied."""
        search = self.spec.search_with(**settings)
        tokenized = self.read(text, "the input", search)
        (decodings,) = self.decode([tokenized], search, keep_attention=True)
        result = self.result(tokenized, decodings, search)
        source, output = traced_tokens(tokenized.parts, decodings)
        shown = output if result.text else []
        trace = Trace(source, shown, result.text, result.truncated, result.confidence, result.warnings)
        trace.job = self.spec.job
        if result.truncated and search.truncate_side == "start":
            trace.left_out_before = tokenized.length - search.truncate_source_at
        elif result.truncated:
            trace.left_out_after = tokenized.length - search.truncate_source_at
        return trace

    # The three stages of `results`. The server calls them one by one, so that requests can take turns.

    def read(self, text: TextOrFields, name: str, settings: SearchSettings) -> TokenizedInput:
        return self._reader.read(text, name, settings)

    def decode(
        self,
        tokenized_inputs: Sequence[TokenizedInput],
        settings: SearchSettings,
        nbest: int = 1,
        batch_size: int = DECODING_BATCH_SIZE,
        keep_attention: bool = False,
    ) -> list[list[Decoding]]:
        """For each input, one decoding of each of its parts."""
        without_prefix = replace(settings, prefix="") if settings.prefix else settings
        requests = [
            self.token_search.request(part.tokens, without_prefix if number else settings)
            for tokenized in tokenized_inputs
            for number, part in enumerate(tokenized.parts)
        ]
        decodings = iter(self.token_search.decode(requests, settings, nbest, batch_size, keep_attention))
        return [list(islice(decodings, len(tokenized.parts))) for tokenized in tokenized_inputs]

    def result(
        self, tokenized: TokenizedInput, decodings: Sequence[Decoding], settings: SearchSettings
    ) -> Result:
        count = max(len(decoding.outputs) for decoding in decodings)
        outputs = [self._output(tokenized, decodings, rank, settings) for rank in range(count)]
        warnings = warnings_for(tokenized, decodings, outputs[0].text, self.spec, settings)
        expected = confidence(self.spec.confidence, decodings, warnings) if self.spec.confidence else None
        if (expected or 0) < settings.min_confidence:
            outputs = [outputs[0]._replace(text="")]
            warnings = [*warnings, "low_confidence"]
        return Result(outputs, tokenized.truncated, expected, warnings)

    def _output(
        self, tokenized: TokenizedInput, decodings: Sequence[Decoding], rank: int, settings: SearchSettings
    ) -> Output:
        """Join the parts' outputs of this rank. A part with fewer outputs gives its last."""
        chosen = [decoding.outputs[min(rank, len(decoding.outputs) - 1)] for decoding in decodings]
        text = ""
        for part, spelled in zip(tokenized.parts, chosen, strict=True):
            if spelled.tokens:
                before = "" if settings.prefix and not text else separator(text, part)
                text += before + self.tokenizer.decode(spelled.tokens)
        return Output(text, fmean(spelled.hypothesis.score for spelled in chosen))


def _windows(tokenized_inputs: Iterable[TokenizedInput]) -> Iterator[list[TokenizedInput]]:
    window, tokens = [], 0
    for tokenized in tokenized_inputs:
        window.append(tokenized)
        tokens += sum(len(part.tokens) for part in tokenized.parts)
        if len(window) == _WINDOW_TEXTS or tokens >= _WINDOW_TOKENS:
            yield window
            window, tokens = [], 0
    yield window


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
