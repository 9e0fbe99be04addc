"""Pairs of texts as batches of word ids."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from fairseq.data import FairseqDataset

from pgn_fairseq.backends.batching import batches, padded
from pgn_fairseq.corpus.folder import PreparedFolder, Split
from pgn_fairseq.corpus.indexed import Ids, Texts
from pgn_fairseq.network.loss import shift_right
from pgn_fairseq.text.symbols import EOS
from pgn_fairseq.text.tokenizers import tokenizer_from_settings
from pgn_fairseq.text.vocabulary import Lexicon

logger = logging.getLogger(__name__)


class HeldTexts:
    def __init__(self, texts: Sequence[Sequence[int]]) -> None:
        self._texts = [np.asarray(ids, np.int64) for ids in texts]
        self.sizes = np.array([len(ids) for ids in texts], np.int64)

    def __len__(self) -> int:
        return len(self._texts)

    def __getitem__(self, index: int) -> Ids:
        return self._texts[index]


class _RenumberedTexts:
    def __init__(self, texts: Texts, new_ids: Ids) -> None:
        self._texts, self._new_ids, self.sizes = texts, new_ids, texts.sizes

    def __len__(self) -> int:
        return len(self._texts)

    def __getitem__(self, index: int) -> Ids:
        return self._new_ids[self._texts[index]]


def read_split(folder: PreparedFolder, name: str, lexicon: Lexicon, tokenizer: dict[str, Any]) -> Split:
    """A split in the model's word ids. Text that another tokenizer has cut is joined and cut again."""
    source, target = folder.split(name)
    if folder.tokenizer_settings == tokenizer:
        new_ids = np.array(lexicon.ids(folder.words))

        def convert(texts: Texts) -> Texts:
            return _RenumberedTexts(texts, new_ids)
    else:
        logger.info("%s was prepared with another tokenizer; reading %s with the model's", folder.path, name)
        theirs, ours = tokenizer_from_settings(folder.tokenizer_settings), tokenizer_from_settings(tokenizer)

        def convert(texts: Texts) -> Texts:
            joined = (
                theirs.decode(folder.words[i] for i in texts[n][:-1].tolist()) for n in range(len(texts))
            )
            return HeldTexts([[*lexicon.ids(ours.encode(text)), EOS] for text in joined])

    return Split(convert(source), None if target is None else convert(target))


class PairDataset(FairseqDataset):
    def __init__(
        self, split: Split, members: Ids, source_cut: int = 0, target_cut: int = 0, seed: int | None = None
    ) -> None:
        """Only `members` are batched. A cut of 0 is none. `seed` shuffles texts of equal length."""
        self._split, self._members, self._seed = split, members, seed
        self._source_sizes = (
            np.minimum(split.source.sizes, source_cut + 1) if source_cut else split.source.sizes
        )
        self._target_cut = target_cut
        self.sizes = self._source_sizes
        if split.target is not None:
            self.sizes = np.maximum(
                self.sizes, np.minimum(split.target.sizes, target_cut or split.target.sizes)
            )

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, index: int) -> dict[str, Any]:
        source = np.append(self._split.source[index][: self._source_sizes[index] - 1], EOS)
        target = None if self._split.target is None else self._split.target[index]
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
        net_input = {"src_tokens": padded(sample["source"] for sample in samples), "src_lengths": lengths}
        target, count = None, int(lengths.sum())
        if self._split.target is not None:
            target = padded(sample["target"] for sample in samples)
            count = sum(len(sample["target"]) for sample in samples)
            net_input["prev_output_tokens"] = shift_right(target)
        ids = torch.tensor([sample["id"] for sample in samples])
        return {
            "id": ids,
            "nsentences": len(samples),
            "ntokens": count,
            "net_input": net_input,
            "target": target,
        }

    def num_tokens(self, index: int) -> int:
        return int(self.sizes[index])

    size = num_tokens

    def ordered_indices(self) -> Ids:
        """fairseq seeds this by the epoch at which a run starts, which would make a resumed run differ."""
        members = (
            self._members
            if self._seed is None
            else np.random.default_rng(self._seed).permutation(self._members)
        )
        return members[np.argsort(self._source_sizes[members], kind="stable")]

    def filter_indices_by_size(self, indices: Ids, max_sizes: Any) -> tuple[Ids, list[int]]:
        """fairseq would silently drop a training pair that is longer than --max-tokens."""
        return indices, []

    def batch_by_size(
        self,
        indices: Ids,
        max_tokens: int | None = None,
        max_sentences: int | None = None,
        required_batch_size_multiple: int = 1,
    ) -> list[list[int]]:
        """fairseq-fixed's own drops the last batch, unless its size is a multiple of 8."""
        return list(batches(indices.tolist(), self.sizes.tolist(), max_sentences, max_tokens))
