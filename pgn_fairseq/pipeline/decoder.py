"""Tokens in, tokens out. Every door decodes through this: Python, `pgn`, fairseq's commands, validation."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import NamedTuple

from pgn_fairseq.errors import PgnError
from pgn_fairseq.pipeline.workers import Workers, core_count
from pgn_fairseq.search.hypothesis import Found, Job
from pgn_fairseq.search.loop import search
from pgn_fairseq.search.rules import Rule
from pgn_fairseq.search.rules.bans import no_bans
from pgn_fairseq.search.rules.repeats import no_repeats
from pgn_fairseq.search.rules.source import Guard
from pgn_fairseq.search.stepper import Stepper
from pgn_fairseq.spec.batching import DECODING_BATCH_SIZE, decoding_batches
from pgn_fairseq.spec.model import ModelSpec
from pgn_fairseq.spec.search import SearchSettings
from pgn_fairseq.text.source import Source, Vocabulary
from pgn_fairseq.text.symbols import EOS, UNK
from pgn_fairseq.text.tokenizers import tokenizer_from_settings

_How = tuple[SearchSettings, int, bool]  # With `nbest` and `keep_attention`.


class Request(NamedTuple):
    tokens: Sequence[str]
    prefix: Sequence[str] = ()  # What the output starts with.
    is_whole: bool = False  # The prefix is all of the output, which is then only scored.


class Written(NamedTuple):
    tokens: list[str]  # Without `</s>`.
    found: Found


class Decoding(NamedTuple):
    source: Source
    outputs: list[Written]  # Best first.


class Decoder:
    def __init__(self, spec: ModelSpec, stepper: Stepper) -> None:
        self.spec, self.stepper = spec, stepper
        self.tokenizer = tokenizer_from_settings(spec.tokenizer)
        spellings = spec.words.spellings if spec.words else ()
        self.vocabulary = Vocabulary(
            spec.vocabulary, self.tokenizer, not spec.network.no_case_copy, spellings
        )
        self._guards: dict[frozenset[str], Guard] = {}
        self._workers: Workers[list[list[Written]]] = Workers()

    def settings(self, **explicit: object) -> SearchSettings:
        """The model's own, with the user's on top."""
        settings = self.spec.search.overridden(**explicit)
        settings.check_network(self.spec.network)
        if settings.min_confidence and not self.spec.confidence:
            raise PgnError("--min-confidence needs a model that knows its confidence. Run `pgn tune` on it.")
        self._guard(settings)
        return settings

    def request(self, tokens: Sequence[str], settings: SearchSettings) -> Request:
        """With the settings' prefix, unless the source is empty: that always gives an empty output."""
        return Request(tokens, self.tokenizer.encode(settings.prefix) if tokens and settings.prefix else ())

    def decode(
        self,
        requests: Sequence[Request],
        settings: SearchSettings,
        nbest: int = 1,
        batch_size: int = DECODING_BATCH_SIZE,
        keep_attention: bool = False,
    ) -> list[Decoding]:
        how = settings, nbest, keep_attention
        sizes = [len(request.tokens) + 1 for request in requests]
        batches = decoding_batches(sizes, settings.beam, batch_size if self.stepper.takes_batches else 1)
        if self.stepper.takes_batches or core_count() == 1:
            done = [self._decode_batch([requests[n] for n in batch], *how) for batch in batches]
        else:
            batches.reverse()  # The longest first, so that the cores finish together.
            done = self._on_all_cores([[requests[n] for n in batch] for batch in batches], how)
        by_index = dict(zip(chain(*batches), chain(*done), strict=True))
        return [by_index[index] for index in range(len(requests))]

    def _decode_batch(
        self, requests: list[Request], settings: SearchSettings, nbest: int, keep_attention: bool
    ) -> list[Decoding]:
        jobs = [self._job(request, settings) for request in requests]
        found = search(self.stepper, jobs, settings, keep_attention)
        return [
            Decoding(job.source, [_written(job.source, request, output) for output in own[:nbest]])
            for request, job, own in zip(requests, jobs, found, strict=True)
        ]

    def _outputs(self, requests: list[Request], how: _How) -> list[list[Written]]:
        """Without the sources, which hold the vocabulary and so are costly to send."""
        return [decoding.outputs for decoding in self._decode_batch(requests, *how)]

    def _on_all_cores(self, batches: list[list[Request]], how: _How) -> list[list[Decoding]]:
        if self._workers.owner != os.getpid():  # After a fork, they are the parent's.
            self._workers = Workers()

        def decode_batch(requests: list[Request]) -> list[Decoding]:
            outputs = self._workers.call(self._outputs, requests, how)
            return list(map(Decoding, (Source(own.tokens, self.vocabulary) for own in requests), outputs))

        if len(batches) < 2:
            return list(map(decode_batch, batches))
        pool = ThreadPoolExecutor(core_count())  # One for each call: a pool would not survive a fork.
        try:
            return list(pool.map(decode_batch, batches))
        finally:
            pool.shutdown(cancel_futures=True)

    def __reduce__(self) -> tuple[type["Decoder"], tuple[ModelSpec, Stepper]]:
        return Decoder, (self.spec, self.stepper)

    def _guard(self, settings: SearchSettings) -> Guard | None:
        kinds = settings.source_kinds
        if kinds and kinds not in self._guards:
            self._guards[kinds] = Guard(kinds, self.spec.words, self.vocabulary)
        return self._guards.get(kinds)

    def _job(self, request: Request, settings: SearchSettings) -> Job:
        source = Source(request.tokens, self.vocabulary)
        prefix = [source.ext_id(self.vocabulary.read(token)[0]) for token in request.prefix]
        if self.spec.network.no_copy:
            prefix = [word if word < len(self.spec.vocabulary) else UNK for word in prefix]
        rules: list[Rule] = []
        if settings.no_repeat_ngram_size:
            rules.append(no_repeats(settings.no_repeat_ngram_size))
        if guard := self._guard(settings):
            rules.append(guard.rule(source, request.prefix))
        if settings.ban:
            rules.append(no_bans(settings.ban, source, request.prefix))
        return Job(source, rules, prefix + [EOS] * request.is_whole)


def _written(source: Source, request: Request, found: Found) -> Written:
    """A given word is printed as it was given, even if the model could only call it <unk>."""
    tokens = list(map(source.token, found.hypothesis.ext_ids[:-1], found.hypothesis.cases))
    return Written([*request.prefix, *tokens[len(request.prefix) :]], found)
