"""Tiny networks and batches, on a GPU where there is one."""

import numpy as np
import torch
from hypothesis import strategies as st
from torch.nn import functional as F

from pgn_fairseq.decoding.backends.checkpoint import Checkpoint
from pgn_fairseq.decoding.backends.torch_backend import TorchBackend
from pgn_fairseq.model.additions import PointerGenerator
from pgn_fairseq.model.attention import context_vectors
from pgn_fairseq.model.copying import extend, log_copy, mix
from pgn_fairseq.model.loss import TargetBatch
from pgn_fairseq.model.operators import Operators
from pgn_fairseq.model.tensors import SourceBatch, padded
from pgn_fairseq.settings.network import NetworkConfig
from pgn_fairseq.text.case import CASES
from pgn_fairseq.text.literals import KIND_IDS
from pgn_fairseq.text.source import Source
from pgn_fairseq.text.symbols import EOS, SPECIAL_WORDS, UNK
from pgn_fairseq.text.tokenizers.space import SpaceTokenizer
from pgn_fairseq.text.vocabulary import Vocabulary

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
V, PRETRAINED_DIM = 12, 6
WORDS = [*SPECIAL_WORDS, *"abcdefgh"]
VOCABULARY = Vocabulary(WORDS, SpaceTokenizer(), folds_case=True)
torch.backends.cudnn.allow_tf32 = False

configs = st.fixed_dictionaries({
    "embed_dim": st.sampled_from([3, 8]),
    "hidden_dim": st.sampled_from([3, 8, 21]),
    "attention_dim": st.sampled_from([0, 5]),
    "layers": st.integers(1, 3),
    "untied_output_dim": st.sampled_from([0, 5]),
    "no_copy": st.booleans(),
    "no_coverage": st.booleans(),
    "no_selective_read": st.booleans(),
    "no_word_memory": st.booleans(),
    "no_cursor": st.booleans(),
    "no_case_copy": st.booleans(),
    "no_literal_kinds": st.booleans(),
    "pretrained_encoder": st.sampled_from(["", "some"]),
})  # fmt: skip
texts = st.lists(st.integers(3, V + 5), max_size=11)  # Ids of V and above are unknown words.
pairs = st.lists(st.tuples(texts, texts), min_size=1, max_size=10)
PAIRS = [([4, 20, 5, 20, 21], [20, 5, 21, 30]), ([22], [6, 22, 22, 7, 8, 9]), ([7, 8, 23], [23])]


def network(operators=Operators, seed=0, vocab_size=V, **config):
    torch.manual_seed(seed)
    config = NetworkConfig(**{"embed_dim": 8, "hidden_dim": 8, "dropout": 0.0, "no_cursor": True, **config})
    made = PointerGenerator(config, vocab_size, operators(), PRETRAINED_DIM * bool(config.pretrained_encoder))
    with torch.no_grad():
        for weight in made.parameters():  # w_c and the memory start at zero, which would hide their faults.
            weight += 0.2 * torch.randn_like(weight)
    return made.to(DEVICE)


def batch(pairs, vocab_size=V):
    """A token's case, kind and pretrained state follow from its id."""
    source, target = (padded([*text, EOS] for text in side).to(DEVICE) for side in zip(*pairs, strict=True))
    pretrained = (source[..., None] * torch.arange(1, PRETRAINED_DIM + 1, device=DEVICE)).sin()
    return (
        SourceBatch(
            extend(source, source, vocab_size), source % len(CASES), pretrained, source % len(KIND_IDS)
        ),
        TargetBatch(extend(target, source, vocab_size), target % len(CASES)),
    )


def extended_log_probs(vocab_logits, gate, attention, source_ext_ids):
    """The whole distribution (B, T, V + S), which the product never builds. Unused ids get -inf."""
    generated = F.pad(vocab_logits.float().log_softmax(-1), (0, attention.size(-1)), value=-torch.inf)
    index = source_ext_ids[:, None].expand_as(attention)
    # Adding lets a repeated word collect the attention of all its positions.
    mass = torch.zeros_like(generated).scatter_add(2, index, attention)
    in_source = torch.zeros_like(generated, dtype=torch.bool).scatter(2, index, True)
    return mix(generated, log_copy(mass, in_source), gate[..., None])


def read_out(network, decoded, encoded):
    context = context_vectors(decoded.attention, encoded.states)
    return network.read_out(decoded.inputs, decoded.states, context)


def log_probs(network, decoded, encoded):
    features, gate = read_out(network, decoded, encoded)
    logits = network.operators.linear(features, network.output_table)
    return extended_log_probs(logits, gate, decoded.attention, encoded.ext_ids)


def pretrained_states(pieces):
    return np.sin(
        np.outer([*(sum(map(ord, piece)) for piece in pieces), 0], range(PRETRAINED_DIM)), dtype="f"
    )


def source(word_ids):
    """The search's form of a text of `texts`."""
    return Source([WORDS[i] if i < V else f"Word{i}" for i in word_ids if i > UNK], VOCABULARY)


def as_batch(source):
    pretrained = torch.from_numpy(pretrained_states(source.pieces))
    parts = torch.tensor(source.ext_ids), torch.tensor(source.cases), pretrained, torch.tensor(source.kinds)
    return SourceBatch(*(part[None].to(DEVICE) for part in parts))


def backend(*networks):
    return TorchBackend(networks, pretrained_states if networks[0].config.pretrained_encoder else None)


def network_of(checkpoint):
    return Checkpoint.read(checkpoint).network(Operators())
