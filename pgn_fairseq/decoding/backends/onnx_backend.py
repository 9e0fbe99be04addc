"""Steps an exported network in ONNX Runtime, for several sources at once.

A text's output must not depend on its neighbours, down to the last bit. So each source is encoded alone and
padded to a length that follows from its own, and only sources of one padded length share a batch.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from pgn_fairseq.decoding.backends import Floats, Ids, TopWords
from pgn_fairseq.model.onnx_tools import open_session
from pgn_fairseq.model.pretrained.frozen import FrozenEncoder
from pgn_fairseq.text.source import Source
from pgn_fairseq.text.symbols import PAD

if TYPE_CHECKING:
    from onnxruntime import InferenceSession, IOBinding

SHORTLIST = "shortlist"  # The input of the step, and its one axis, whose length is that of the shortlist.
CURSOR_MARKS = 5  # The number of a position's marks in a network with a cursor. See `step_graph.py`.
# The widest registers hold this many floats. A shorter tail would take instructions that round otherwise.
_VECTOR_LENGTH = 16
_MOST_ATTENTION_TERMS = 2**20  # A batch with more terms at one step would not stay in the processor's cache.
_SESSIONS_KEPT = 2


def padded_length(size: int) -> int:
    """Round up to one of 16, 32, 48, 64, 96, 128, 192 and so on."""
    step = max(2 ** ((size - 1).bit_length() - 2), _VECTOR_LENGTH)
    return math.ceil(size / step) * step


class OnnxBackend:
    uses_one_core = True

    def __init__(self, encoder: bytes, step: bytes, pretrained: FrozenEncoder | None) -> None:
        self._graphs = (encoder, step)
        self._pretrained = pretrained
        self._encoder = open_session(encoder)
        # A graph lacks the inputs that its network does not use.
        self._source_names = {declared.name for declared in self._encoder.get_inputs()}
        self._encoded_names = [declared.name for declared in self._encoder.get_outputs()]
        self.step_session = lru_cache(_SESSIONS_KEPT)(lambda size: open_session(step, {SHORTLIST: size}))

    def __reduce__(self) -> tuple[type["OnnxBackend"], tuple[bytes, bytes, FrozenEncoder | None]]:
        """A worker process gets the graphs, and opens sessions of its own."""
        return OnnxBackend, (*self._graphs, replace(self._pretrained) if self._pretrained else None)

    def batches(self, sizes: Sequence[int], beam: int, most_texts: int) -> list[list[int]]:
        batches, order = [], sorted(range(len(sizes)), key=sizes.__getitem__)
        for length, group in groupby(order, lambda index: padded_length(sizes[index])):
            members = list(group)
            most = min(most_texts, _MOST_ATTENTION_TERMS // (beam * length * self._attention_width))
            count = math.ceil(len(members) / max(most, 1))
            batches += [members[first::count] for first in range(count)]
        return batches

    @cached_property
    def _attention_width(self) -> int:
        return self._encoder.get_outputs()[self._encoded_names.index("keys")].shape[1]

    def start(self, sources: Sequence[Source], copy_bias: float, shortlist: int) -> "_OnnxDecoder":
        return _OnnxDecoder(
            self.step_session(shortlist), sources, list(map(self._encoded, sources)), shortlist, copy_bias
        )

    def _encoded(self, source: Source) -> dict[str, np.ndarray]:
        lists = {
            "source_ids": source.ext_ids,
            "source_cases": source.cases,
            "source_kinds": source.kinds,
            "source_first": source.first,
        }
        inputs: dict[str, np.ndarray] = {
            name: np.array([lists[name]], np.int64) for name in lists.keys() & self._source_names
        }
        if "source_shares" in self._source_names:
            places = np.bincount(inputs["source_first"][0]).take(inputs["source_first"])
            inputs["source_shares"] = np.reciprocal(places[..., None], dtype=np.float32)
        if self._pretrained:
            inputs["pretrained"] = self._pretrained.states(source.pieces)[None]
        results = self._encoder.run(self._encoded_names, inputs)
        return {name: values[0] for name, values in zip(self._encoded_names, results, strict=True)}


class _OnnxDecoder:
    """`export/step_graph.py` describes the graph's inputs, and the columns of its probabilities."""

    def __init__(
        self,
        session: "InferenceSession",
        sources: Sequence[Source],
        encoded: list[dict[str, np.ndarray]],
        shortlist: int,
        copy_bias: float,
    ) -> None:
        self._session, count = session, len(sources)
        self._result_names = [declared.name for declared in session.get_outputs()]
        shapes = {declared.name: declared.shape for declared in session.get_inputs()}
        length = padded_length(max(len(source.ext_ids) for source in sources))
        ids = np.full((count, length), PAD)
        first = np.tile(np.arange(length), (count, 1))
        for row, source in enumerate(sources):
            ids[row, : len(source.ext_ids)], first[row, : len(source.first)] = source.ext_ids, source.first

        # These inputs have a row for each source. `keep` drops the rows of finished ones.
        self._of_sources = {
            "values": _padded([results["values"] for results in encoded], length),
            "keys": _padded([results["keys"] for results in encoded], length)[:, None],
            "ids": np.stack([ids, np.concatenate([np.full((count, 1), PAD), ids[:, :-1]], 1)], 1)[:, None],
            "padding": np.where(ids == PAD, np.float32(-np.inf), np.float32(0))[:, None, None],
            "zeros": np.zeros((count, 1, length), np.float32),
        }
        if "columns" in shapes:
            self._of_sources["columns"] = np.where(ids < shortlist, ids, shortlist + first)[:, None]
        self._table_width = len(sources[0].vocabulary.words) + length
        reads, self._read_rows = _reads_by_word(sources, encoded, self._table_width)
        marks = np.zeros((count, shapes["marks"][1], length), np.float32)
        marks[:, 0] = 1
        if shapes["marks"][1] == CURSOR_MARKS:
            marks[:, 2, 0] = 1  # This is `cursor.start`.
        self._inputs = {
            "reads": reads,
            "state": np.stack([results["state"] for results in encoded]),
            "marks": marks,
            "gate_bias": np.array([-copy_bias / 2, copy_bias / 2], np.float32),
            SHORTLIST: np.zeros(shortlist, bool),
        }
        has_column = (first == np.arange(length)) & (ids >= shortlist)
        listed = np.broadcast_to(np.arange(shortlist), (count, shortlist))
        self._column_words = np.concatenate([listed, np.where(has_column, ids, PAD)], 1)

        # Tables are read with flat indices, so each row needs the index at which it starts.
        self._source_ids = np.arange(count)
        self._state_starts = self._source_ids[:, None]
        self._read_starts = self._state_starts * self._table_width
        self._column_starts = self._state_starts[..., None] * self._column_words.shape[1]
        self._shape = (0, 0, 0)  # The rows, the slots and the count of the last step.
        self._binding: IOBinding | None = None

    def step(self, parents: Ids, words: Ids, count: int) -> tuple[TopWords, Ids]:
        inputs, shape = self._inputs, (*words.shape, count)
        if shape != self._shape:
            self._step_in_new_shape(parents, words, count)
        else:
            np.add(parents, self._state_starts, out=inputs["parents"])
            inputs["words"][...] = words
            self._read_rows.take(words + self._read_starts, out=inputs["read_rows"], mode="clip")
            self._session.run_with_iobinding(self._binding or self._bind())
        results = self._results
        best = self._column_words.take(results["best_columns"] + self._column_starts)
        cases = results["cases"].copy() if "cases" in results else np.zeros((*words.shape, 1), np.int64)
        return TopWords(best, _log(results["best_probs"])), cases

    def _step_in_new_shape(self, parents: Ids, words: Ids, count: int) -> None:
        """The runtime allocates this step's results. Later steps of this shape write into those arrays."""
        inputs, (rows, slots) = self._inputs, words.shape
        for name in self._of_sources.keys() & {"zeros", "columns"}:
            self._of_sources[name] = self._of_sources[name][:, :1].repeat(slots, 1)
        inputs |= self._of_sources
        inputs["parents"] = parents + self._state_starts
        inputs["words"] = words.copy()
        inputs["read_rows"] = self._read_rows.take(words + self._read_starts)
        inputs["count"] = np.array([min(count, self._column_words.shape[1])], np.int64)
        results = self._session.run(self._result_names, inputs)
        self._results = dict(zip(self._result_names, results, strict=True))

        # The graph gathers the old state before it writes the new one, so the two can share their memory.
        for name in ("state", "marks"):
            inputs[name] = self._results[f"next_{name}"].reshape(rows * slots, *inputs[name].shape[1:])
        self._shape, self._binding = (rows, slots, count), None
        self._state_starts = np.arange(0, rows * slots, slots)[:, None]

    def _bind(self) -> "IOBinding":
        """Tell the runtime once where the arrays lie. Passing them at each step takes a tenth of its time."""
        self._binding = binding = self._session.io_binding()
        for name, values in self._inputs.items():
            self._inputs[name] = values = np.ascontiguousarray(values)
            binding.bind_input(name, "cpu", 0, values.dtype, values.shape, values.ctypes.data)
        for name, values in self._results.items():
            binding.bind_output(name, "cpu", 0, values.dtype, values.shape, values.ctypes.data)
        return binding

    def keep(self, rows: Ids) -> None:
        """Only a source that changes its place is copied."""
        gaps = np.flatnonzero(rows != np.arange(len(rows)))
        for name, values in self._of_sources.items():
            values[gaps] = values[rows[gaps]]
            self._of_sources[name] = values[: len(rows)]
        self._shape = (0, 0, 0)
        self._source_ids = self._source_ids[rows]
        self._state_starts = self._state_starts[rows]
        self._read_starts = self._read_starts[rows]
        self._column_starts = self._column_starts[rows]

    def log_probs_of(self, rows: Ids, words: Ids) -> Floats:
        probs = self._results["probs"]
        columns = self._word_columns[self._source_ids[rows, None], words][:, None]
        chosen = probs[rows[:, None, None], np.arange(probs.shape[1])[:, None], columns]
        return _log(np.where(columns < 0, np.float32(0), chosen))

    @cached_property
    def _word_columns(self) -> np.ndarray:
        """The column of each extended id, or -1."""
        columns = np.full((len(self._column_words), self._table_width), -1, np.int32)
        np.put_along_axis(columns, self._column_words, np.arange(self._column_words.shape[1]), 1)
        columns[:, PAD] = PAD
        return columns

    def attention(self) -> tuple[Floats, Floats]:
        return self._results["attention"].copy(), self._results["p_gen"][..., 0].copy()


def _padded(tables: list[np.ndarray], length: int) -> np.ndarray:
    """The tables one above the other, each filled up with columns of zeros."""
    batch = np.zeros((len(tables), len(tables[0]), length), np.float32)
    for row, table in enumerate(tables):
        batch[row, :, : table.shape[1]] = table
    return batch


def _reads_by_word(
    sources: Sequence[Source], encoded: list[dict[str, np.ndarray]], table_width: int
) -> tuple[np.ndarray, Ids]:
    """The selective reads of all sources, and for each source the row of each extended id among them.

    The row is that of the word's first position. Row 0 holds zeros, for a word that the source lacks.
    """
    reads = [np.zeros_like(encoded[0]["reads"][:1]), *(results["reads"] for results in encoded)]
    rows, start = np.zeros((len(sources), table_width), np.int64), 1
    for index, source in enumerate(sources):
        rows[index, source.ext_ids] = np.add(source.first, start)
        start += len(source.first)
    return np.concatenate(reads), rows


def _log(probs: Floats) -> Floats:
    """Silencing numpy's warning about zeros takes longer than the logarithm, so it is done only for zeros."""
    if np.count_nonzero(probs) == probs.size:
        return np.log(probs)
    with np.errstate(divide="ignore"):
        return np.log(probs)
