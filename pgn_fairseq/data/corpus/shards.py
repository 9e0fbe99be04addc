"""fairseq's DATA argument: one or more prepared folders, in which a split may have numbered shards."""

import itertools
import logging
import os
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pgn_fairseq.data.corpus import HeldTexts, JoinedTexts, Split, cut_sources, full_pairs
from pgn_fairseq.data.corpus.files import Ids, Texts
from pgn_fairseq.data.corpus.folder import PreparedFolder, count_pairs
from pgn_fairseq.data.defaults.profile import CorpusProfile
from pgn_fairseq.data.defaults.tokens import choose_vocabulary
from pgn_fairseq.errors import PgnError
from pgn_fairseq.text.symbols import EOS, SPECIAL_WORDS
from pgn_fairseq.text.tokenizers import tokenizer_from_settings
from pgn_fairseq.text.vocabulary import Lexicon

logger = logging.getLogger(__name__)


class Shard(NamedTuple):
    folder: PreparedFolder
    split: str


class Data:
    def __init__(
        self,
        path: str,
        source_lang: str | None,
        target_lang: str | None,
        trained_direction: tuple[str | None, str | None] = (None, None),
    ) -> None:
        self.path = path
        first, *others = [path] if Path(path).is_dir() else path.split(os.pathsep)
        self.first = PreparedFolder(first, source_lang, target_lang, trained_direction)
        self.languages = self.first.source_lang, self.first.target_lang
        self.tokenizer_settings = self.first.tokenizer_settings
        self._folders = [self.first, *(PreparedFolder(other, *self.languages) for other in others)]
        for folder in self._folders:
            if folder.tokenizer_settings != self.tokenizer_settings:
                raise PgnError(
                    f"{first} and {folder.path} were prepared with different tokenizers. "
                    "Give `pgn prepare` the files of both at once."
                )
        self._profiles: dict[tuple[str, int, str, bool], CorpusProfile] = {}

    def parts(self, split: str, shards: bool = True, every_folder: bool = True) -> list[Shard]:
        """A split's shards: `train1` follows `train`, as in fairseq. Only training reads every folder."""
        parts = []
        folders = self._folders if every_folder else [self.first]
        for folder in folders:
            parts.append(Shard(folder, split))
            if shards:
                numbered = (f"{split}{n}" for n in itertools.count(1))
                parts += [Shard(folder, name) for name in itertools.takewhile(folder.has_split, numbered)]
        return parts

    def read(self, parts: list[Shard], lexicon: Lexicon, tokenizer: dict[str, Any]) -> Split:
        """The pairs in the ids of `lexicon`. Text that another tokenizer has cut is joined and cut again."""
        new_ids = {folder: np.array(lexicon.ids(folder.words)) for folder in dict(parts)}
        splits = [(folder.split(name), new_ids[folder]) for folder, name in parts]
        source: Texts = JoinedTexts([(split.source, ids) for split, ids in splits])
        targets = [(split.target, ids) for split, ids in splits if split.target is not None]
        if 0 < len(targets) < len(splits):
            raise PgnError(f'a shard of "{parts[0].split}" in {self.path} has no targets. Prepare it again.')
        target = JoinedTexts(targets) if targets else None
        if tokenizer == self.tokenizer_settings:
            return Split(source, target)

        logger.info("%s was prepared with another tokenizer; reading it with the model's", self.path)
        data_tokenizer = tokenizer_from_settings(self.tokenizer_settings)
        model_tokenizer = tokenizer_from_settings(tokenizer)

        def retokenized(texts: Texts, encode: Callable[[str], list[str]]) -> Texts:
            joined = (data_tokenizer.decode(lexicon.words(texts[n][:-1].tolist())) for n in range(len(texts)))
            return HeldTexts([[*lexicon.ids(encode(text)), EOS] for text in joined])

        return Split(
            retokenized(source, model_tokenizer.encode),
            None if target is None else retokenized(target, model_tokenizer.encode_target),
        )

    def references(self, parts: list[Shard]) -> list[list[str]]:
        return [list(example.references) for folder, name in parts for example in folder.examples(name)]

    def reads_like(self, tokenizer: dict[str, Any]) -> bool:
        """Whether that tokenizer cuts plain words as this data's does, though perhaps not literals."""
        return all(
            tokenizer.get(name) == self.tokenizer_settings.get(name)
            for name in ("name", "lowercase", "model")
        )

    def profile(
        self, split: str, source_cut: int, side: str = "end", tokenizer: dict[str, Any] | None = None
    ) -> CorpusProfile:
        """Statistics of the pairs as a model reads them. `tokenizer` defaults to the folder's."""
        settings = tokenizer or self.tokenizer_settings
        key = split, source_cut, side if source_cut else "", settings == self.tokenizer_settings
        if key not in self._profiles:
            if settings == self.tokenizer_settings:
                pairs, words = self._whole(split)
            else:
                lexicon = Lexicon(SPECIAL_WORDS)
                pairs = self.read(self.parts(split), lexicon, settings)
                words = lexicon.all_words()
            reader = tokenizer_from_settings(settings)
            pairs = cut_sources(pairs, source_cut, side, words, reader)
            self._profiles[key] = CorpusProfile(pairs, full_pairs(pairs, self.path), words, reader)
        return self._profiles[key]

    def vocabulary(
        self, split: str, size: int, min_pairs: int, folds_case: bool, wanted: Collection[str] = ()
    ) -> list[str]:
        tokenizer = tokenizer_from_settings(self.tokenizer_settings)
        return choose_vocabulary(*self._counted(split), tokenizer, folds_case, size, min_pairs, wanted)

    def _counted(self, split: str) -> tuple[list[str], Ids, Ids]:
        """The words, how often each occurs, and in how many pairs."""
        if self.parts(split) == [(self.first, "train")]:  # The folder stores the counts of this split.
            return self.first.words, self.first.counts, self.first.pair_counts()
        pairs, words = self._whole(split)
        counts = np.zeros(len(words), np.int64)
        for texts in pairs:
            assert texts is not None
            for index in range(len(texts)):
                np.add.at(counts, texts[index][:-1], 1)
        return words, counts, count_pairs(pairs, len(words))

    def _whole(self, split: str) -> tuple[Split, list[str]]:
        """All parts of a training split, as ids into the words of all folders."""
        parts = self.parts(split)
        if len(parts) == 1:
            return self.first.split(split), self.first.words
        words = list(
            dict.fromkeys(itertools.chain(SPECIAL_WORDS, *(folder.words for folder in self._folders)))
        )
        return self.read(parts, Lexicon(words), self.tokenizer_settings), words
