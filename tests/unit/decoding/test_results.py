from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from echo import echo

from pgn_fairseq.decoding.backends import MAX_BATCH_TOKENS, decoding_batches
from pgn_fairseq.decoding.backends.torch_backend import TorchBackend
from pgn_fairseq.settings.model_spec import Calibration, TrainingStatistics

KNOWN = "the cat sat on a mat and der Hund lag auf dem Sofa ￭."
FAMILIAR = TrainingStatistics(6, 10, 1, 0.3, ["the", "on", "a", "and"], 0.4)
USUAL = "the cat sat on a mat."


@pytest.mark.parametrize(
    "text, settings, expected",
    [
        (USUAL, {}, []),
        (USUAL, {"truncate_source_at": 6}, ["truncated"]),
        ("the cat", {}, ["short_input"]),
        ("", {}, ["short_input"]),
        ("the cat sat " * 7, {}, ["long_input"]),
        ("the gnu ate a red yam today", {}, ["unknown_words"]),
        ("der Hund lag auf dem Sofa.", {}, ["other_language"]),
        (USUAL, {"max_len_b": 3}, ["length_cap"]),
    ],
)
def test_each_warning_has_its_cause(text, settings, expected):
    (result,) = echo(KNOWN, FAMILIAR).results([text], **settings)
    assert (result.warnings, result.confidence) == (expected, None)


@pytest.mark.parametrize("text", ["One ran. Dr. Two sat!\n\nThree left. Four too", "他来了。她走了。好"])
def test_a_long_input_goes_sentence_by_sentence_and_is_joined_as_it_was(text):
    model = echo(KNOWN, FAMILIAR, sentences_at_once=1, max_len_b=6)
    assert model.generate([USUAL[:11], text, ""]) == [USUAL[:11], text, ""]
    assert model.generate([text], sentences_at_once=0) != [text]
    trace = model.trace(text)
    assert (
        "".join(token.text for token in trace.output) == "".join(token.text for token in trace.source) == text
    )
    assert all(trace.source[token.attention.index(1)].token == token.token for token in trace.output)


def test_an_input_like_those_of_training_is_not_split():
    model = echo(KNOWN, replace(FAMILIAR, most_sentences=2), sentences_at_once=1)

    def parts(text):
        return len(model.read(text, "", model.spec.search).parts)

    assert [parts("Go on. Sit."), parts("Go. Sit. Run."), parts(f"{USUAL} {USUAL}")] == [1, 3, 2]


def test_outputs_of_low_confidence_are_left_empty_and_marked_in_their_rows():
    model = echo(KNOWN, confidence=Calibration(1.0, {"mean_log_prob": 1.0}, {"mean_log_prob": [-0.5, 0]}))
    texts = [USUAL, "the gnu ate a", "the mat"]
    assert [result.confidence for result in model.results(texts)] == [0.9, 0.54, 0.9]
    results = list(model.results(texts, min_confidence=0.6))
    assert [(result.text, result.warnings) for result in results] == [
        (USUAL, []),
        ("", ["low_confidence"]),
        ("the mat", []),
    ]


@pytest.mark.parametrize(
    "doubt, known",
    [
        ({"needs_familiar_input": True}, [True, False]),
        ({"floors": {"least_log_prob": -0.5}}, [True, False]),
        ({"says_nothing": True}, [False, False]),
    ],
)
def test_a_confidence_that_cannot_be_told_is_null_and_never_passes(doubt, known):
    model = echo(KNOWN, FAMILIAR, Calibration(0.9, {}, {}, **doubt))
    results = list(model.results([USUAL, "mikä on sinun nimesi ja osoitteesi"], min_confidence=0.01))
    assert [result.confidence for result in results] == [0.9 if is_known else None for is_known in known]
    assert [bool(result.text) for result in results] == known


def test_a_beam_that_tuning_narrowed_is_widened_for_several_outputs():
    assert [echo().spec.search_with(nbest).beam for nbest in (1, 3)] == [1, 5]


def test_several_cores_keep_the_order(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    texts = [f"{'cat ' * (n * 7 % 11)}{n}" for n in range(40)]
    assert echo(KNOWN).generate(texts) == texts


def test_a_gpu_takes_larger_batches_than_a_cpu_unless_the_beam_is_wide():
    def largest(device, beam):
        backend = TorchBackend([SimpleNamespace(v=torch.empty(1, device=device))])
        return max(map(len, backend.batches([400] * 128, beam, 128)))

    assert (largest("cpu", 4), largest("meta", 4), largest("meta", 10)) == (62, 128, 62)


def test_a_wide_beam_gets_small_batches():
    batched = (decoding_batches([20] * 64, beam, 64, MAX_BATCH_TOKENS) for beam in (5, 100, 1000))
    assert [max(map(len, batches)) for batches in batched] == [64, 12, 1]
