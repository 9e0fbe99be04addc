"""The settings that decide the network's shape. fairseq makes a flag of each."""

from dataclasses import dataclass, field


@dataclass
class NetworkConfig:
    embed_dim: int = field(default=128, metadata={"help": "width of the word vectors"})
    hidden_dim: int = field(default=128, metadata={"help": "encoder width per direction; the decoder's is double"})
    layers: int = field(default=1, metadata={"help": "GRU layers in the encoder and in the decoder"})
    untied_output_dim: int = field(
        default=0, metadata={"help": "give the output its own table of this width; 0 shares the word vectors"}
    )
    dropout: float = field(default=0.2, metadata={"help": "dropout on word vectors and states"})
    no_copy: bool = field(default=False, metadata={"help": "generate from the vocabulary only"})
    no_coverage: bool = field(default=False, metadata={"help": "no coverage in the attention, and no coverage loss"})
    no_selective_read: bool = field(
        default=False, metadata={"help": "do not tell the decoder where in the source the previous word stands"}
    )
