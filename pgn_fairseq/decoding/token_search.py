"""From a source's tokens to an output's tokens. Every entry point decodes through this class.

It turns requests into the search's queries, batches them, and spells the hypotheses that come back.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from pgn_fairseq.decoding.backends import DECODING_BATCH_SIZE, Backend
from pgn_fairseq.decoding.rules.rulebook import Rulebook
from pgn_fairseq.decoding.search import Hypothesis
from pgn_fairseq.decoding.search.beam_search import search
from pgn_fairseq.errors import PgnError
from pgn_fairseq.hardware import usable_cores
from pgn_fairseq.settings.model_spec import ModelSpec
from pgn_fairseq.settings.search import SearchSettings
from pgn_fairseq.text import json_tokens
from pgn_fairseq.text.copying import Speller
from pgn_fairseq.text.layout import has_words
from pgn_fairseq.text.segmentation import is_balanced
from pgn_fairseq.text.source import Source
from pgn_fairseq.workers import Workers

_MOST_PROCESSES = 16
_SLOW_BATCH_SECONDS = 0.2  # In a server, no request waits for longer behind another's batch.


class Request(NamedTuple):
    tokens: Sequence[str]
    prefix: Sequence[str] = ()  # What the output starts with.
    is_whole: bool = False  # The prefix is all of the output, which is then only scored.
    passes_through: bool = False  # The prefix is the source itself, which has nothing to translate.


class SpelledOutput(NamedTuple):
    tokens: list[str]  # Without `</s>`.
    hypothesis: Hypothesis
    is_malformed: bool  # It leaves open a bracket or a quote that the training targets always close.
    drops_a_word: bool  # It has lost a word of the source that the training targets would keep.

    @property
    def is_faulty(self) -> bool:
        return self.is_malformed or self.drops_a_word


class Decoding(NamedTuple):
    source: Source
    outputs: list[SpelledOutput]  # Best first.
    passed_through: bool  # The source had no words, and is its own output.


@dataclass(frozen=True)
class _Batch:
    requests: list[Request]
    settings: SearchSettings
    nbest: int
    keep_attention: bool

    def __len__(self) -> int:
        return len(self.requests)


class TokenSearch:
    def __init__(self, spec: ModelSpec, backend: Backend) -> None:
        self.spec, self.backend = spec, backend
        self.vocabulary = spec.build_vocabulary()
        self.tokenizer = self.vocabulary.tokenizer
        self.rulebook = Rulebook(spec, self.vocabulary)
        self._workers: Workers[list[list[SpelledOutput]]] = Workers(_SLOW_BATCH_SECONDS)

    def request(self, tokens: Sequence[str], settings: SearchSettings) -> Request:
        """Decide what the output must start with. An empty source always gives an empty output."""
        if tokens and settings.prefix:
            return Request(tokens, self._prefix_tokens(settings.prefix))
        if tokens and self.tokenizer.options.writes_json:
            return Request(tokens, [json_tokens.ROOT])
        layout = self.spec.layout
        if tokens and layout and layout.keeps_lines and not has_words(self.tokenizer.decode(tokens)):
            return Request(tokens, tokens, is_whole=True, passes_through=True)
        return Request(tokens)

    def _prefix_tokens(self, prefix: str) -> list[str]:
        tokens = self.tokenizer.encode_target(prefix, is_whole=False)
        if self.tokenizer.options.writes_json and tokens[:1] != [json_tokens.ROOT]:
            raise PgnError('this model writes JSON, so --prefix must be the start of an object: {"key": "va')
        return tokens

    def decode(
        self,
        requests: Sequence[Request],
        settings: SearchSettings,
        nbest: int = 1,
        batch_size: int = DECODING_BATCH_SIZE,
        keep_attention: bool = False,
    ) -> list[Decoding]:
        sizes = [len(request.tokens) + 1 for request in requests]
        # The longest batches go first, so that the cores finish together.
        groups = self.backend.batches(sizes, settings.beam, batch_size)[::-1]
        batches = [_Batch([requests[n] for n in group], settings, nbest, keep_attention) for group in groups]
        if self.backend.uses_one_core and usable_cores() > 1:
            decodings = self._decode_on_all_cores(batches)
        else:
            decodings = [decoding for batch in batches for decoding in self._decode_batch(batch)]
        by_index = dict(zip(chain(*groups), decodings, strict=True))
        return [by_index[index] for index in range(len(requests))]

    def _decode_batch(self, batch: _Batch) -> list[Decoding]:
        requests, settings = batch.requests, batch.settings
        sources = [Source(request.tokens, self.vocabulary) for request in requests]
        queries = [
            self.rulebook.query(source, request.prefix, request.is_whole, settings)
            for source, request in zip(sources, requests, strict=True)
        ]
        found = search(self.backend, queries, settings, batch.keep_attention)
        return [
            Decoding(
                source, self._spell_best(source, request, hypotheses, batch.nbest), request.passes_through
            )
            for source, request, hypotheses in zip(sources, requests, found, strict=True)
        ]

    def _spell_best(
        self, source: Source, request: Request, hypotheses: list[Hypothesis], nbest: int
    ) -> list[SpelledOutput]:
        """The order is that of the scores, but an output without a fault goes before one with a fault."""
        speller, kept = Speller(source), self.spec.kept
        outputs: list[SpelledOutput] = []
        for hypothesis in hypotheses:
            tokens = speller.tokens(hypothesis.ext_ids[:-1], hypothesis.cases)
            # A given word is printed as it was given, even if the model could only call it <unk>.
            tokens[: len(request.prefix)] = request.prefix
            drops_a_word = bool(kept and kept.lost(source.text, self.tokenizer.decode(tokens)))
            outputs.append(
                SpelledOutput(tokens, hypothesis, self._is_malformed(tokens, source), drops_a_word)
            )
            if sum(not output.is_faulty for output in outputs) == nbest:
                break
        return sorted(outputs, key=lambda output: output.is_faulty)[:nbest]

    def _is_malformed(self, tokens: list[str], source: Source) -> bool:
        """A bracket that the source itself leaves open does not count."""
        text = "".join(self.tokenizer.normalized_pieces(tokens)) if self.spec.brackets else ""
        if is_balanced(text, self.spec.brackets):
            return False
        return not is_balanced(
            text, [pair for pair in self.spec.brackets if is_balanced(source.text, [pair])]
        )

    def _decode_on_all_cores(self, batches: list[_Batch]) -> list[Decoding]:
        requests = chain.from_iterable(batch.requests for batch in batches)
        processes = min(usable_cores(), _MOST_PROCESSES)
        all_outputs = chain.from_iterable(self._workers.map(self._outputs_of, batches, processes))
        return [
            Decoding(Source(request.tokens, self.vocabulary), outputs, request.passes_through)
            for request, outputs in zip(requests, all_outputs, strict=True)
        ]

    def _outputs_of(self, batch: _Batch) -> list[list[SpelledOutput]]:
        """A worker sends back only these. A `Source` holds the vocabulary, and so is costly to send."""
        return [decoding.outputs for decoding in self._decode_batch(batch)]

    def __reduce__(self) -> tuple[type["TokenSearch"], tuple[ModelSpec, Backend]]:
        return TokenSearch, (self.spec, self.backend)
