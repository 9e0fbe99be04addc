"""How requests share the model.

A call of the model cannot be interrupted. So a request is cut into short calls, and queues again for each:
requests take turns, and one that is cancelled makes no further call. There are three queues, called lanes,
each with a thread of its own, so that a quick request never waits behind a slow one.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import islice
from threading import Lock
from typing import TypeVar

from pgn_fairseq.apps.serving.messages import characters
from pgn_fairseq.apps.serving.request_limits import Limits
from pgn_fairseq.decoding.input_reader import InputPart, TextOrFields, TokenizedInput
from pgn_fairseq.decoding.model import Model, Result
from pgn_fairseq.decoding.token_search import Decoding
from pgn_fairseq.errors import PgnError
from pgn_fairseq.hardware import usable_cores
from pgn_fairseq.settings.search import SearchSettings
from pgn_fairseq.viewer.trace import Trace

Item = TypeVar("Item")

# The next two limits are in seconds as `_seconds` estimates them, not as measured.
_QUICK_REQUEST_SECONDS = 1.0
_CALL_SECONDS = 2.0  # One call of the model may hold this much work for each core.
_CHARACTERS_READ_AT_ONCE = 20_000
# This limits a text in several parts, whose trace grows with the square of its length.
_MOST_TRACED_TOKENS = 2000


class NoTurn(Exception):
    """The request waited for longer than the limit, and none of it was decoded."""


def _seconds(parts: Sequence[InputPart], search: SearchSettings) -> float:
    """Roughly how long one core decodes these parts, if each output runs to its length limit.

    The figures fit an exported `pgn_gru` of the default size. A step of one hypothesis takes a microsecond
    for each source token, 10 for each ban and 200 for the rest. The encoder takes as long as 30 steps.
    """
    microseconds = 0
    for part in parts:
        _, most_output_tokens = search.length_limits(len(part.tokens))
        steps = search.beam * most_output_tokens + 30
        microseconds += steps * (len(part.tokens) + 10 * len(search.ban) + 200)
    return microseconds / 1e6


def _groups(items: Sequence[Item], size: Callable[[Item], float], limit: float) -> Iterator[list[Item]]:
    """Group consecutive items so that their sizes add up to at most `limit`. A larger item goes alone."""
    group: list[Item] = []
    total = 0.0
    for item in items:
        if group and total + size(item) > limit:
            yield group
            group, total = [], 0.0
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
    def seconds(self) -> float:
        return sum(_seconds(tokenized.parts, self.search) for tokenized in self.tokenized_inputs)


def _batches(
    tokenized_inputs: Sequence[TokenizedInput], search: SearchSettings, nbest: int
) -> Iterator[_Batch]:
    """A text that is too much for one call is cut between its parts."""
    limit = _CALL_SECONDS * usable_cores()
    for group in _groups(tokenized_inputs, lambda tokenized: _seconds(tokenized.parts, search), limit):
        if len(group) > 1:
            yield _Batch(group, search, nbest)
            continue
        (tokenized,) = group
        part_search = search
        for parts in _groups(tokenized.parts, lambda part: _seconds([part], search), limit):
            yield _Batch([tokenized._replace(parts=parts)], part_search, nbest)
            part_search = replace(search, prefix="")  # The prefix belongs to the start of the text only.


class _Lane:
    """A first-in, first-out queue with one thread. Waiting batches of equal settings share a model call."""

    def __init__(self, model: Model) -> None:
        self.is_busy = False
        self._model = model
        self._thread = ThreadPoolExecutor(1, "decode")
        self._waiting: deque[_Batch] = deque()
        self._lock = Lock()  # It guards `_waiting`.

    def add(self, batch: _Batch) -> None:
        """Queue a batch. Cancelling its `answer` removes the batch, unless its call has begun."""
        with self._lock:
            self._waiting.append(batch)
        batch.answer.add_done_callback(lambda _: self._forget(batch))
        self.submit(lambda: self._decode(self._take()))

    def submit(self, call: Callable[[], Item]) -> "Future[Item]":
        def run() -> Item:
            self.is_busy = True
            try:
                return call()
            finally:
                self.is_busy = False

        return self._thread.submit(run)

    def _forget(self, batch: _Batch) -> None:
        with self._lock:
            if batch in self._waiting:
                self._waiting.remove(batch)

    def _take(self) -> list[_Batch]:
        """The oldest batch, and those that can share its call. An earlier call may have taken them all."""
        with self._lock:
            if not self._waiting:
                return []
            oldest = self._waiting[0]
            alike = [b for b in self._waiting if (b.search, b.nbest) == (oldest.search, oldest.nbest)]
            taken = next(_groups(alike, lambda batch: batch.seconds, _CALL_SECONDS * usable_cores()))
            for batch in taken:
                self._waiting.remove(batch)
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
        self._quick_requests = _Lane(model)
        self._many_parts = _Lane(model)
        self._slow_parts = _Lane(model)

    @property
    def is_decoding(self) -> bool:
        return any(lane.is_busy for lane in (self._quick_requests, self._many_parts, self._slow_parts))

    async def results(
        self, texts: Sequence[TextOrFields], nbest: int, settings: dict[str, object]
    ) -> list[Result]:
        search = self._model.spec.search_with(nbest, **settings)
        tokenized_inputs = await self._read(texts, search)
        lane = self._lane(
            [_seconds([part], search) for tokenized in tokenized_inputs for part in tokenized.parts]
        )
        decodings: list[Decoding] = []
        for batch in _batches(tokenized_inputs, search, nbest):
            lane.add(batch)
            # Only the wait for the first turn is limited: refusing a request later would waste its work.
            for part_decodings in await self._answer(batch.answer, may_time_out=not decodings):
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
        lane = self._lane([_seconds(tokenized.parts, search)])  # The model traces all parts in one call.
        return await self._answer(lane.submit(lambda: self._model.trace(text, **settings)), may_time_out=True)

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

    def _lane(self, seconds: Sequence[float]) -> _Lane:
        """Choose a request's lane. `seconds` has an estimate for each piece that cannot be cut further."""
        if sum(seconds) <= _QUICK_REQUEST_SECONDS:
            return self._quick_requests
        return self._many_parts if max(seconds) <= _CALL_SECONDS else self._slow_parts

    async def _answer(self, call: "Future[Item]", may_time_out: bool) -> Item:
        answer = asyncio.wrap_future(call)
        try:
            if may_time_out:
                await asyncio.wait([answer], timeout=self._limits.max_wait_seconds)
                if call.cancel():  # This fails once the call has begun.
                    raise NoTurn
            return await answer
        finally:
            answer.cancel()  # This also cancels `call`, if that has not begun.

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
