"""The settings that decide the network's shape. fairseq makes a flag of each."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from pgn_fairseq.spec.bounds import require


@dataclass
class NetworkConfig:
    embed_dim: int = field(default=128, metadata={"help": "width of the word vectors"})
    hidden_dim: int = field(
        default=128, metadata={"help": "encoder width per direction; the decoder's is double"}
    )
    layers: int = field(default=1, metadata={"help": "GRU layers in the encoder and in the decoder"})
    untied_output_dim: int = field(
        default=0, metadata={"help": "give the output its own table of this width; 0 shares the word vectors"}
    )
    dropout: float = field(default=0.2, metadata={"help": "dropout on word vectors and states"})
    no_copy: bool = field(default=False, metadata={"help": "generate from the vocabulary only"})
    no_coverage: bool = field(
        default=False, metadata={"help": "no coverage in the attention, and no coverage loss"}
    )
    no_selective_read: bool = field(
        default=False,
        metadata={"help": "do not tell the decoder where in the source the previous word stands"},
    )


def network_config(values: Mapping[str, Any]) -> NetworkConfig:
    """Pick the network's settings out of a model's, and check them."""
    config = NetworkConfig(**{setting.name: values[setting.name] for setting in fields(NetworkConfig)})
    require("embed_dim", config.embed_dim, 1, 8193)
    require("hidden_dim", config.hidden_dim, 1, 8193)
    require("untied_output_dim", config.untied_output_dim, 0, 8193)
    require("layers", config.layers, 1, 65)
    require("dropout", config.dropout, 0, 1)
    return config
