"""First weights that are not random: word vectors, a frozen encoder, or another run's network."""

import logging

import torch

from pgn_fairseq.decoding.backends.checkpoint import Checkpoint
from pgn_fairseq.errors import PgnError
from pgn_fairseq.model.additions import PointerGenerator
from pgn_fairseq.model.pretrained.frozen import FrozenEncoder
from pgn_fairseq.model.pretrained.huggingface import forget_encoder
from pgn_fairseq.model.pretrained.vectors import load_vectors
from pgn_fairseq.text.symbols import SPECIAL_WORDS
from pgn_fairseq.text.tokenizers import Tokenizer

logger = logging.getLogger(__name__)


def frozen_encoder(name: str) -> FrozenEncoder | None:
    if not name:
        return None
    from pgn_fairseq.model.pretrained.freezing import fetch  # Imports ONNX, which other runs do without.

    return fetch(name)


@torch.no_grad()
def start_from_vectors(
    network: PointerGenerator, source: str, vocabulary: list[str], tokenizer: Tokenizer
) -> None:
    """Copy word vectors into the embedding, at its scale. Vectors that are too wide are reduced by PCA."""
    words = [tokenizer.decode([token]).strip() for token in vocabulary[len(SPECIAL_WORDS) :]]
    vectors, has_vector = (torch.from_numpy(array) for array in load_vectors(source, words))
    forget_encoder()  # This was a run's last use of the torch model, which would hold its memory to the end.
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


@torch.no_grad()
def start_from_checkpoint(network: PointerGenerator, checkpoint: Checkpoint) -> None:
    """The checkpoint's words come first in the new vocabulary. The others keep their random vectors."""
    trained = checkpoint.network(network.operators)
    for weight, old in zip(network.parameters(), trained.parameters(), strict=True):
        weight[: len(old)] = old
