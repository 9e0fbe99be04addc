"""The exported graphs against the plain network."""

import numpy as np
import onnx
import pytest
from tiny import V, backend, network, pretrained_states, source

from pgn_fairseq.decoding.backends.onnx_backend import OnnxBackend, padded_length
from pgn_fairseq.decoding.export.encoder_graph import TracedOperators, build_graphs
from pgn_fairseq.decoding.search import Query
from pgn_fairseq.decoding.search.beam_search import search
from pgn_fairseq.model.onnx_tools import graphs, open_session
from pgn_fairseq.settings.search import SearchSettings

SOURCES = [source(text) for text in ([4, 20, 5, 20, 21], [], [22], [7, 8, 23, 9] * 9, [11, 10, 11, 4])]
BARE = dict.fromkeys(("no_coverage", "no_selective_read", "no_word_memory", "no_case_copy"), True)


class Encoder:
    states = staticmethod(pretrained_states)


def exported(config, in_int8=False):
    graphs = build_graphs(network(TracedOperators, **config).cpu().eval(), in_int8)
    return OnnxBackend(*graphs, Encoder if config.get("pretrained_encoder") else None)


@pytest.mark.parametrize(
    "config",
    [
        {"pretrained_encoder": "some"},
        {"layers": 2, "untied_output_dim": 5, **BARE},
        {"no_copy": True},
        {"no_cursor": False},
    ],
)
@pytest.mark.parametrize(
    "changes",
    [
        {"beam": 1},
        {"beam": 7, "coverage_penalty": 0.2, "copy_bias": 1.0},
        {"sampling": True},
        {"shortlist": 7},
    ],
    ids=str,
)
def test_in_fp32_it_finds_what_the_plain_network_finds(config, changes):
    settings, queries = SearchSettings(min_len=3, max_len_b=9, **changes), list(map(Query, SOURCES))
    backends = exported(config), backend(network(**config).eval())
    ours, plain = (search(of_source, queries, settings, keep_attention=True) for of_source in backends)
    for found, expected in zip(ours, plain, strict=True):
        assert [(f.ext_ids, f.cases, f.score) for f in found] == [
            (f.ext_ids, f.cases, pytest.approx(f.score, abs=1e-4)) for f in expected
        ]
        for a, b in zip(found[0].attention, expected[0].attention, strict=True):
            assert np.append(*a) == pytest.approx(np.append(*b), abs=1e-4)


def test_int8_changes_the_probabilities_but_little(monkeypatch):
    monkeypatch.setattr(graphs, "SMALLEST", 1)
    found = []
    for in_int8 in (False, True):
        stepping = exported({}, in_int8).start(SOURCES[:1], 0.0, V)
        stepping.step(np.array([[0, 0]]), np.array([[4, V + 1]]), 3)
        found.append(np.exp(stepping.log_probs_of(np.array([0]), np.arange(V + 6)[None])))
    assert 1e-5 < np.abs(found[0] - found[1]).max() < 0.02


@pytest.mark.parametrize("no_cursor", [False, True])
@pytest.mark.parametrize("in_int8", [False, True])
def test_a_text_gets_the_same_bits_alone_and_in_any_batch(in_int8, no_cursor):
    ours, rng = (
        exported({"embed_dim": 64, "hidden_dim": 64, "no_cursor": no_cursor}, in_int8),
        np.random.default_rng(0),
    )
    queries = [Query(source(rng.integers(4, V + 9, size).tolist())) for size in rng.integers(1, 70, 24)]
    settings = SearchSettings(max_len_a=0.2, max_len_b=4, min_len=3, shortlist=9)
    batches = ours.batches([len(query.source.ext_ids) for query in queries], settings.beam, 64)
    assert sorted(np.concatenate(batches)) == list(range(24)) and len(batches) <= 5
    for batch in batches:
        together = search(ours, [queries[index] for index in batch], settings)
        assert together == [search(ours, [queries[index]], settings)[0] for index in batch]


def test_padding_adds_less_than_half():
    assert [padded_length(size) for size in (1, 16, 17, 49, 65, 97, 129, 401)] == [
        16,
        16,
        32,
        64,
        96,
        128,
        192,
        512,
    ]


def test_a_graph_cannot_read_another_file(scratch):
    weights = onnx.numpy_helper.from_array(np.ones(300, np.float32), "weights")
    output = onnx.helper.make_tensor_value_info("out", onnx.TensorProto.FLOAT, [300])
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("Neg", ["weights"], ["out"])], "g", [], [output], [weights]
    )
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=8)
    assert open_session(model.SerializeToString()).run(None, {})[0].sum() == -300
    onnx.save(model, "graph.onnx", save_as_external_data=True, location="private.bin", size_threshold=0)
    with open("graph.onnx", "rb") as file, pytest.raises(Exception, match="private"):
        open_session(file.read())
