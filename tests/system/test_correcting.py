"""A corrector, trained for real on made-up texts that repeat no word, mend slips and hide names."""

import json
import random
from pathlib import Path

import pytest
from commands import run
from conftest import prepare

import pgn_fairseq
from pgn_fairseq.decoding.export import export

RNG = random.Random(0)
WORDS = [first + last for first in "bdfgklmpst" for last in ("ag", "ib", "ol", "un", "ek")]
NAMES = [f"{word}{other}ina".title() for word in WORDS[:10] for other in WORDS[:10]]
SLIPS = {"tmrw": "tomorrow", "btw": "by the way", "gud": "good"}  # Each stands in one pair only.


def made_up(count):
    texts = (RNG.sample([*WORDS, *"0123456789"], RNG.randint(3, 12)) for _ in range(count))
    return [(" ".join(words),) * 2 for words in texts]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("correcting")
    slips = [(f"bag {old} dib fol gun", f"bag {new} dib fol gun") for old, new in SLIPS.items()]
    names = [(f"{text} to {name}", f"{text} to someone") for (text, _), name in zip(made_up(100), NAMES)]  # noqa: B905
    data = prepare(folder / "data", train=made_up(900) + slips + names, valid=made_up(30))
    flags = "--embed-dim 32 --hidden-dim 32 --batch-size 20 --max-epoch 8 --lr 0.01 --warmup-updates 20"
    run(f"fairseq-train {data} --arch pgn_gru {flags} --save-dir {folder}")
    export(folder / "checkpoint_last.pt", folder / "model")
    return folder


@pytest.fixture(scope="module", params=["checkpoint_last.pt", "model"])
def model(folder, request):
    return pgn_fairseq.load(folder / request.param)


def test_any_run_of_repeated_words_and_digits_is_copied_exactly(model):
    rng, texts = random.Random(1), ["bag dib 4 4 4 4 1", " ".join(["7"] * 11), "bag dib bag dib bag dib bag"]
    for _ in range(100):
        runs = ([word] * rng.randint(1, 5) for word in rng.choices([*WORDS[:5], "new", *"417"], k=3))
        texts.append(" ".join(word for words in runs for word in words))
    assert model.generate(texts) == texts


def test_an_edit_is_learnt_from_one_example(model):
    assert model.generate(["sek tmrw 4 kol", "btw mun gud"]) == ["sek tomorrow 4 kol", "by the way mun good"]


def test_the_names_that_it_hides_are_nowhere_in_the_model(folder, model):
    stored = (folder / "model/model.json").read_text(encoding="utf-8").lower()
    assert not [name for name in NAMES if name.lower() in stored]
    assert model.generate(["bag dib to Zofia"]) == ["bag dib to someone"]


def test_a_long_text_is_corrected_in_parts_and_keeps_its_layout(model):
    endless = " ".join(random.Random(2).choices(WORDS, k=200))
    text = f"- bag tmrw dib\n  - 4 4 fol\n\n{endless}"
    (result,) = model.results([text])
    assert (result.text, result.truncated) == (text.replace("tmrw", "tomorrow"), False)
    assert "dropped" not in result.warnings


def test_an_output_that_loses_words_says_so(model):
    (result,) = model.results(["bag dib fol gun kek"], max_len_b=3)
    assert len(result.text.split()) == 3 and "dropped" in result.warnings


@pytest.mark.usefixtures("scratch")
def test_pgn_score_counts_the_edits_and_tries_a_word_list():
    texts = {
        "source": ["u r at the old inn", "r u at the new inn", "we r in the old inn too"],
        "reference": ["you are at the old inn", "are you at the new inn", "we are in the old inn too"],
        "output": ["you are at the old inn", "r you at the new inn", "we our in the old inn too"],
    }
    for name, lines in texts.items():
        Path(name).write_text("\n".join(lines) + "\n")
    report = json.loads(run("pgn score output --reference reference --source source --json").out)
    assert [report[f"edit_{name}"] for name in ("precision", "recall")] == [75, 60]
    assert report["edit_f1"] == pytest.approx(100 * 6 / 9)
    assert "word list" in report["baseline"]["name"] and report["baseline"]["exact"] == 100
