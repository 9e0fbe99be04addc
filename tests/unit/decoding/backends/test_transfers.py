"""What a search moves between the host and the device."""

from collections import Counter

import pytest
import torch
from tiny import PAIRS, backend, network, source
from torch.overrides import TorchFunctionMode

from pgn_fairseq.decoding.backends import torch_backend
from pgn_fairseq.decoding.search import Query
from pgn_fairseq.decoding.search.beam_search import search
from pgn_fairseq.model import kernels
from pgn_fairseq.model.kernels import FastOperators
from pgn_fairseq.settings.search import SearchSettings

FETCHES = {"cpu", "item", "tolist", "nonzero", "__bool__", "__int__", "__float__", "__index__"}


class Transfers(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function.__name__ in FETCHES:
            self.counts["fetched"] += 1
        elif function.__name__ == "to" and isinstance(args[1], torch.device):
            self.counts["sent"] += 1
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize("members, copies", [(1, 1), (2, 5)])
@pytest.mark.parametrize("coverage_penalty", [0.0, 0.1])
def test_one_transfer_each_way_serves_a_step_of_the_whole_batch(
    monkeypatch, members, copies, coverage_penalty
):
    monkeypatch.setattr(kernels, "suits_numba", lambda values: False)
    networks = [network(FastOperators, seed).eval() for seed in range(members)]
    queries = [Query(source(text), [], ()) for text, _ in PAIRS * copies]

    def transfers(steps):
        settings = SearchSettings(beam=3, min_len=steps, max_len_b=steps, coverage_penalty=coverage_penalty)
        with Transfers() as mode:
            search(backend(*networks), queries, settings)
        return mode.counts

    assert transfers(9) - transfers(4) == {"sent": 5, "fetched": 5}


def test_dropping_finished_sources_takes_one_transfer():
    sources = [source(text) for text, _ in PAIRS]
    stepping = torch_backend.TorchBackend([network().eval()] * 2).start(sources, 0.0, 12)
    with Transfers() as mode:
        stepping.keep(torch.tensor([2, 1]).numpy())
    assert mode.counts == {"sent": 1}
