"""The exported graphs against the plain network."""

import numpy as np
import onnx
import pytest
from tiny import V, network, pretrained_states, source, stepper

from pgn_fairseq.backends import int8
from pgn_fairseq.backends.graphs import TracedPointerGenerator, trace_graphs
from pgn_fairseq.backends.onnx_stepper import OnnxStepper
from pgn_fairseq.backends.sessions import open_session
from pgn_fairseq.search.hypothesis import Job
from pgn_fairseq.search.loop import search
from pgn_fairseq.spec.search import SearchSettings

SOURCES = [source(text) for text in ([4, 20, 5, 20, 21], [], [22], [7, 8, 23, 9] * 9)]
BARE = dict.fromkeys(("no_coverage", "no_selective_read", "no_word_memory", "no_case_copy"), True)


class Encoder:
    states = staticmethod(pretrained_states)


def exported(config, convert=bytes):
    graphs = trace_graphs(network(TracedPointerGenerator, **config).cpu().eval())
    return OnnxStepper(*map(convert, graphs), Encoder if config.get("pretrained_encoder") else None)


@pytest.mark.parametrize(
    "config",
    [{"pretrained_encoder": "some"}, {"layers": 2, "untied_output_dim": 5, **BARE}, {"no_copy": True}],
)
def test_in_fp32_it_finds_what_the_plain_network_finds(config):
    ours, plain = exported(config), stepper(network(**config).eval())
    for changes in ({"beam": 1}, {"beam": 7, "coverage_penalty": 0.2, "copy_bias": 1.0}, {"sampling": True}):
        for job in map(Job, SOURCES):
            settings = SearchSettings(min_len=3, max_len_b=9, **changes)
            (found,), (expected,) = (
                search(own, [job], settings, keep_attention=True) for own in (ours, plain)
            )
            assert [(f.hypothesis.ext_ids, f.hypothesis.cases, f.score) for f in found] == [
                (f.hypothesis.ext_ids, f.hypothesis.cases, pytest.approx(f.score, abs=1e-4)) for f in expected
            ]
            for a, b in zip(found[0].hypothesis.attention, expected[0].hypothesis.attention, strict=True):
                assert np.append(*a) == pytest.approx(np.append(*b), abs=1e-4)


@pytest.mark.parametrize("wide", [V, 2048])
def test_int8_changes_the_probabilities_but_little(monkeypatch, wide):
    monkeypatch.setattr(int8, "_SMALLEST", 1)
    monkeypatch.setattr(int8, "_WIDE", wide)
    found = []
    for convert in (bytes, int8.in_int8):
        stepping = exported({}, convert).start(SOURCES[:1], 0.0)
        stepping.step([[0, 0]], [[4, V + 1]], 3)
        found.append(np.exp(stepping.distribution(0, 1)))
    assert 1e-5 < np.abs(found[0] - found[1]).max() < 0.02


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
