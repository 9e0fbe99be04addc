import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import onnx
import pytest
from commands import refusal, run
from demo_corpus import make_pairs
from places import FIXTURES

import pgn_fairseq
from pgn_fairseq import PgnError, workers
from pgn_fairseq.apps.cli import main
from pgn_fairseq.decoding.backends import exported
from pgn_fairseq.decoding.backends.checkpoint import Checkpoint, task_state, write_checkpoint
from pgn_fairseq.decoding.backends.onnx_backend_v1 import with_loop_shape
from pgn_fairseq.decoding.export import export
from pgn_fairseq.model.onnx_tools import open_session
from pgn_fairseq.text.layout import Layout

SOURCES = [source for source, _ in make_pairs(9, 2)]
STORED = sorted(FIXTURES.glob("*/exported"))
pytestmark = pytest.mark.usefixtures("scratch")


@pytest.fixture(scope="module")
def folder(half_trained, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "model"
    run(f"pgn export {half_trained} --output {path} --precision fp32")
    return path


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"beam": 2, "ban": ["the"], "prefix": "Zsófia"},
        {"from_source": "words", "copy_bias": 2},
        {"sampling": True},
    ],
)
def test_it_gives_the_checkpoints_results_alone_and_among_others(folder, half_trained, settings):
    model, texts = pgn_fairseq.load(folder), [*SOURCES, "", "𠮷 <unk>"]
    expected = [
        (result.text, result.warnings) for result in pgn_fairseq.load(half_trained).results(texts, **settings)
    ]
    assert [(result.text, result.warnings) for result in model.results(texts, **settings)] == expected
    assert [model.trace(text, **settings).text for text in texts] == [text for text, _ in expected]


def test_the_commands_run_on_it_without_torch(folder, half_trained):
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['torch', 'numba', 'fairseq', 'onnx']))\n"
        "from pgn_fairseq.apps.cli import main\n"
        f"assert not main(['generate', '{folder}', '--input', 'in.txt'])\n"
        f"assert not main(['view', '{folder}', '--input', 'in.txt', '--output', 'page.html'])\n"
        f"assert main(['generate', '{half_trained}', '--input', 'in.txt'])"
    )
    Path("in.txt").write_text(SOURCES[0], encoding="utf-8")
    finished = subprocess.run([sys.executable, "-c", code], capture_output=True, encoding="utf-8", check=True)
    assert finished.stdout.splitlines() == pgn_fairseq.load(half_trained).generate(SOURCES[:1])
    assert "a checkpoint needs torch" in finished.stderr and Path("page.html").exists()


def test_a_checkpoint_of_format_1_exports_and_keeps_its_defaults():
    expected = json.loads((FIXTURES / "v1/outputs.json").read_text(encoding="utf-8"))
    export(FIXTURES / "v1/checkpoint.pt", "model")
    model = pgn_fairseq.load("model")
    assert model.generate(list(expected)) == [text for text, _ in expected.values()]
    assert (model.spec.search.from_source, model.spec.search.truncate_source_at) == ("none", 0)


def test_stored_exports_give_their_stored_outputs_and_scores():
    assert STORED
    for stored in STORED:
        expected = json.loads((stored.parent / "outputs.json").read_text(encoding="utf-8"))
        results = pgn_fairseq.load(stored).results(expected)
        for (text, score), result in zip(expected.values(), results, strict=True):
            # The bound leaves room for another processor, on which an int8 product may round differently.
            assert result.outputs[0] == (text, pytest.approx(score, abs=1e-3))


def test_one_stored_export_holds_a_quantized_product():
    assert "DynamicQuantizeMatMul" in {
        n.op_type for n in onnx.load(FIXTURES / "int8/exported/step.onnx").graph.node
    }


def test_the_loop_of_exports_of_version_1_gets_the_shape_that_old_runtimes_need():
    for stored in (FIXTURES / "v2/exported", FIXTURES / "int8/exported"):
        step = with_loop_shape((stored / exported.STEP).read_bytes())
        (loop,) = (node for node in onnx.load_from_string(step).graph.node if node.op_type == "Scan")
        (output,) = onnx.helper.get_node_attr_value(loop, "body").output
        assert [size.dim_value for size in output.type.tensor_type.shape.dim] == [1, 0]  # 0 is any.


def test_an_export_of_version_1_refuses_a_shortlist():
    with pytest.raises(pgn_fairseq.PgnError, match="Export its checkpoint again"):
        pgn_fairseq.load(FIXTURES / "v2/exported").generate(["Bo sat."], shortlist=6)


def test_the_optimizer_that_crashes_on_some_runtimes_is_left_out(folder):
    options = open_session((folder / exported.STEP).read_bytes()).get_session_options()
    assert options.graph_optimization_level.name == "ORT_ENABLE_EXTENDED"


def test_a_graph_that_would_read_another_file_is_refused(folder):
    graph, weights = onnx.load(folder / exported.STEP), Path("weights")
    onnx.save(graph, "step.onnx", save_as_external_data=True, location=weights.name)
    assert weights.exists()
    with pytest.raises(PgnError, match="would read the file 'weights'"):
        open_session(Path("step.onnx").read_bytes())


def test_a_translator_lists_sentencex_and_misses_it_at_the_load(half_trained, monkeypatch):
    stored = Checkpoint.read(half_trained)
    spec = replace(stored.spec, layout=Layout("en", [], [], keeps_lines=True))
    write_checkpoint({**stored.state, "task_state": task_state(spec, None)}, "translator.pt")
    export("translator.pt", "model")
    assert "sentencex" in Path("model/requirements.txt").read_text()
    monkeypatch.setitem(sys.modules, "sentencex", None)
    with pytest.raises(PgnError, match=r"needs sentencex\. Run: pip install -r model/requirements\.txt"):
        pgn_fairseq.load("model")


def test_a_command_that_a_light_install_cannot_run_names_the_package(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "pgn_fairseq.decoding.export", None)
    assert main(["export", "checkpoint.pt", "--output", "model"]) == 1
    assert "this needs the package" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["export.json", "model.json", "encoder.onnx", "step.onnx"])
@pytest.mark.parametrize(
    "damage", [lambda data: data[: len(data) // 2] + bytes(9) + data[len(data) // 2 + 9 :], None]
)
def test_a_damaged_folder_is_refused(folder, name, damage):
    file = Path(shutil.copytree(folder, "model"), name)
    file.write_bytes(damage(file.read_bytes())) if damage else file.unlink()
    with pytest.raises(PgnError, match=f"model is damaged: {name}"):
        pgn_fairseq.load("model")


def test_a_newer_folder_another_folder_and_another_device_are_named(folder):
    manifest = Path(shutil.copytree(folder, "model"), "export.json")
    manifest.write_text(manifest.read_text().replace('"format_version": ', '"format_version": 99'))
    for arguments, reason in {
        ("model",): "Upgrade",
        (".",): "not an exported",
        (folder, "cuda"): "CPU",
    }.items():
        with pytest.raises(PgnError, match=reason):
            pgn_fairseq.load(*arguments)


def test_it_replaces_an_earlier_export_and_nothing_else(folder, half_trained):
    shutil.copytree(folder, "model")
    export(half_trained, "model")
    Path("model/notes.txt").write_text("mine")
    assert "notes.txt" in refusal(f"pgn export {half_trained} --output model")
    assert '"int8"' in Path("model/export.json").read_text()


def test_other_cores_give_the_same_outputs_and_a_killed_worker_loses_none(folder, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    model, texts = pgn_fairseq.load(folder), SOURCES * 4
    expected, asked, ask = list(model.results(texts)), [], workers._Worker.ask
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setattr(
        workers._Worker, "ask", lambda self, question: asked.append(self) or ask(self, question)
    )
    for _ in range(2000):
        assert list(model.results(texts)) == expected
        if len(asked) > 5:
            break
    assert len(asked) > 5 and len(set(asked)) == 1
    asked[0]._process.kill()
    assert list(model.results(texts)) == expected
