"""Building a training run's `ModelSpec` from its data, its flags and the checkpoint that it starts from."""

import logging
from collections.abc import Callable
from dataclasses import replace

from omegaconf import DictConfig

from pgn_fairseq.data.corpus.shards import Data
from pgn_fairseq.data.defaults.editing import kept_words, respellings
from pgn_fairseq.data.defaults.profile import CorpusProfile, closed_brackets, training_statistics
from pgn_fairseq.data.defaults.search_rules import (
    fitted_search,
    paper_search,
    truncate_side,
    word_lists,
    writable,
)
from pgn_fairseq.data.defaults.spelling_style import spelling_style
from pgn_fairseq.data.defaults.translator_layout import derive_layout
from pgn_fairseq.plugin.flags import search_flags_of_task
from pgn_fairseq.settings.jobs import JOBS
from pgn_fairseq.settings.model_spec import ModelSpec
from pgn_fairseq.settings.network import NetworkConfig
from pgn_fairseq.settings.search import SearchSettings

logger = logging.getLogger(__name__)


def new_spec(
    cfg: DictConfig,
    network: NetworkConfig,
    is_paper: bool,
    data: Data,
    base: ModelSpec | None,  # The spec of the checkpoint that is fine-tuned.
    resumed: ModelSpec | None,
) -> ModelSpec:
    tokenizer = data.tokenizer_settings
    respelled = respellings(data.profile(cfg.train_subset, 0)) if cfg.swap_words else {}
    wanted = set(respelled).union(*respelled.values())
    words = data.vocabulary(cfg.train_subset, cfg.vocab_size, cfg.min_pairs, not network.no_case_copy, wanted)
    if base:
        # The data's words are of no use if the base model's tokenizer would cut the text differently.
        new_words = words if data.reads_like(base.tokenizer) else []
        words = list(dict.fromkeys(base.vocabulary + new_words))
        tokenizer = base.tokenizer
    if resumed:  # A resumed run keeps what was derived. `patches/checkpoints.py` checks that its words match.
        spec = replace(resumed, network=network, vocabulary=words, tokenizer=tokenizer, confidence=None)
    else:

        def profile(cut: int, side: str) -> CorpusProfile:
            return data.profile(cfg.train_subset, cut, side, tokenizer)

        spec = derived_spec(ModelSpec(network, words, tokenizer, SearchSettings()), cfg, is_paper, profile)
        if base and base.words and spec.words:  # The base model can still write the names that it learnt.
            names = sorted({*base.words.names, *spec.words.names})
            spellings = [*base.spelling.spellings, *spec.spelling.spellings]
            spec = replace(
                spec,
                words=replace(spec.words, names=names),
                spelling=replace(spec.spelling, spellings=spellings),
            )
    spec = replace(spec, search=spec.search.overridden(**search_flags_of_task(cfg)))
    logger.info("vocabulary: %d words; decoding defaults: %s", len(words), spec.search.as_flags())
    return spec


def derived_spec(
    spec: ModelSpec, cfg: DictConfig, is_paper: bool, profile: Callable[[int, str], CorpusProfile]
) -> ModelSpec:
    """Fill in what `defaults/` derives from the pairs, as the model reads them after any truncation."""
    job = JOBS[cfg.job]
    kept = None if is_paper else kept_words(profile(0, "end"))
    # Of several fields, one may be the context of the whole text, so only a plain text is corrected in parts.
    is_corrector = (
        bool(kept) and not spec.tokenizer.get("writes_json") and not spec.tokenizer.get("source_fields")
    )
    reads_in_parts = (job.reads_in_parts or is_corrector) and not is_paper
    side = cfg.truncate_side or ("end" if is_paper or reads_in_parts else truncate_side(profile(0, "end")))
    corpus = profile(cfg.truncate_source_at or 0, side)

    vocabulary = spec.build_vocabulary()
    lists = word_lists(corpus.wording)
    layout = derive_layout(corpus.texts) if reads_in_parts else None
    if is_paper:
        search = paper_search(corpus, job)
    else:
        search = fitted_search(corpus, job, lists, layout, kept is not None, logger.info)
    return replace(
        spec,
        job=cfg.job,
        search=replace(search, truncate_side=side),
        words=writable(lists, corpus, vocabulary),
        statistics=training_statistics(corpus, vocabulary, layout),
        spelling=spelling_style(corpus.tokens, vocabulary, job),
        layout=layout,
        kept=kept,
        brackets=[] if is_paper else closed_brackets(corpus),
    )
