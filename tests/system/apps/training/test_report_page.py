"""The report's figures and its page, on a stand-in for a model whose outputs are known."""

import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from browsing import DESK, MARKUP, PHONE, fits_the_width, uncovered

from pgn_fairseq.apps.training.api import as_paths
from pgn_fairseq.apps.training.evaluation import evaluate, pick_examples, verdict
from pgn_fairseq.apps.training.report_figures import ticks
from pgn_fairseq.apps.training.report_page import render_report
from pgn_fairseq.apps.training.run_folder import RunFolder
from pgn_fairseq.apps.training.training_log import Epoch, epochs_of
from pgn_fairseq.data.corpus.folder import PreparedFolder
from pgn_fairseq.data.preparing.prepare import PrepareConfig, prepare
from pgn_fairseq.settings.model_spec import Calibration
from pgn_fairseq.text.tokenizers.word import WordTokenizer
from pgn_fairseq.viewer.trace import OutputToken, SourceToken, Trace

ODD = "".join(MARKUP) + " 王小明 مرحبا"
PAIRS = [(f"{ODD} case {n} then answer {n}", f"answer {n} {ODD[-9:]}") for n in range(20)]


class Parrot:
    """Gives the right output for the last `right` pairs, and is the surer the later the pair."""

    def __init__(self, right, tuned=True, job="summary", pairs=PAIRS):
        self.spec = SimpleNamespace(job=job, kept=None, confidence=Calibration(0, {}, {}) if tuned else None)
        self.tokenizer = WordTokenizer()
        self.outputs = {
            source: (target if n >= len(pairs) - right else "99 no no", n / 20 if tuned else None)
            for n, (source, target) in enumerate(pairs)
        }

    def results(self, sources):
        for text, confidence in map(self.outputs.get, sources):
            best = SimpleNamespace(text=text, score=-1.0)
            yield SimpleNamespace(text=text, outputs=[best], confidence=confidence, warnings=["length_cap"])

    def trace(self, source):
        text, confidence = self.outputs[source]
        read = [
            SourceToken("a", source, False),
            SourceToken("b", " long" * 1500, False),
            SourceToken("c", " z", False),
        ]
        return Trace(read, [OutputToken("a", text, False, 0.5, 0.1, [0, 0, 1])], text, False, confidence)


def prepared(place, **splits):
    paths = {name: as_paths(pairs, place / f"{name}.jsonl") for name, pairs in splits.items()}
    prepare(paths, place / "data", PrepareConfig(workers=1), lambda message: None)
    return PreparedFolder(place / "data")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return prepared(tmp_path_factory.mktemp("report"), train=[("a", "b")], valid=[("c", "d")], test=PAIRS)


@pytest.mark.parametrize(
    ("right", "answer"),
    [
        (20, "The model beats the trivial baseline."),
        (11, "The model does not beat the trivial baseline by more than chance could explain."),
        (0, "The model does not beat the trivial baseline."),
    ],
)
def test_the_verdict_follows_a_paired_test(folder, right, answer):
    sentences = verdict(evaluate(Parrot(right), folder))
    assert sentences[0] == answer
    assert f"On 20 test texts, the mean of ROUGE-2 and -L is {5 * right:.1f}" in sentences[1]
    assert "no test data" not in str(sentences) and "too high" not in str(sentences)


def test_validation_data_leaked_sources_and_a_missing_confidence_are_admitted(tmp_path):
    found = evaluate(Parrot(1, tuned=False), prepared(tmp_path, train=PAIRS[:1] * 2, valid=PAIRS[:2]))
    page = render_report(RunFolder(tmp_path), found, [])
    for admission in ("2 validation texts", "no test data", "had 1 of these sources", "has no confidence"):
        assert admission in page


@pytest.mark.parametrize(
    ("right", "answer"),
    [
        (20, "The model beats the trivial baseline."),
        (10, "The model beats the trivial baseline, but it is wrong on 10 of 20 (50.0%)."),
        (0, "The model does not beat the trivial baseline, and it is wrong on 20 of 20 (100.0%)."),
    ],
)
def test_the_verdict_on_an_exact_job_says_how_often_it_is_wrong(folder, right, answer):
    sentences = verdict(evaluate(Parrot(right, job="exact"), folder))
    assert sentences[0] == answer and f"exact match is {5 * right:.1f}" in sentences[1]
    assert right < 20 or "baseline is better" not in str(sentences)


def test_one_constant_target_is_no_success(tmp_path):
    pairs = [(source, "yes") for source, _ in PAIRS]
    data = prepared(tmp_path, train=[("a", "no"), ("b", "yes"), ("c", "yes")], valid=pairs)
    sentences = verdict(evaluate(Parrot(20, job="exact", pairs=pairs), data))
    assert "cannot show" in sentences[0] and "the commonest training target gives 100.0" in sentences[1]


def test_a_model_that_only_remembers_does_not_beat_looking_the_source_up(tmp_path):
    data = prepared(tmp_path, train=[(PAIRS[19][0], "rarer"), *PAIRS[5:] * 2], valid=PAIRS)
    sentences = verdict(evaluate(Parrot(15, job="exact"), data))
    assert "does not beat" in sentences[0]
    assert re.search("target in the training pairs .or else .* gives 75.0", sentences[1])


def test_the_advice_on_cutting_has_a_command_only_if_cutting_helps(folder):
    def page(model):
        return render_report(RunFolder(Path("my run")), evaluate(model, folder), [])

    helped = page(Parrot(10, job="exact"))
    assert (
        "keeping the surest 10 of 20 outputs raises the percentage that is right from 50.0 to 100.0" in helped
    )
    assert "pgn generate &#x27;my run/model&#x27; --input texts.txt --min-confidence 0.500" in helped

    unsteady = Parrot(20, job="exact")
    unsteady.outputs |= {PAIRS[9][0]: ("wrong", 0.45), PAIRS[0][0]: (PAIRS[0][1], None)}
    shown = page(unsteady)
    assert "does not help" in shown and "null for 1 of the outputs" in shown and "pgn generate" not in shown

    flat = Parrot(10, tuned=False)
    flat.spec.confidence = Calibration(0, {}, {}, says_nothing=True)
    assert "nothing told good outputs from bad ones" in page(flat)


def test_examples_come_from_the_ends_and_the_middle():
    assert list(pick_examples(list(range(11))).values()) == [[0, 1, 2], [4, 5, 6], [8, 9, 10]]
    assert list(pick_examples([7, 8, 9, 5]).values()) == [[7], [8], [5]]


def test_ticks_are_round_and_hold_the_values():
    assert ticks([3.2, 43]) == [0, 10, 20, 30, 40, 50]
    assert ticks([1], 1) == [0, 1]
    assert ticks([0]) == [0, 0.001]


def test_an_old_log_still_charts_and_an_epoch_that_is_done_again_replaces_the_one_that_was_cut_off(tmp_path):
    lines = [
        'valid | {"epoch": 1, "valid_loss": "9", "valid_nll_loss": "5"}',
        'train | {"epoch": 1, "train_nll_2027 | INFO | x | {"epoch": 1}',
        'valid | {"epoch": 1, "valid_loss": "9", "valid_nll_loss": "4", "valid_exact": "51.5"}',
        'train | {"epoch": 1, "train_nll_loss": "6", "train_train_wall": "12"}',
    ]
    run = RunFolder(tmp_path)
    run.log.write_text("".join(f"2027 | INFO | {line}\n" for line in lines))
    run.events.write_text(
        '{"kind": "train", "ep{"kind": "x"}\n{"kind": "train", "epoch": 2, "nll_loss": 3}\n'
    )
    assert list(map(str, epochs_of(run))) == [
        "epoch 1: training loss 6.000, validation loss 4.000, exact match 51.5 (12 s)",
        "epoch 2: training loss 3.000 (0 s)",
    ]


@pytest.mark.parametrize("device", [DESK, PHONE], ids=["desk", "phone"])
def test_the_page_shows_every_part_and_users_text_stays_text(folder, show, device):
    epochs = [Epoch(1, 5, 4), Epoch(2, 3, 2), Epoch(3, 1, 3)]
    page = show(render_report(RunFolder(Path("<b>run")), evaluate(Parrot(15), folder), epochs), **device)

    def row(name):
        return page.get_by_role("row").filter(has_text=name).first.locator("td").all_inner_texts()

    assert page.locator("h1").inner_text() == "Report on <b>run" and uncovered(page.locator("#verdict"))
    assert row("ROUGE-L")[1] == "75.0"
    assert row("invented number")[1:] == row("word twice running")[1:] == ["5 (25.0%)", "0 (0.0%)"]
    assert row("length limit")[1] == "20"
    kept, learning = (
        [dot.bounding_box()["y"] for dot in chart.locator(".series-0 circle").all()]
        for chart in page.get_by_role("img").all()
    )
    assert kept[0] == kept[6] < kept[7] < kept[9] and learning[0] < learning[2] < learning[1]

    shown = [text.split()[1] for text in page.locator(".reference").all_inner_texts()]
    assert shown == ["19", "18", "17", "11", "10", "9", "2", "1", "0"]
    page.locator("#example-9 .output .word").click()
    assert uncovered(page.locator("#example-9").get_by_text("z", exact=True))
    assert page.locator("#example-9 .source").text_content().startswith(ODD)
    assert (page.locator("b").count(), page.locator("script").count(), fits_the_width(page)) == (0, 1, True)


@pytest.mark.parametrize("width", [320, 390])
def test_an_exact_jobs_page_marks_its_mistakes_and_fits_a_small_phone(folder, show, width):
    model, epochs = Parrot(10, job="exact"), [Epoch(n, 5, 4, 1, {"exact": 10 * n}) for n in (1, 2)]
    model.outputs[PAIRS[9][0]] = (f"answer <b>8 {ODD[-9:]}", 0.45)
    # An unknown word with two origins has the longest note.
    read = [SourceToken(word, f" {word}", True) for word in ("Featherstonehaugh", "internationalisation") * 2]
    written = OutputToken(read[0].token, read[0].text, True, 0.5, 0.9, [0.1, 0.4, 0.1, 0.4])
    model.trace = lambda source: Trace(read, [written], written.text, False, 0.5)
    html = render_report(RunFolder(Path("run" * 20)), evaluate(model, folder), epochs)
    page = show(html, **PHONE | {"viewport": {"width": width, "height": 664}})

    assert page.locator("td").first.inner_text() == "exact match"
    assert page.get_by_role("img", name="exact match against epoch").locator("circle").count() == 2
    mistakes = page.locator(".mistake")
    assert mistakes.count() == 10 and page.locator("b").count() == 0
    assert [mistakes.first.locator(tag).all_inner_texts() for tag in ("del", "ins")] == [["<b>8"], ["9"]]

    page.get_by_text("The scores' settings").click()
    page.locator("#example-1 .output .word").click()
    overflowing = page.locator(".table, .readout").evaluate_all("""boxes => boxes
        .filter(box => box.scrollWidth > box.clientWidth || box.scrollHeight > box.clientHeight)
        .map(box => box.innerText)""")
    assert (overflowing, fits_the_width(page)) == ([], True)
