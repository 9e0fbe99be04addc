"""Changes to the training pairs that teach the model more than the pairs alone would.

Training calls `Augmentation` at three points: once, to add pairs; whenever it reads a pair, to swap parts
of it; and at each update, to hide words of a batch.
"""

import logging

import numpy as np

from pgn_fairseq.data.augmentation.literal_pairs import MOST_LITERAL_PAIRS, literal_pairs
from pgn_fairseq.data.augmentation.swaps import ValueSwaps, WordSwaps, swapped
from pgn_fairseq.data.corpus import Split, with_pairs
from pgn_fairseq.data.corpus.files import Ids
from pgn_fairseq.data.corpus.shards import Data
from pgn_fairseq.data.defaults.editing import respellings
from pgn_fairseq.errors import PgnError
from pgn_fairseq.settings.model_spec import ModelSpec
from pgn_fairseq.settings.network import AugmentationConfig
from pgn_fairseq.text.symbols import EOS, SPECIAL_WORDS
from pgn_fairseq.text.tokenizers import tokenizer_from_settings
from pgn_fairseq.text.vocabulary import Lexicon

logger = logging.getLogger(__name__)

# The commonest words come first in the vocabulary. They carry the grammar, and are never unknown in use.
_NEVER_HIDDEN = 0.02


class Augmentation:
    def __init__(self, config: AugmentationConfig, spec: ModelSpec, seed: int) -> None:
        self._config, self._spec, self._seed = config, spec, seed
        self._tokenizer = tokenizer_from_settings(spec.tokenizer)
        self._swaps: ValueSwaps | WordSwaps | None = None
        self._swap_chance = 0.0
        self._never_hidden: list[int] = []

    def find_swaps(self, data: Data, split: str, lexicon: Lexicon) -> None:
        config, writes_json = self._config, self._tokenizer.options.writes_json
        if config.swap_words if writes_json else config.swap_values:
            raise PgnError("--swap-values is for JSON targets, and --swap-words for others. Leave it out.")
        self._swap_chance = config.swap_values if writes_json else config.swap_words
        if not self._swap_chance:
            return
        corpus = data.profile(split, 0, tokenizer=self._spec.tokenizer)
        pairs = [(tuple(lexicon.ids(source)), tuple(lexicon.ids(target))) for source, target in corpus.tokens]
        if writes_json:
            self._swaps = ValueSwaps(pairs, lexicon)
        else:
            respelled = respellings(corpus)
            self._swaps = WordSwaps(respelled, pairs, lexicon)
            # Hiding "u" while asking for "you" would teach the model to guess.
            self._never_hidden = lexicon.ids(corpus.words(list(respelled)))

    def varied(self, source: Ids, target: Ids, example: int, epoch: int) -> tuple[Ids, Ids]:
        """The pair with some parts swapped. The draw depends on neither the batch nor the process."""
        if not self._swaps:
            return source, target
        pair = tuple(source[:-1].tolist()), tuple(target[:-1].tolist())
        rng = np.random.default_rng([self._seed, epoch, example, 2])
        new_source, new_target = swapped(pair, self._swaps.slots(pair, rng), self._swap_chance, rng)
        return np.array([*new_source, EOS]), np.array([*new_target, EOS])

    def with_added_pairs(self, pairs: Split, data: Data, split: str, lexicon: Lexicon) -> Split:
        spec = self._spec
        keeps_literals = (
            spec.traits.keeps_any_literal and spec.search.kinds_to_keep and not spec.network.no_copy
        )
        if not (keeps_literals and spec.layout and self._config.literal_pairs):
            return pairs
        corpus = data.profile(split, 0, tokenizer=spec.tokenizer)
        count = min(round(self._config.literal_pairs * corpus.pairs), MOST_LITERAL_PAIRS)
        kinds = set(spec.search.kinds_to_keep) & set(self._tokenizer.options.literals)
        logger.info("adding %d pairs with made-up literals and names (--literal-pairs)", count)
        made_up = literal_pairs(corpus.texts, kinds, count, self._seed, spec.layout)
        return with_pairs(pairs, made_up, self._tokenizer, lexicon)

    def hidden_words(
        self,
        source_word_ids: np.ndarray,  # (B, S)
        example_ids: list[int],
        update: int,
    ) -> np.ndarray | None:  # (B, S)
        """Pick known words to pose as unknown ones, so that the model learns to copy.

        The draw depends on neither the batch nor the process.
        """
        if self._spec.network.no_copy or not self._config.word_hiding:
            return None
        hidden = np.zeros(source_word_ids.shape, bool)
        first_hidable = len(SPECIAL_WORDS) + int(_NEVER_HIDDEN * len(self._spec.vocabulary))
        for row, (example, words) in enumerate(zip(example_ids, source_word_ids, strict=True)):
            real = words >= first_hidable
            types, occurrences = np.unique(words[real], return_inverse=True)
            draws = np.random.default_rng([self._seed, update, example]).random(len(types))
            hidden[row, real] = draws[occurrences] < self._config.word_hiding
        return hidden & ~np.isin(source_word_ids, self._never_hidden)
