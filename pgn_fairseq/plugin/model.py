"""The network as a fairseq model: its first weights, and the running average of its weights."""

import copy
import logging
from argparse import ArgumentParser
from typing import Any

import torch
from fairseq.dataclass.utils import gen_parser_from_dataclass
from fairseq.models import BaseFairseqModel, register_model
from fairseq.tasks import FairseqTask
from omegaconf import DictConfig
from torch import Tensor

from pgn_fairseq.decoding.backends.checkpoint import Checkpoint
from pgn_fairseq.errors import PgnError
from pgn_fairseq.model.additions import PointerGenerator
from pgn_fairseq.model.loss import TargetBatch, TokenLosses, token_losses
from pgn_fairseq.model.operators import Operators
from pgn_fairseq.model.pretrained.huggingface import EncoderStates, rebuilt_encoder
from pgn_fairseq.model.pretrained.trainable import SubwordBatch, TrainableEncoder
from pgn_fairseq.model.pretrained.vectors import load_vectors
from pgn_fairseq.model.tensors import SourceBatch
from pgn_fairseq.plugin.flags import ModelConfig, PaperModelConfig
from pgn_fairseq.settings.network import ARCHITECTURE, PAPER_ARCHITECTURE, TASK
from pgn_fairseq.text.symbols import SPECIAL_WORDS
from pgn_fairseq.text.tokenizers import Tokenizer

# Update n enters the average with weight 9 / (n + 8), so the average looks back over about a tenth
# of the run so far, however long the run will be.
_RECENCY = 9
_OF_ENCODERS = ("average_encoder.", "encoder.")


class MisfitError(PgnError):
    """The weights do not fit the network. `patches/loading.py` adds the checkpoint's name."""


@register_model(ARCHITECTURE, dataclass=ModelConfig)
class PgnModel(BaseFairseqModel):
    coverage_on: Tensor

    def __init__(
        self, network: PointerGenerator, encoder: TrainableEncoder | None, keep_average: bool
    ) -> None:
        super().__init__()
        self.network = network
        self.average = copy.deepcopy(network).requires_grad_(False) if keep_average else None
        self.encoder = encoder
        self.average_encoder = encoder.for_averaging() if encoder and keep_average else None
        # Whether the coverage loss has started is stored, since --reset-optimizer resets the update count.
        # It is a float because fairseq's script for averaging checkpoints takes only floats.
        self.register_buffer("coverage_on", torch.zeros(()))
        self.has_coverage_started = False  # A copy on the host: reading the buffer would wait for a GPU.
        self.num_updates = 0

    @classmethod
    def add_args(cls, parser: ArgumentParser) -> None:
        gen_parser_from_dataclass(parser, ModelConfig(), delete_default=True)

    @classmethod
    def build_model(cls, cfg: DictConfig, task: FairseqTask) -> "PgnModel":
        if getattr(task.cfg, "_name", None) != TASK:
            raise PgnError(f"this architecture needs the task {TASK}; leave out --task.")
        return cls(task.build_network(), task.trainable_encoder, keep_average=not cfg.no_weight_average)

    def load_state_dict(self, weights: dict[str, Tensor], *args: Any, **kwargs: Any) -> Any:
        if not self.encoder:  # Decoding needs only the encoder's graph, which the task has.
            weights = {name: value for name, value in weights.items() if not name.startswith(_OF_ENCODERS)}
        try:
            outcome = super().load_state_dict(weights, *args, **kwargs)
        except RuntimeError:
            raise MisfitError("its weights do not fit its settings") from None
        self.has_coverage_started = bool(self.coverage_on)
        return outcome

    def start_coverage(self) -> None:
        self.coverage_on.fill_(1)
        self.has_coverage_started = True

    @property
    def active(self) -> PointerGenerator:
        """Training updates `network`. Validation and decoding use the running average of its weights."""
        return self.network if self.training or self.average is None else self.average

    def forward(
        self, sources: SourceBatch, targets: TargetBatch, real_rows: Tensor, subwords: SubwordBatch | None
    ) -> TokenLosses:
        if self.encoder and subwords:
            sources = sources._replace(pretrained=self.encoder(subwords))
        return token_losses(self.active, sources, targets, real_rows)

    def set_num_updates(self, num_updates: int) -> None:
        self.num_updates = num_updates

    @torch.no_grad()
    def update_average(self, updates_before: int, moved: Tensor | None) -> None:
        """`moved` is false if --amp skipped the step, and None where no step can be skipped."""
        if self.average is None:
            return
        means: list[Tensor] = list(self.average.parameters())
        weights = [weight.float() for weight in self.network.parameters()]
        if self.encoder and self.average_encoder:
            for mean, weight in zip(
                self.average_encoder.parameters(), self.encoder.parameters(), strict=True
            ):
                if weight.requires_grad:
                    means.append(mean)
                    weights.append(weight)
        share = _RECENCY / (updates_before + _RECENCY)
        if moved is None:
            torch._foreach_lerp_(means, weights, share)
        else:
            torch._foreach_lerp_(means, weights, [share * moved] * len(means))

    def half(self) -> "PgnModel":
        """The average stays in fp32: in fp16 its small steps would round to nothing."""
        self.network.half()
        return self

    def prepare_for_inference_(self, cfg: DictConfig) -> None:
        self.eval()
        self.network = self.active.to(self.network.v.dtype)
        self.average = None


@register_model(PAPER_ARCHITECTURE, dataclass=PaperModelConfig)
class PaperModel(PgnModel):
    """The same model at the settings of See et al. 2017."""


logger = logging.getLogger(__name__)


@torch.no_grad()
def start_from_vectors(
    network: PointerGenerator, source: str, vocabulary: list[str], tokenizer: Tokenizer
) -> None:
    """Copy word vectors into the embedding, at its scale. Vectors that are too wide are reduced by PCA."""
    words = [tokenizer.decode([token]).strip() for token in vocabulary[len(SPECIAL_WORDS) :]]
    vectors, has_vector = (torch.from_numpy(array) for array in load_vectors(source, words))
    vectors = vectors[has_vector]
    if len(vectors) < 2 or not vectors.std(0).any():
        raise PgnError(f"{source} has vectors for under two of the vocabulary's words. Check its language.")
    vectors = vectors - vectors.mean(0)
    width = min(vectors.size(1), network.config.embed_dim)
    if width < vectors.size(1):
        vectors = vectors @ torch.linalg.eigh((vectors.T @ vectors).double()).eigenvectors[:, -width:].float()
    rows = has_vector.nonzero().squeeze(1) + len(SPECIAL_WORDS)
    network.embedding[rows, :width] = vectors * (network.embedding.std() / vectors.std())
    logger.info("%s has vectors for %d of %d words", source, len(rows), len(words))


def stored_trainable_encoder(checkpoint: Checkpoint, operators: Operators) -> TrainableEncoder:
    """The encoder that a checkpoint has trained, with the weights from which its graph was made."""
    weights, config = checkpoint.state["model"], checkpoint.state["task_state"]["encoder_config"]
    model = rebuilt_encoder(checkpoint.spec.network.pretrained_encoder, config)
    encoder = TrainableEncoder(EncoderStates(model), operators)
    prefix = next(prefix for prefix in _OF_ENCODERS if any(name.startswith(prefix) for name in weights))
    encoder.load_state_dict({name: weights[prefix + name] for name in encoder.state_dict()})
    return encoder


@torch.no_grad()
def start_from_checkpoint(network: PointerGenerator, checkpoint: Checkpoint) -> None:
    """The checkpoint's words come first in the new vocabulary. The others keep their random vectors."""
    trained = checkpoint.network(network.operators)
    for weight, old in zip(network.parameters(), trained.parameters(), strict=True):
        weight[: len(old)] = old
