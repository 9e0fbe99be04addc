"""The settings of a run that the user did not give. One rule serves every corpus."""

import math
from argparse import Namespace
from typing import Any

import numpy as np

from pgn_fairseq.data.defaults.editing import MOSTLY_RESPELLED, respelled_share
from pgn_fairseq.data.defaults.profile import CorpusProfile
from pgn_fairseq.decoding.backends import MAX_BATCH_TOKENS
from pgn_fairseq.settings.jobs import JOBS
from pgn_fairseq.settings.network import ADAGRAD, ADAM, ARCHITECTURE, CRITERION, PAPER_ARCHITECTURE
from pgn_fairseq.text.edits import edited_field
from pgn_fairseq.text.tokenizers.characters import CharacterTokenizer

# The components decide which other flags exist, so they are needed before the data is read.
COMPONENTS = {
    ARCHITECTURE: {"criterion": CRITERION, "optimizer": ADAM, "lr_scheduler": "inverse_sqrt"},
    PAPER_ARCHITECTURE: {"criterion": CRITERION, "optimizer": ADAGRAD, "lr_scheduler": "fixed"},
}
_LEARNING_RATES = {ADAM: 0.005, "adam": 0.005, ADAGRAD: 0.15, "adagrad": 0.15}
_LEARNING_RATE_WITH_ENCODER = 0.003
_PAPER_DEFAULTS = {
    "vocab_size": 50_000, "min_pairs": 1, "truncate_source_at": 400, "truncate_target_at": 100,
    "batch_size": 16, "clip_norm": 2.0, "coverage_weight": 1.0, "label_smoothing": 0.0, "word_hiding": 0.0,
}  # fmt: skip
_PAPER_EPOCHS_BEFORE_COVERAGE = 12.8
_TARGET_TOKENS_PER_BATCH = 700
_LEAST_FINETUNING_BATCH = 16  # Each update goes over all the encoder's weights, however small its batch.
_CHARACTER_HIDING = 0.03  # New characters are rare, and it is the known ones that decide a word's form.
_VALUE_SWAPS, _MOST_WORD_SWAPS = 0.5, 0.4
_UPDATES_BETWEEN_SAVES = 2000
_PATIENCE = 3
_MOST_PATIENCE = 30
_UPDATES_OF_PATIENCE = 300
# Exact match goes on rising, slowly and in jumps, long after the loss has stopped falling.
_EXACT_UPDATES_OF_PATIENCE = 1500
_MOST_EXACT_PATIENCE = 8  # On few validation texts, a longer wait would only find a luckier peak.


def source_cut(given: dict[str, Any], args: Namespace) -> int:
    """The length at which sources are cut. The other defaults depend on it, so it is settled first."""
    default = _PAPER_DEFAULTS["truncate_source_at"] if args.arch == PAPER_ARCHITECTURE else 0
    return given.get("truncate_source_at", default)


def training_defaults(given: dict[str, Any], args: Namespace, corpus: CorpusProfile) -> dict[str, Any]:
    """`given` holds the explicit and the inherited flags. No schedule depends on where the run is to stop."""
    is_paper = args.arch == PAPER_ARCHITECTURE
    defaults: dict[str, Any] = dict(_PAPER_DEFAULTS) if is_paper else _small_model_defaults(corpus)
    if args.optimizer in _LEARNING_RATES:
        defaults["lr"] = [_LEARNING_RATES[args.optimizer]]
    if given.get("pretrained_encoder"):
        defaults["keep_last_epochs"] = 2  # Each checkpoint holds the encoder.
        if args.optimizer in (ADAM, "adam"):
            defaults["lr"] = [_LEARNING_RATE_WITH_ENCODER]
    if given.get("finetune_encoder"):
        defaults["batch_size"] = max(defaults["batch_size"], _LEAST_FINETUNING_BATCH)
    if not is_paper and JOBS[args.job].has_wide_attention:
        defaults["attention_dim"] = 0
    if not is_paper and not given.get("no_copy"):
        if corpus.tokenizer.options.writes_json:
            defaults["swap_values"] = _VALUE_SWAPS
        elif share := respelled_share(corpus):
            defaults["swap_words"] = round(float(np.clip(share, 0.01, _MOST_WORD_SWAPS)), 2)
            if share > MOSTLY_RESPELLED:
                # The attention must stay on a word while several replace it, which a coverage loss punishes.
                defaults["coverage_weight"] = 0.0
    if not JOBS[args.job].has_cursor and edited_field(corpus.texts) is None:
        defaults["no_cursor"] = True
    if given.get("no_copy"):
        defaults["word_hiding"] = 0.0

    # The processes share the batch, so that an epoch has as many updates on eight as on one.
    defaults["batch_size"] = batch_share(defaults["batch_size"], args.distributed_world_size)
    pairs_per_batch = given.get("batch_size", defaults["batch_size"])
    if "max_tokens" not in given:
        defaults["max_tokens"] = MAX_BATCH_TOKENS
    elif "batch_size" not in given:
        defaults["batch_size"] = None
        longer = np.maximum(corpus.source_lengths, corpus.target_lengths)
        pairs_per_batch = max(given["max_tokens"] / (longer.mean() + 1), 1)
    epoch = math.ceil(corpus.pairs / (pairs_per_batch * args.update_freq[0] * args.distributed_world_size))

    defaults["coverage_start_update"] = round(epoch * _PAPER_EPOCHS_BEFORE_COVERAGE) if is_paper else epoch
    if args.lr_scheduler == "inverse_sqrt":
        defaults["warmup_updates"] = int(np.clip(epoch // 2, 200, 1000))
    if epoch > 2 * _UPDATES_BETWEEN_SAVES:
        defaults |= {"save_interval_updates": _UPDATES_BETWEEN_SAVES, "keep_interval_updates": 1}
    if not given.keys() & {"max_epoch", "max_update"}:
        defaults["patience"] = _patience(args, epoch, bool(given.get("finetune_encoder")))
    return defaults


def batch_share(pairs_in_all: int, processes: int) -> int:
    """Each process's share of a batch, which is what fairseq's --batch-size means."""
    return max(round(pairs_in_all / processes), 1)


def _patience(args: Namespace, updates_per_epoch: int, finetunes: bool = False) -> int:
    """Short epochs get more patience: a score of few texts jumps, so one lucky peak could end the run."""
    if not args.maximize_best_checkpoint_metric:
        return _PATIENCE
    patience = math.ceil(_UPDATES_OF_PATIENCE / updates_per_epoch)
    if args.best_checkpoint_metric == "exact":
        updates = _EXACT_UPDATES_OF_PATIENCE / (2 if finetunes else 1)  # A trained encoder gets there sooner.
        longer = math.ceil(updates / updates_per_epoch)
        patience = max(patience, min(longer, _MOST_EXACT_PATIENCE))
    return int(np.clip(patience, _PATIENCE, _MOST_PATIENCE))


def _small_model_defaults(corpus: CorpusProfile) -> dict[str, Any]:
    # A small corpus gets small batches, or an epoch would be too few updates to learn from.
    batch_size = min(_TARGET_TOKENS_PER_BATCH / (corpus.target_lengths.mean() + 1), corpus.pairs / 100)
    # Where little is copied, as in translation, hiding only takes away words to learn from.
    word_hiding = round(float(np.clip(0.45 * corpus.copied_share, 0.05, 0.3)), 2)
    if corpus.tokenizer.name == CharacterTokenizer.name:
        word_hiding = _CHARACTER_HIDING
    return {
        "batch_size": int(np.clip(round(batch_size), 8, 128)),
        "vocab_size": int(np.clip(corpus.pairs // 2, 10_000, 50_000)),
        "word_hiding": word_hiding,
        "clip_norm": 1.0,
    }


def metric_defaults(given: dict[str, Any], args: Namespace) -> dict[str, Any]:
    """A logged score (exact match, ROUGE or BLEU) picks the best checkpoint, and is maximized."""
    metric = args.best_checkpoint_metric
    logged = [name for name in ("exact", "rouge", "bleu") if getattr(args, f"eval_{name}")]
    if "best_checkpoint_metric" not in given and logged:
        metric = logged[0]
    return {
        "best_checkpoint_metric": metric,
        "maximize_best_checkpoint_metric": metric.startswith(("rouge", "bleu", "exact")),
    }
