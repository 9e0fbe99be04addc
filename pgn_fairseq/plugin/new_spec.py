"""What a training run's model is, besides its weights: from its data, its flags and its checkpoint."""

import logging
from dataclasses import replace

from omegaconf import DictConfig

from pgn_fairseq.plugin.data import Data
from pgn_fairseq.plugin.search_flags import own_settings
from pgn_fairseq.spec import search_defaults
from pgn_fairseq.spec.evidence import Evidence, spellings
from pgn_fairseq.spec.model import ModelSpec
from pgn_fairseq.spec.network import NetworkConfig

logger = logging.getLogger(__name__)


def new_spec(
    cfg: DictConfig,
    network: NetworkConfig,
    is_paper: bool,
    data: Data,
    base: ModelSpec | None,  # Of the checkpoint that is fine-tuned.
    resumed: ModelSpec | None,
) -> ModelSpec:
    folds_case, tokenizer = not network.no_case_copy, data.tokenizer_settings
    words = data.vocabulary(cfg.train_subset, cfg.vocab_size, cfg.min_pairs, folds_case)
    if base:
        # Another tokenizer's words mean nothing to the base model's.
        words = list(dict.fromkeys(base.vocabulary + (words if base.tokenizer == tokenizer else [])))
        tokenizer = base.tokenizer
    if resumed:  # It keeps its own defaults. Loading it checks that the words are the same.
        spec = replace(resumed, network=network, vocabulary=words, tokenizer=tokenizer, confidence=None)
    else:
        corpus = data.profile(cfg.train_subset, cfg.truncate_source_at or 0, tokenizer)
        evidence, known = Evidence(corpus.texts), frozenset(words)
        lists = evidence.word_lists(spellings(data.first.words, data.first.counts.tolist(), known))
        if base and base.words:  # The base model can still write the names that it learnt.
            names, forms = {*base.words.names, *lists.names}, [*base.words.spellings, *lists.spellings]
            lists = replace(lists, names=sorted(names), spellings=forms)
        search = (
            search_defaults.paper_search(corpus)
            if is_paper
            else search_defaults.fitted_search(corpus, evidence, logger.info)
        )
        spec = ModelSpec(
            network, words, tokenizer, search, lists, search_defaults.familiar(corpus, known, folds_case)
        )
    spec = replace(spec, search=spec.search.overridden(**own_settings(cfg)))
    logger.info("vocabulary: %d words; decoding defaults: %s", len(words), spec.search.as_flags())
    return spec
