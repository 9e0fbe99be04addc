"""The flags of the task, the model and the criterion, each declared once, and the rules for fairseq's own.

`refusals.py` checks the ranges, and `inherited.py` applies the inheritance. A default declared here is
only the last resort: `resolving.py` replaces it wherever `defaults/training.py` has a rule for the flag.

fairseq rejects string annotations and `X | None` here. It also turns a switch that defaults to true into a
flag that does the opposite of its name.
"""

# ruff: noqa: UP045, RUF009

import argparse
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Optional

from fairseq.dataclass import ChoiceEnum, FairseqDataclass
from omegaconf import II, DictConfig

from pgn_fairseq.plugin import dictionary
from pgn_fairseq.settings.flags import Inherited, Rules, rules_of, setting
from pgn_fairseq.settings.jobs import JOBS
from pgn_fairseq.settings.network import AugmentationConfig, NetworkConfig
from pgn_fairseq.settings.search import SEARCH_FLAGS
from pgn_fairseq.text.symbols import SPECIAL_WORDS

Precision: Any = ChoiceEnum(["fp32", "bf16"])

_NEVER, _IF_GIVEN, _ALWAYS = Inherited.NEVER, Inherited.IF_GIVEN, Inherited.ALWAYS
_train_flag = partial(setting, commands=("train",))  # Any other command refuses such a flag.
_eval_switch = partial(setting, commands=("train", "validate"))
_eval_option = partial(setting, needs_eval=True)  # Such a flag is refused without an --eval switch.


def _search_flag(name: str) -> Any:
    """A search setting for which fairseq has no flag. Training stores it as the checkpoint's default."""
    declared = SEARCH_FLAGS[name].metadata
    return field(default=None, metadata={**declared, "rules": replace(declared["rules"], inherited=_ALWAYS)})


@dataclass
class ModelConfig(NetworkConfig, FairseqDataclass):
    no_weight_average: bool = setting(
        False, "validate and decode with the last weights, not their running average"
    )


@dataclass
class PaperModelConfig(ModelConfig):
    embed_dim: int = 128
    hidden_dim: int = 256
    attention_dim: int = 0
    layers: int = 1
    untied_output_dim: int = 256
    dropout: float = 0.0
    no_selective_read: bool = True
    no_word_memory: bool = True
    no_cursor: bool = True
    no_case_copy: bool = True
    no_literal_kinds: bool = True
    no_weight_average: bool = True


@dataclass
class CriterionConfig(FairseqDataclass):
    coverage_weight: float = setting(0.2, "weight of the coverage loss", 0, inherited=_ALWAYS)
    coverage_start_update: int = setting(
        0, "updates before the coverage loss starts (default: from the data)", 0
    )
    label_smoothing: float = setting(
        0.1, "share of the target that goes to generating any word", 0, 1, inherited=_ALWAYS
    )


@dataclass
class TaskConfig(AugmentationConfig, FairseqDataclass):
    data: Optional[str] = setting(
        None, "a folder from `pgn prepare` or fairseq-preprocess, or several: A:B", inherited=_NEVER
    )
    source_lang: Optional[str] = setting(
        None, "for a folder with several language pairs", alias="-s", inherited=_NEVER
    )
    target_lang: Optional[str] = setting(
        None, "for a folder with several language pairs", alias="-t", inherited=_NEVER
    )
    precision: Precision = setting("fp32", "of the large matrix products on a CPU")

    job: Optional[str] = _train_flag(
        None, "summary, translation or exact (default: from the data)", choices=tuple(JOBS)
    )
    vocab_size: int = _train_flag(
        50_000,
        "most words in the vocabulary (default: from the data)",
        len(SPECIAL_WORDS) + 1,
        inherited=_IF_GIVEN,
    )
    min_pairs: int = _train_flag(
        2, "a word enters the vocabulary only if this many training pairs hold it", 0, inherited=_IF_GIVEN
    )
    truncate_target_at: int = _train_flag(
        0, "train on only this many target tokens; 0 takes all", 0, inherited=_ALWAYS
    )
    word_vectors: Optional[str] = _train_flag(
        None,
        "start from a GloVe or fastText text file, or a Hugging Face encoder's name or folder",
        inherited=_NEVER,
    )

    eval_rouge: bool = _eval_switch(
        False, "decode the validation set, and choose the best checkpoint by ROUGE"
    )
    eval_bleu: bool = _eval_switch(False, "decode the validation set, and choose the best checkpoint by BLEU")
    eval_exact: bool = _eval_switch(
        False, "decode the validation set, and choose the best checkpoint by exact match"
    )
    # These are named as in fairseq's translation task. Here they serve ROUGE and exact match too.
    eval_bleu_args: str = _eval_option("{}", 'search settings for validation as JSON, such as {"beam": 4}')
    eval_bleu_detok: str = _eval_option(
        "space", "undo this tokenizer of fairseq before scoring, such as moses"
    )
    eval_bleu_detok_args: str = _eval_option("{}", "that tokenizer's settings as JSON")
    eval_bleu_remove_bpe: Optional[str] = _eval_option(
        None,
        "join pieces before scoring (default: as the vocabulary marks them)",
        bare_value="@@ ",
        choices=dictionary.SCHEMES,
    )
    eval_bleu_print_samples: bool = _eval_option(False, "log a sample of every validation batch")
    eval_tokenized_bleu: bool = _eval_option(False, "split at spaces only for BLEU")

    truncate_source_at: Optional[int] = _search_flag("truncate_source_at")
    truncate_side: Optional[str] = _search_flag("truncate_side")
    length_penalty: Optional[str] = _search_flag("length_penalty")
    end_margin: Optional[float] = _search_flag("end_margin")
    coverage_penalty: Optional[float] = _search_flag("coverage_penalty")
    copy_bias: Optional[float] = _search_flag("copy_bias")
    from_source: Optional[str] = _search_flag("from_source")
    shortlist: Optional[int] = _search_flag("shortlist")
    keep: Optional[str] = _search_flag("keep")

    # These two are not for users. A later run inherits some flags only if they are among `given_flags`.
    given_flags: Optional[str] = setting(None, argparse.SUPPRESS, inherited=_NEVER)
    resolved: Optional[str] = setting(None, argparse.SUPPRESS, inherited=_NEVER)  # See resolving.py.

    # The task sees no other section of fairseq's configuration, so it gets copies of these.
    save_dir: str = II("checkpoint.save_dir")
    seed: int = II("common.seed")
    train_subset: str = II("dataset.train_subset")
    combine_valid_subsets: Optional[bool] = II("dataset.combine_valid_subsets")
    post_process: Optional[str] = II("common_eval.post_process")
    num_shards: int = II("dataset.num_shards")
    shard_id: int = II("dataset.shard_id")
    finetune_from_model: Optional[str] = II("checkpoint.finetune_from_model")


def search_flags_of_task(task: DictConfig) -> dict[str, Any]:
    """The search settings that the task declares because fairseq lacks them. An unset one is None."""
    return {name: task[name] for name in rules_of(TaskConfig) if name in SEARCH_FLAGS}


# The flags that fairseq and the optimizers declare. Any that is not listed has the default `Rules()`.
_FAIRSEQ_RULES = {
    "lr": Rules(0, inherited=_IF_GIVEN),
    "encoder_lr": Rules(0),
    "clip_norm": Rules(0, inherited=_IF_GIVEN),
    "update_freq": Rules(inherited=_IF_GIVEN),
    "batch_size": Rules(1, inherited=_IF_GIVEN),
    "max_tokens": Rules(1, inherited=_IF_GIVEN),
    "seed": Rules(0, inherited=_IF_GIVEN),
    "max_epoch": Rules(0),
    "max_update": Rules(0),
    "weight_decay": Rules(0),
    "initial_accumulator": Rules(0),
    "num_shards": Rules(1),
    "shard_id": Rules(commands=("generate",)),
    "post_process": Rules(choices=dictionary.SCHEMES),
    "finetune_from_model": Rules(inherited=_NEVER, excludes=("word_vectors",)),
    "disable_validation": Rules(excludes=("eval_rouge", "eval_bleu", "eval_exact")),
    "prefix_size": Rules(0, commands=("generate",), excludes=("prefix",)),
    "score_reference": Rules(
        commands=("generate",),
        excludes=("sampling", "diverse_beam_groups", "diversity_rate", "prefix_size", "prefix", "ban"),
    ),
    "constraints": Rules(refusal="it would turn an unknown word into <unk> and force that"),
    "replace_unk": Rules(refusal="unknown words are copied, so there is no <unk> to replace"),
    "lm_path": Rules(refusal="a language model does not know each example's own words"),
    "match_source_len": Rules(refusal="set the length with --min-len, --max-len-a and --max-len-b"),
    "print_step": Rules(refusal="it is for iterative decoders"),
    "retain_iter_history": Rules(refusal="it is for iterative decoders"),
    "retain_dropout": Rules(refusal="use --sampling for varied output"),
    "no_early_stop": Rules(refusal="fairseq no longer implements it"),
    "sentence_avg": Rules(refusal="the loss is always a mean over tokens"),
    "bf16": Rules(
        refusal="fairseq takes it to mean a TPU; use --precision bf16 on a CPU, and --amp on a GPU"
    ),
    "memory_efficient_fp16": Rules(refusal="the optimizers need fp32 weights; use --amp on a GPU"),
    "memory_efficient_bf16": Rules(
        refusal="it is for a TPU; use --precision bf16 on a CPU, and --amp on a GPU"
    ),
    "tpu": Rules(refusal="the model runs on CPUs and GPUs"),
    "amp_scale_window": Rules(refusal="fairseq does not pass it on"),
    "write_checkpoints_asynchronously": Rules(refusal="a checkpoint could then be left half written"),
}
_NEVER_INHERITED = (
    "user_dir", "cpu", "profile", "save_dir", "no_save", "restore_file", "continue_once", "checkpoint_suffix",
    "reset_dataloader", "reset_lr_scheduler", "reset_meters", "reset_optimizer", "optimizer_overrides",
    "load_checkpoint_on_all_dp_ranks", "suppress_crashes", "quantization_config_path", "ema_seed_model",
    "use_plasma_view", "plasma_path",
)  # fmt: skip
_PLACES_TO_WRITE = (
    "log_file", "tensorboard_logdir", "wandb_project", "aim_repo", "aim_run_hash", "azureml_logging",
)  # fmt: skip

RULES: dict[str, Rules] = {
    **_FAIRSEQ_RULES,
    **dict.fromkeys(_NEVER_INHERITED, Rules(inherited=_NEVER)),
    **dict.fromkeys(_PLACES_TO_WRITE, Rules(inherited=Inherited.IN_SAVE_DIR)),
    **{name: replace(rules, inherited=_ALWAYS) for name, rules in rules_of(ModelConfig).items()},
    **rules_of(CriterionConfig),
    **rules_of(TaskConfig),
}
