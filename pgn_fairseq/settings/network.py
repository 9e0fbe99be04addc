"""The settings of the network and of augmentation. fairseq makes a flag of each."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

from pgn_fairseq.settings.flags import Inherited, check_ranges, setting

_training_flag = partial(setting, commands=("train",), inherited=Inherited.IF_GIVEN)


@dataclass
class NetworkConfig:
    embed_dim: int = setting(128, "width of the word vectors", 1, 8193)
    hidden_dim: int = setting(128, "encoder width per direction; the decoder's is double", 1, 8193)
    attention_dim: int = setting(64, "width inside the attention; 0 takes the decoder's", 0, 8193)
    layers: int = setting(1, "GRU layers in the encoder and in the decoder", 1, 65)
    untied_output_dim: int = setting(
        0,
        "give the output its own table of this width; 0 shares the word vectors",
        0,
        8193,
        excludes=("share_decoder_input_output_embed",),
    )
    dropout: float = setting(0.2, "dropout on word vectors and states", 0, 1)
    no_copy: bool = setting(
        False, "generate from the vocabulary only", excludes=("word_hiding", "copy_bias", "literal_pairs")
    )
    no_coverage: bool = setting(
        False,
        "no coverage in the attention, and no coverage loss",
        excludes=("coverage_weight", "coverage_start_update"),
    )
    no_selective_read: bool = setting(
        False, "do not tell the decoder where in the source the previous word stands"
    )
    no_word_memory: bool = setting(False, "do not tell the attention which words have been written")
    no_cursor: bool = setting(
        False, "do not tell the decoder how far it has come in the source (default: only exact jobs are told)"
    )
    no_case_copy: bool = setting(False, 'take "Contract" and "contract" for unrelated words')
    no_literal_kinds: bool = setting(
        False, "do not tell the encoder whether a token is a date, a URL and so on"
    )
    pretrained_encoder: str = setting(
        "", "feed the GRU with the states of this Hugging Face encoder: its name or folder"
    )
    encoder_layers: int = setting(
        0, "keep only this many of the pretrained encoder's first layers; 0 keeps all", 0
    )
    finetune_encoder: bool = setting(False, "train the pretrained encoder too, all but its word vectors")


@dataclass
class AugmentationConfig:
    word_hiding: float = _training_flag(
        0.0, "share of a source's words that pose as unknown in training (default: from the data)", 0, 1
    )
    swap_values: float = _training_flag(
        0.0, "chance that a copied JSON value is swapped for another of its key (default: 0.5)", 0, 1.001
    )
    swap_words: float = _training_flag(
        0.0,
        "chance that a word is swapped for one that the targets respell (default: from the data)",
        0,
        1.001,
    )
    literal_pairs: float = _training_flag(
        0.15, "in translation, add this share of pairs with made-up literals and names put into both sides", 0
    )


def network_config(values: Mapping[str, Any]) -> NetworkConfig:
    """Pick the network's settings out of a model's, and check them."""
    config = NetworkConfig(**{declared.name: values[declared.name] for declared in fields(NetworkConfig)})
    check_ranges(config)
    return config


# The names under which fairseq knows the parts of this plugin.
ARCHITECTURE, PAPER_ARCHITECTURE = "pgn_gru", "pgn_gru_paper"
TASK, CRITERION = "pgn_seq2seq", "pgn_loss"
ADAM, ADAGRAD = "pgn_adam", "pgn_adagrad"
