"""Turning fairseq's batches, in which every token has an id, into what the network reads in training."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pgn_fairseq.data.corpus.files import Texts
from pgn_fairseq.model.copying import extend, unknown_as_unk
from pgn_fairseq.model.kernels.cursor import all_fits
from pgn_fairseq.model.loss import TargetBatch, real_rows, shift_right
from pgn_fairseq.model.pretrained.frozen import FrozenEncoder
from pgn_fairseq.model.pretrained.store import StateStore
from pgn_fairseq.model.pretrained.trainable import SubwordBatch
from pgn_fairseq.model.tensors import SourceBatch, padded
from pgn_fairseq.plugin.dataset import HostBatch
from pgn_fairseq.plugin.dictionary import OpenDictionary
from pgn_fairseq.settings.model_spec import ModelSpec
from pgn_fairseq.text.literals import KIND_IDS
from pgn_fairseq.text.symbols import EOS, PAD


class NetworkInputs:
    def __init__(self, spec: ModelSpec, encoder: FrozenEncoder | None, dictionary: OpenDictionary) -> None:
        self._vocabulary, self._network = spec.build_vocabulary(), spec.network
        self.encoder, self._dictionary = encoder, dictionary
        self._readings = torch.zeros(3, 0, dtype=torch.long)  # Column n has token n's word, case and kind.
        self._stores: list[StateStore] = []

    def store_states(self, folder: Path, label: str, sources: Texts) -> None:
        if self.encoder:
            self._stores.append(
                StateStore(
                    folder, label, self.encoder, sources.sizes, lambda n: self._pieces(sources[n].tolist())
                )
            )

    def states(self, pieces: Sequence[str]) -> NDArray[np.floating]:
        """The pretrained encoder's states of a source. They are computed only if they are not on disk."""
        assert self.encoder
        for store in self._stores:
            if (states := store.get(pieces)) is not None:
                return states
        return self.encoder.states(pieces)

    def words(self, tokens: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The ids of the tokens' words, their cases, and their kinds of literal."""
        lexicon = self._dictionary.lexicon
        while (done := self._readings.size(1)) < len(lexicon):  # Reading a new token may add a new word.
            read = map(self._vocabulary.read, lexicon.words(range(done, len(lexicon))))
            rows = [(lexicon.id(word), case, KIND_IDS[kind]) for word, case, kind in read]
            self._readings = torch.cat([self._readings, torch.tensor(rows).t()], 1)
        words, cases, kinds = self._readings[:, tokens]
        return words, cases, kinds

    def added_to(
        self, sample: dict[str, Any], hidden: np.ndarray | None = None, trains_encoder: bool = False
    ) -> dict[str, Any]:
        """Add the criterion's inputs to a sample. Look-ups use the CPU's copy, so none waits for a GPU."""
        batch = sample["on_host"]
        vocab_size = len(self._vocabulary.words)

        def to_device(values: Tensor) -> Tensor:
            return values.to(sample["target"].device, non_blocking=True)

        source, source_cases, kinds = map(to_device, self.words(batch.source))
        target, target_cases = map(to_device, self.words(batch.target)[:2])
        hidden_mask = None if hidden is None else to_device(torch.from_numpy(hidden))
        pretrained = torch.zeros(*source.shape, 0)
        subwords = None
        if self.encoder and trains_encoder:
            texts = [self.encoder.subwords(self._pieces(row)) for row in batch.source.tolist()]
            subwords = SubwordBatch(*map(to_device, SubwordBatch.of(texts, source.size(1))))
        elif self.encoder:
            pretrained = padded((self.states(self._pieces(row)) for row in batch.source.tolist()), 0)
        source_ext_ids = extend(source, source, vocab_size, hidden_mask)
        sources = SourceBatch(source_ext_ids, source_cases, to_device(pretrained), kinds)
        if not self._network.no_cursor:
            sources = sources._replace(fits=to_device(self._cursor_fits(batch)))
        return sample | {
            "sources": sources,
            "targets": TargetBatch(extend(target, source, vocab_size, hidden_mask), target_cases),
            "subwords": subwords,
            "real_rows": to_device(real_rows(batch.target)),
        }

    def _cursor_fits(self, batch: HostBatch) -> Tensor:
        assert batch.target is not None
        source, previous = self.words(batch.source)[0], shift_right(self.words(batch.target)[0])
        if self._network.no_copy:
            previous = unknown_as_unk(previous, len(self._vocabulary.words))
        return all_fits(previous[:, :, None] == source[:, None], source != PAD)

    def _pieces(self, ids: list[int]) -> list[str]:
        tokens = self._dictionary.lexicon.words(index for index in ids if index not in (PAD, EOS))
        return self._vocabulary.tokenizer.normalized_pieces(tokens)
