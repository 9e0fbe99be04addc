"""Steps one or more networks in torch, on any device. Their probabilities are averaged."""

import sys
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from pgn_fairseq.decoding.backends import (
    MAX_BATCH_TOKENS,
    MAX_GPU_DECODING_TOKENS,
    Floats,
    Ids,
    TopWords,
    decoding_batches,
)
from pgn_fairseq.decoding.backends.checkpoint import Checkpoint
from pgn_fairseq.errors import PgnError, first_line
from pgn_fairseq.hardware import AUTO_DEVICE
from pgn_fairseq.model import prediction
from pgn_fairseq.model.kernels import FastOperators
from pgn_fairseq.model.paper import PaperNetwork
from pgn_fairseq.model.tensors import SourceBatch, for_each_part, padded
from pgn_fairseq.settings.model_spec import ModelSpec
from pgn_fairseq.text.source import Source

States = Callable[[Sequence[str]], np.ndarray]  # A pretrained encoder's, from the pieces of a source's text.


class TorchBackend:
    uses_one_core = False

    def __init__(self, networks: Sequence[PaperNetwork], states: States | None = None) -> None:
        self.networks, self.states = networks, states

    def move_to_any_gpu(self) -> None:
        for network in self.networks:
            _move_to_any_gpu(network)

    def batches(self, sizes: Sequence[int], beam: int, most_texts: int) -> list[list[int]]:
        max_tokens = MAX_BATCH_TOKENS if self.networks[0].v.is_cpu else MAX_GPU_DECODING_TOKENS
        return decoding_batches(sizes, beam, most_texts, max_tokens)

    @torch.no_grad()
    def start(self, sources: Sequence[Source], copy_bias: float, shortlist: int) -> "_TorchDecoder":
        device = self.networks[0].v.device
        ext_ids = padded(source.ext_ids for source in sources)
        pretrained = torch.zeros(*ext_ids.shape, 0)
        if self.states:
            pretrained = padded((self.states(source.pieces) for source in sources), 0)
        cases = padded((s.cases for s in sources), 0)
        kinds = padded((s.kinds for s in sources), 0)
        batch = SourceBatch(*(_sent(part, device) for part in (ext_ids, cases, pretrained, kinds)))
        first = _sent(padded((source.first for source in sources), 0), device)
        places = prediction.source_places(batch.ext_ids, first, shortlist)
        return _TorchDecoder(
            [_Member(network, batch, shortlist) for network in self.networks], places, copy_bias
        )


def _sent(values: Tensor, device: torch.device) -> Tensor:
    """A plain `to` would wait until the GPU has done all its earlier work."""
    return values.to(device, non_blocking=True)


def _fetched(parts: Sequence[Tensor]) -> list[Floats]:  # (B, K, any width) each
    """Several arrays in one transfer. fp64 holds ids and fp32 alike without loss."""
    packed = torch.cat([part.double() for part in parts], 2).cpu().numpy()
    ends = list(accumulate(part.size(2) for part in parts))
    return [packed[..., start:end] for start, end in pairwise([0, *ends])]


class _Member:
    """One network of an ensemble. It holds each source once, however many hypotheses that has."""

    def __init__(self, network: PaperNetwork, batch: SourceBatch, shortlist: int) -> None:
        self.network, self._shortlist = network, shortlist
        self._encoded = network.encode(batch._replace(ext_ids=batch.ext_ids.clone()))
        self._state = network.start(self._encoded)

    def step(self, rows: Tensor, slots: Tensor, words: Tensor, copy_bias: float) -> prediction.Prediction:
        state = for_each_part(self._state, lambda part: part[rows, slots])
        decoded, self._state = self.network.step(words, self._encoded, state)
        return prediction.predict(self.network, decoded, self._encoded, self._shortlist, copy_bias)

    def keep(self, count: int, gaps: Tensor, movers: Tensor) -> None:
        """Only a source that changes its place is copied."""

        def compacted(part: Tensor) -> Tensor:
            part[gaps] = part[movers]
            return part[:count]

        self._encoded = for_each_part(self._encoded, compacted)


class _TorchDecoder:
    def __init__(self, members: list[_Member], places: prediction.SourcePlaces, copy_bias: float) -> None:
        self._members, self._places, self._copy_bias = members, places, copy_bias
        self._rows = np.arange(len(places.ext_ids))  # Each one's place in the decoder's states.
        self._wants_attention = False  # A search that has asked for it once asks at every step.
        self._fetched_attention: list[Floats] = []

    def _on_device(self, values: Ids) -> Tensor:
        return _sent(torch.from_numpy(values), self._places.ext_ids.device)

    @torch.no_grad()
    def step(self, parents: Ids, words: Ids, count: int) -> tuple[TopWords, Ids]:
        """One array goes to the device, and one comes back."""
        rows, slots, previous = self._on_device(
            np.stack(np.broadcast_arrays(self._rows[:, None], parents, words))
        )
        self._rows, places = np.arange(len(words)), self._places
        self._prediction = predicted = prediction.averaged(
            [member.step(rows, slots, previous, self._copy_bias) for member in self._members]
        )
        self._of_source = prediction.source_log_probs(predicted, places)
        count = min(count, predicted.logits.size(2))
        best, log_probs = prediction.likeliest(
            self._members[0].network, predicted, places, self._of_source, count
        )
        parts = [best, log_probs, predicted.case_logits.argmax(-1)]
        if self._wants_attention:
            parts += self._attention_and_p_gen()
        listed_words, listed_log_probs, cases, *self._fetched_attention = _fetched(parts)
        listed = TopWords(listed_words.astype(np.int64), listed_log_probs.astype(np.float32))
        return listed, cases.astype(np.int64)

    def keep(self, rows: Ids) -> None:
        gaps = np.flatnonzero(rows != np.arange(len(rows)))
        sent = self._on_device(np.concatenate([rows, gaps, rows[gaps]]))
        kept, sent_gaps, movers = sent.split([len(rows), len(gaps), len(gaps)])
        for member in self._members:
            member.keep(len(rows), sent_gaps, movers)
        self._rows = rows
        self._places = prediction.SourcePlaces(*(part[kept] for part in self._places))

    @torch.no_grad()
    def log_probs_of(self, rows: Ids, words: Ids) -> Floats:
        parts = self._prediction.logits, self._prediction.offset, self._of_source, self._places.ext_ids[:, 0]
        if len(rows) < len(self._rows):
            parts = tuple(part[self._on_device(rows)] for part in parts)  # type: ignore[assignment]
        return prediction.log_probs_of(self._on_device(words), *parts).cpu().numpy()

    def attention(self) -> tuple[Floats, Floats]:
        self._wants_attention = True
        attention, p_gen = self._fetched_attention or _fetched(self._attention_and_p_gen())
        return attention.astype(np.float32), p_gen[..., 0].astype(np.float32)

    def _attention_and_p_gen(self) -> list[Tensor]:
        return [self._prediction.attention, -self._prediction.log_copy_gate.expm1()]


def _move_to_any_gpu(network: PaperNetwork) -> None:
    """Nobody asked for this GPU, so one that is full or too old is no error."""
    if not torch.cuda.is_available():
        return
    try:
        network.to("cuda")
        network.v.sum().item()  # A card that this torch does not support fails only when it computes.
    except RuntimeError as error:
        network.to("cpu")
        reason = first_line(error)
        print(f"pgn: decoding on the CPU, since the GPU cannot be used ({reason})", file=sys.stderr)
    else:
        print(f"pgn: decoding on the GPU ({torch.cuda.get_device_name()})", file=sys.stderr)


def on_device(checkpoint: Checkpoint, device: str) -> PaperNetwork:
    network = checkpoint.network(FastOperators()).eval()
    if device == AUTO_DEVICE:
        _move_to_any_gpu(network)
        return network
    try:
        return network.to(device)
    except (AssertionError, RuntimeError) as error:
        raise PgnError(f"the device {device} cannot be used ({error}). Choose cpu.") from None


def open_checkpoint(path: str | Path, device: str) -> tuple[ModelSpec, TorchBackend]:
    checkpoint = Checkpoint.read(path)
    states = checkpoint.encoder.states if checkpoint.encoder else None
    return checkpoint.spec, TorchBackend([on_device(checkpoint, device)], states)
