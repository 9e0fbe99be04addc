"""How requests share the model.

A call of the model cannot be interrupted. So a request is cut into short calls, and queues again for each:
requests take turns, and one that is cancelled makes no further call. Small requests have a queue and a thread
of their own, so that they never wait behind a large one.
"""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import TypeVar

from starlette.exceptions import HTTPException

from pgn_fairseq.apps.serving.messages import Limits, characters
from pgn_fairseq.decoding.input_reader import InputPart, TextOrFields, TokenizedInput
from pgn_fairseq.decoding.model import Model, Result
from pgn_fairseq.decoding.token_search import Decoding
from pgn_fairseq.errors import PgnError
from pgn_fairseq.hardware import usable_cores
from pgn_fairseq.settings.search import SearchSettings
from pgn_fairseq.viewer.trace import Trace

Item = TypeVar("Item")

# The next two limits are on `_size`. They keep a call to a few seconds, even if no output ends early.
_SMALL_REQUEST_SIZE = 5000
_CALL_SIZE_PER_CORE = 10_000
_CHARACTERS_READ_AT_ONCE = 20_000
# This limits a text in several parts, whose trace grows with the square of its length.
_MOST_TRACED_TOKENS = 2000


def _size(parts: Sequence[InputPart], search: SearchSettings) -> int:
    """The tokens of the sources and of the longest outputs allowed, times the beam."""
    source_lengths = [len(part.tokens) for part in parts]
    return search.beam * sum(length + search.length_limits(length)[1] for length in source_lengths)


def _groups(items: Sequence[Item], size: Callable[[Item], int], limit: int) -> Iterator[list[Item]]:
    """Group consecutive items so that their sizes add up to at most `limit`. A larger item goes alone."""
    group: list[Item] = []
    total = 0
    for item in items:
        if group and total + size(item) > limit:
            yield group
            group, total = [], 0
        group.append(item)
        total += size(item)
    if group:
        yield group


@dataclass(eq=False)
class _Batch:
    """What one request decodes in one turn."""

    tokenized_inputs: list[TokenizedInput]
    search: SearchSettings
    nbest: int
    answer: "Future[list[list[Decoding]]]" = field(default_factory=Future)

    @property
    def size(self) -> int:
        return sum(_size(tokenized.parts, self.search) for tokenized in self.tokenized_inputs)


def _batches(
    tokenized_inputs: Sequence[TokenizedInput], search: SearchSettings, nbest: int
) -> Iterator[_Batch]:
    """A text that is too much for one call is cut between its parts."""
    limit = _CALL_SIZE_PER_CORE * usable_cores()
    for group in _groups(tokenized_inputs, lambda tokenized: _size(tokenized.parts, search), limit):
        if len(group) > 1:
            yield _Batch(group, search, nbest)
            continue
        (tokenized,) = group
        part_search = search
        for parts in _groups(tokenized.parts, lambda part: _size([part], search), limit):
            yield _Batch([tokenized._replace(parts=parts)], part_search, nbest)
            part_search = replace(search, prefix="")  # The prefix belongs to the start of the text only.


async def _result(call: "Future[Item]", timeout: int | None) -> Item:
    """Wait for a call, and cancel it if it has not begun after `timeout` seconds."""
    answer = asyncio.wrap_future(call)
    try:
        await asyncio.wait([answer], timeout=timeout)
        if call.cancel():  # This fails once the call has begun.
            raise HTTPException(
                503, f"the request did not get its turn in {timeout} seconds. Try again shortly."
            )
        return await answer
    finally:
        answer.cancel()  # This also cancels `call`, if that has not begun.


class _Queue:
    """A first-in, first-out queue with one thread. Waiting batches of equal settings share a model call."""

    def __init__(self, model: Model) -> None:
        self.is_busy = False
        self._model = model
        self._thread = ThreadPoolExecutor(1, "decode")
        self._batches: list[_Batch] = []  # Only the event loop changes this, and the thread reads a copy.

    async def decode(self, batch: _Batch, timeout: int | None) -> list[list[Decoding]]:
        self._batches.append(batch)
        self.submit(lambda: self._decode(self._take()))
        try:
            return await _result(batch.answer, timeout)
        finally:
            self._batches.remove(batch)

    def submit(self, call: Callable[[], Item]) -> "Future[Item]":
        def run() -> Item:
            self.is_busy = True
            try:
                return call()
            finally:
                self.is_busy = False

        return self._thread.submit(run)

    def _take(self) -> list[_Batch]:
        """The oldest batch, and those that can share its call. An earlier call may have taken them all."""
        waiting = [batch for batch in self._batches.copy() if not batch.answer.done()]
        if not waiting:
            return []
        oldest = waiting[0]
        alike = [batch for batch in waiting if (batch.search, batch.nbest) == (oldest.search, oldest.nbest)]
        taken = next(_groups(alike, lambda batch: batch.size, _CALL_SIZE_PER_CORE * usable_cores()))
        return [batch for batch in taken if batch.answer.set_running_or_notify_cancel()]

    def _decode(self, batches: list[_Batch]) -> None:
        if not batches:
            return
        tokenized_inputs = [tokenized for batch in batches for tokenized in batch.tokenized_inputs]
        try:
            decodings = iter(self._model.decode(tokenized_inputs, batches[0].search, batches[0].nbest))
        except Exception as error:
            if len(batches) == 1:
                batches[0].answer.set_exception(error)
                return
            for batch in batches:  # One client's text must not fail another's request.
                self._decode([batch])
            return
        for batch in batches:
            batch.answer.set_result(list(islice(decodings, len(batch.tokenized_inputs))))


class RequestQueue:
    """`Model.results` and `Model.trace` as coroutines that take turns, and that can be cancelled."""

    def __init__(self, model: Model, limits: Limits) -> None:
        self._model, self._limits = model, limits
        self._small = _Queue(model)
        self._large = _Queue(model)

    @property
    def is_decoding(self) -> bool:
        return self._small.is_busy or self._large.is_busy

    async def results(
        self, texts: Sequence[TextOrFields], nbest: int, settings: dict[str, object]
    ) -> list[Result]:
        search = self._model.spec.search_with(nbest, **settings)
        tokenized_inputs = await self._read(texts, search)
        queue = self._queue_for(tokenized_inputs, search)
        decodings: list[Decoding] = []
        for batch in _batches(tokenized_inputs, search, nbest):
            # Only the wait for the first turn is limited: refusing a request later would waste its work.
            timeout = None if decodings else self._limits.max_wait_seconds
            for part_decodings in await queue.decode(batch, timeout):
                decodings += part_decodings
        return await asyncio.to_thread(self._assemble, tokenized_inputs, decodings, search)

    async def trace(self, text: TextOrFields, settings: dict[str, object]) -> Trace:
        search = self._model.spec.search_with(**settings)
        (tokenized,) = await self._read([text], search)
        tokens = sum(len(part.tokens) for part in tokenized.parts)
        if len(tokenized.parts) > 1 and tokens > _MOST_TRACED_TOKENS:
            raise PgnError(
                f"it has {tokens:,} tokens, and this page can show {_MOST_TRACED_TOKENS:,}. Shorten it."
            )
        call = self._queue_for([tokenized], search).submit(lambda: self._model.trace(text, **settings))
        return await _result(call, self._limits.max_wait_seconds)

    async def _read(self, texts: Sequence[TextOrFields], search: SearchSettings) -> list[TokenizedInput]:
        tokenized_inputs: list[TokenizedInput] = []

        def read(group: list[TextOrFields]) -> None:
            for text in group:
                tokenized_inputs.append(self._model.read(text, f"input {len(tokenized_inputs) + 1}", search))

        for group in _groups(texts, characters, _CHARACTERS_READ_AT_ONCE):
            await asyncio.to_thread(read, group)
        parts = sum(len(tokenized.parts) for tokenized in tokenized_inputs)
        if search.sentences_at_once and parts > self._limits.max_parts:
            raise PgnError(
                f"there are too many sentences: they make {parts:,} parts to decode, and the limit is "
                f"{self._limits.max_parts:,}. Send less at a time."
            )
        return tokenized_inputs

    def _queue_for(self, tokenized_inputs: Sequence[TokenizedInput], search: SearchSettings) -> _Queue:
        size = sum(_size(tokenized.parts, search) for tokenized in tokenized_inputs)
        return self._small if size <= _SMALL_REQUEST_SIZE else self._large

    def _assemble(
        self,
        tokenized_inputs: Sequence[TokenizedInput],
        decodings: Sequence[Decoding],
        search: SearchSettings,
    ) -> list[Result]:
        """`decodings` has one entry for each part of each input."""
        remaining = iter(decodings)
        return [
            self._model.result(tokenized, list(islice(remaining, len(tokenized.parts))), search)
            for tokenized in tokenized_inputs
        ]
