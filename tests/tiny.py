"""Tiny networks and batches, on a GPU where there is one."""

import torch
from hypothesis import strategies as st

from pgn_fairseq.network.padding import padded
from pgn_fairseq.network.extended import extend
from pgn_fairseq.network.model import PointerGenerator
from pgn_fairseq.spec.network import NetworkConfig
from pgn_fairseq.text.symbols import EOS

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
V = 12
torch.backends.cudnn.allow_tf32 = False

configs = st.fixed_dictionaries({
    "embed_dim": st.sampled_from([3, 8]),
    "hidden_dim": st.sampled_from([3, 8, 21]),
    "layers": st.integers(1, 3),
    "untied_output_dim": st.sampled_from([0, 5]),
    "no_copy": st.booleans(),
    "no_coverage": st.booleans(),
    "no_selective_read": st.booleans(),
})  # fmt: skip
texts = st.lists(st.integers(3, V + 5), max_size=11)  # Ids of V and above are unknown words.
pairs = st.lists(st.tuples(texts, texts), min_size=1, max_size=10)
PAIRS = [([4, 20, 5, 20, 21], [20, 5, 21, 30]), ([22], [6, 22, 22, 7, 8, 9]), ([7, 8, 23], [23])]


def network(kind=PointerGenerator, seed=0, vocab_size=V, **config):
    torch.manual_seed(seed)
    made = kind(NetworkConfig(**{"embed_dim": 8, "hidden_dim": 8, "dropout": 0.0, **config}), vocab_size)
    with torch.no_grad():
        for weight in made.parameters():  # w_c starts at zero, which would hide its faults.
            weight += 0.2 * torch.randn_like(weight)
    return made.to(DEVICE)


def batch(pairs, vocab_size=V):
    source, target = (padded([*text, EOS] for text in side).to(DEVICE) for side in zip(*pairs, strict=True))
    return extend(source, source, vocab_size), extend(target, source, vocab_size)
