"""Pairs of texts as batches of word ids."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from fairseq.data import FairseqDataset
from torch import Tensor

from pgn_fairseq.data.augmentation import Augmentation
from pgn_fairseq.data.corpus import Split
from pgn_fairseq.data.corpus.files import Ids
from pgn_fairseq.decoding.backends import batches
from pgn_fairseq.errors import PgnError
from pgn_fairseq.limits import MAX_PAIR_AREA
from pgn_fairseq.model.tensors import padded


@dataclass(frozen=True)
class HostBatch:
    """fairseq moves the tensors of a batch to the GPU, but not these. Reading them never waits for it."""

    example_ids: Tensor  # (B,)
    source: Tensor  # (B, S)
    target: Tensor | None  # (B, T)


class PairDataset(FairseqDataset):
    def __init__(
        self,
        split: Split,
        members: Ids,
        target_cut: int = 0,
        seed: int | None = None,
        name: str = "",
        augmentation: Augmentation | None = None,
    ) -> None:
        """Only `members` are batched. A `target_cut` of 0 cuts nothing. `seed` shuffles equal lengths."""
        self._split, self._members, self._seed = split, members, seed
        self._name, self._target_cut = name, target_cut
        self._augmentation, self._epoch = augmentation, 1
        self.sources = split.source
        self._source_sizes = split.source.sizes
        self._target_sizes = np.ones_like(self._source_sizes) if split.target is None else split.target.sizes
        if target_cut:
            self._target_sizes = np.minimum(self._target_sizes, target_cut + 1)
            self.sizes = np.maximum(self._source_sizes, np.minimum(self._target_sizes, target_cut))
        else:
            self.sizes = np.maximum(self._source_sizes, self._target_sizes)

    def check_areas(self, name: str) -> None:
        """Refuse a pair whose attention, which is target length by source length, is too large to hold."""
        sources = self._source_sizes[self._members] - 1
        targets = self._target_sizes[self._members] - 1
        too_large = np.flatnonzero(sources * targets > MAX_PAIR_AREA)
        if len(too_large):
            n = too_large[0]
            raise PgnError(
                f"pair {self._members[n] + 1:,} in {name} has {sources[n]:,} source and {targets[n]:,} "
                f"target tokens, and their product may be at most {MAX_PAIR_AREA:,}. "
                "Remove or split the pair, or add --truncate-source-at."
            )

    def __len__(self) -> int:
        return len(self.sizes)

    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch

    def __getitem__(self, index: int) -> dict[str, Any]:
        source = self._split.source[index]
        target = None if self._split.target is None else self._split.target[index]
        if self._augmentation and target is not None:
            source, target = self._augmentation.varied(source, target, index, self._epoch)
        if target is not None and 0 < self._target_cut < len(target) - 1:
            target = target[: self._target_cut]  # No </s>: the model should not learn to stop here.
        return {
            "id": index,
            "source": torch.tensor(source),
            "target": None if target is None else torch.tensor(target),
        }

    def collater(self, samples: list[dict[str, Any]]) -> dict[str, Any]:
        if not samples:
            return {}
        lengths = torch.tensor([len(sample["source"]) for sample in samples])
        source = padded(sample["source"] for sample in samples)
        target, count = None, int(lengths.sum())
        if self._split.target is not None:
            target = padded(sample["target"] for sample in samples)
            count = sum(len(sample["target"]) for sample in samples)
        ids = torch.tensor([sample["id"] for sample in samples])
        return {
            "id": ids,
            "split": self._name,
            "nsentences": len(samples),
            "ntokens": count,
            "net_input": {"src_tokens": source, "src_lengths": lengths},
            "target": target,
            "on_host": HostBatch(ids, source, target),
        }

    def num_tokens(self, index: int) -> int:
        return int(self.sizes[index])

    size = num_tokens

    def ordered_indices(self) -> Ids:
        """Sort by source length. fairseq's seed depends on the starting epoch, so ties use `seed` instead."""
        members = self._members
        if self._seed is not None:
            members = np.random.default_rng(self._seed).permutation(members)
        return members[np.argsort(self._source_sizes[members], kind="stable")]

    def filter_indices_by_size(self, indices: Ids, max_sizes: Any) -> tuple[Ids, list[int]]:
        """Keep every pair. fairseq would silently drop a training pair that is longer than --max-tokens."""
        return indices, []

    def batch_by_size(
        self,
        indices: Ids,
        max_tokens: int | None = None,
        max_sentences: int | None = None,
        required_batch_size_multiple: int = 1,
    ) -> list[list[int]]:
        """This replaces the method of fairseq-fixed, which drops a last batch that is no multiple of 8."""
        runs = batches(indices.tolist(), self.sizes.tolist(), max_sentences, max_tokens)
        return [part for run in runs for part in self._within_area(run)]

    def _within_area(self, batch: list[int]) -> Iterator[list[int]]:
        area = len(batch) * int(self._source_sizes[batch].max()) * int(self._target_sizes[batch].max())
        if area <= MAX_PAIR_AREA or len(batch) == 1:
            yield batch
        else:
            yield from self._within_area(batch[: len(batch) // 2])
            yield from self._within_area(batch[len(batch) // 2 :])
