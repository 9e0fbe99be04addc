"""Changes to the training pairs that teach the model more than the pairs alone would.

Training calls `Augmentation` at two points: once, to add pairs, and at each update, to change a batch.
"""

import logging

import numpy as np

from pgn_fairseq.data.augmentation.literal_pairs import MOST_LITERAL_PAIRS, literal_pairs
from pgn_fairseq.data.corpus import Split, with_pairs
from pgn_fairseq.data.corpus.shards import Data
from pgn_fairseq.settings.model_spec import ModelSpec
from pgn_fairseq.settings.network import AugmentationConfig
from pgn_fairseq.text.symbols import SPECIAL_WORDS
from pgn_fairseq.text.tokenizers import tokenizer_from_settings
from pgn_fairseq.text.vocabulary import Lexicon

logger = logging.getLogger(__name__)

# The commonest words come first in the vocabulary. They carry the grammar, and are never unknown in use.
_NEVER_HIDDEN = 0.02


class Augmentation:
    def __init__(self, config: AugmentationConfig, spec: ModelSpec, seed: int) -> None:
        self._config, self._spec, self._seed = config, spec, seed
        self._tokenizer = tokenizer_from_settings(spec.tokenizer)

    def with_added_pairs(self, pairs: Split, data: Data, split: str, lexicon: Lexicon) -> Split:
        spec = self._spec
        if spec.network.no_copy or not (
            spec.layout and spec.search.kinds_to_keep and self._config.literal_pairs
        ):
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
        return hidden
