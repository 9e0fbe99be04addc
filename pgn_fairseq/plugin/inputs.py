"""From fairseq's batches, whose ids tell all tokens apart, to what the network reads in training."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pgn_fairseq.corpus.indexed import Texts
from pgn_fairseq.network.extended import extend
from pgn_fairseq.network.loss import Targets
from pgn_fairseq.network.model import Sources
from pgn_fairseq.network.padding import padded
from pgn_fairseq.plugin.dictionary import OpenDictionary
from pgn_fairseq.pretrained.frozen import FrozenEncoder
from pgn_fairseq.pretrained.store import StateStore
from pgn_fairseq.spec.model import ModelSpec
from pgn_fairseq.text.case import UNCASED, fold
from pgn_fairseq.text.symbols import EOS, PAD
from pgn_fairseq.text.tokenizers import tokenizer_from_settings


class Inputs:
    def __init__(self, spec: ModelSpec, encoder: FrozenEncoder | None, dictionary: OpenDictionary) -> None:
        self._spec, self._encoder, self._dictionary = spec, encoder, dictionary
        self._tokenizer = tokenizer_from_settings(spec.tokenizer)
        self._folding = torch.zeros(2, 0, dtype=torch.long)  # Each token's word, and its case.
        self._stores: list[StateStore] = []

    def store_states(self, folder: Path, label: str, sources: Texts) -> None:
        if self._encoder:
            self._stores.append(
                StateStore(
                    folder, label, self._encoder, sources.sizes, lambda n: self._pieces(sources[n].tolist())
                )
            )

    def states(self, pieces: Sequence[str]) -> NDArray[np.floating]:
        """The pretrained encoder's, from disk where they are there."""
        assert self._encoder
        stored = (states for store in self._stores if (states := store.get(pieces)) is not None)
        return states if (states := next(stored, None)) is not None else self._encoder.states(pieces)

    def words(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """The ids of the tokens' words, and their cases."""
        if self._spec.network.no_case_copy:
            return tokens, torch.full_like(tokens, UNCASED)
        lexicon = self._dictionary.lexicon
        while (done := self._folding.size(1)) < len(lexicon):  # Folding a new token may add a new word.
            folded = [
                (lexicon.id(word), case) for word, case in map(fold, lexicon.words(range(done, len(lexicon))))
            ]
            self._folding = torch.cat([self._folding, torch.tensor(folded).t()], 1)
        words, cases = self._folding[:, tokens.cpu()].to(tokens.device)
        return words, cases

    def of(self, sample: dict[str, Any], hidden_mask: Tensor | None = None) -> dict[str, Any]:
        """The sample, with the `sources` and `targets` that the criterion reads."""
        tokens, size = sample["net_input"]["src_tokens"], len(self._spec.vocabulary)
        (source, source_cases), (target, target_cases) = self.words(tokens), self.words(sample["target"])
        pretrained = torch.zeros(*tokens.shape, 0)
        if self._encoder:
            pretrained = padded((self.states(self._pieces(row)) for row in tokens.tolist()), 0)
        return sample | {
            "sources": Sources(
                extend(source, source, size, hidden_mask), source_cases, pretrained.to(tokens.device)
            ),
            "targets": Targets(extend(target, source, size, hidden_mask), target_cases),
        }

    def _pieces(self, ids: list[int]) -> list[str]:
        return self._tokenizer.pieces(self._dictionary.lexicon.words(i for i in ids if i not in (PAD, EOS)))
