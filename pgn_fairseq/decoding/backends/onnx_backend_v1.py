"""Steps the graphs of an exported model of version 1, which take one source at a time."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pgn_fairseq.decoding.backends import Floats, Ids, TopWords
from pgn_fairseq.errors import PgnError
from pgn_fairseq.model.onnx_tools import open_session
from pgn_fairseq.model.pretrained.frozen import FrozenEncoder
from pgn_fairseq.text.source import Source
from pgn_fairseq.text.symbols import PAD

# The end of the attention's loop in the `step.onnx` of release 0.2.0, and the same with its output's shape.
_LOOP_INPUTS = b"Z\x13\n\x0bown_weights\x12\x04\n\x02\x08\x01Z\x13\n\x0bown_amounts\x12\x04\n\x02\x08\x01"
_LOOP_WITHOUT_SHAPE = b"\x12\nhypothesis" + _LOOP_INPUTS + b"b\x14\n\x0cown_energies\x12\x04\n\x02\x08\x01"
_LOOP_WITH_SHAPE = (
    b"\x12\x02hy" + _LOOP_INPUTS + b"b\x1c\n\x0cown_energies\x12\x0c\n\n\x08\x01\x12\x06\n\x02\x08\x01\n\x00"
)


def with_loop_shape(step: bytes) -> bytes:
    """Give the output of the attention's loop the shape [1, None].

    ONNX Runtime before 1.24 needs it, and a light install has no `onnx` package to edit a graph with. The
    loop's name, which nothing reads, gives up the eight bytes that the shape takes. So the lengths that
    protobuf has stored for the enclosing parts stay right.
    """
    return step.replace(_LOOP_WITHOUT_SHAPE, _LOOP_WITH_SHAPE)


class OnnxBackendV1:
    uses_one_core = True

    def __init__(self, encoder: bytes, step: bytes, pretrained: FrozenEncoder | None) -> None:
        self._graphs, self._pretrained = (encoder, step), pretrained
        self._encoder = open_session(encoder)
        self.step = open_session(with_loop_shape(step))

    def __reduce__(self) -> tuple[type["OnnxBackendV1"], tuple[bytes, bytes, FrozenEncoder | None]]:
        pretrained = self._pretrained and replace(self._pretrained)  # Without its session.
        return OnnxBackendV1, (*self._graphs, pretrained)

    def batches(self, sizes: Sequence[int], beam: int, most_texts: int) -> list[list[int]]:
        return [[index] for index in sorted(range(len(sizes)), key=sizes.__getitem__)]

    def start(self, sources: Sequence[Source], copy_bias: float, shortlist: int) -> "_OnnxDecoderV1":
        (source,) = sources
        if shortlist < len(source.vocabulary.words):
            raise PgnError("--shortlist cannot work with this exported model. Export its checkpoint again.")
        lists = {"source_ids": source.ext_ids, "source_cases": source.cases, "source_first": source.first}
        inputs: dict[str, np.ndarray] = {name: np.array([ids], np.int64) for name, ids in lists.items()}
        if self._pretrained:
            inputs["pretrained"] = self._pretrained.states(source.pieces)[None]
        # A graph lacks the inputs that its network does not use.
        results = self._encoder.run(
            None, {given.name: inputs[given.name] for given in self._encoder.get_inputs()}
        )
        encoded = {
            output.name: values for output, values in zip(self._encoder.get_outputs(), results, strict=True)
        }
        return _OnnxDecoderV1(self, source, encoded | {"copy_bias": np.array(copy_bias, np.float32)})


class _OnnxDecoderV1:
    def __init__(self, backend: OnnxBackendV1, source: Source, encoded: dict[str, np.ndarray]) -> None:
        self._session, self._source = backend.step, source
        self._inputs = {
            name: encoded[name] for name in encoded.keys() & {i.name for i in backend.step.get_inputs()}
        }
        self._names = [output.name for output in backend.step.get_outputs()]
        self._state_names = [name.removeprefix("next_") for name in self._names if name.startswith("next_")]

    def step(self, parents: Ids, words: Ids, count: int) -> tuple[TopWords, Ids]:
        count = min(count, len(self._source.vocabulary.words))
        self._inputs |= {"parents": parents[0], "words": words, "count": np.array(count, np.int64)}
        log_probs, best, cases, *rest = self._session.run(self._names, self._inputs)
        self._logits, self._offset, self._log_copy_gate, self._attention, self._of_source, *state = rest
        self._inputs.update(zip(self._state_names, state, strict=True))
        # A source word may stand a second time, further down, with the generator's share alone.
        stands_earlier = (best[..., None] == best[..., None, :]).argmax(3) < np.arange(count)
        return TopWords(np.where(stands_earlier, PAD, best), log_probs), cases

    def keep(self, rows: Ids) -> None:
        """With one source, only the end of the search comes here."""

    def log_probs_of(self, rows: Ids, words: Ids) -> Floats:
        whole = np.concatenate([self._logits + self._offset, np.full_like(self._of_source, -np.inf)], 2)
        whole[..., self._source.ext_ids] = self._of_source[..., self._source.first]
        return whole[..., words[0]]

    def attention(self) -> tuple[Floats, Floats]:
        return self._attention, -np.expm1(self._log_copy_gate[..., 0])
