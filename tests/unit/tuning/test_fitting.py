import random

import numpy as np
import pytest
from echo import echo
from tqdm import tqdm

from pgn_fairseq.corpus.folder import Example
from pgn_fairseq.tuning.calibration import calibrate
from pgn_fairseq.tuning.fit import Fitting
from pgn_fairseq.tuning.moves import Moves
from pgn_fairseq.tuning.trial import Judge


def fitted(target, count=40, budget=10_000):
    rng, told, model = random.Random(0), [], echo()
    sources = [[f"w{n}" for n in rng.sample(range(999), 20)] for _ in range(count)]
    examples = [Example(" ".join(words), [" ".join(target(words, n))]) for n, words in enumerate(sources)]
    with open("/dev/null", "w") as nowhere:
        progress = tqdm(total=budget, file=nowhere)
        fitting = Fitting(Judge(model, examples), progress, told.append)
        fitting.try_all(Moves(model.spec, [20] * count, [3] * count))
        progress.close()
    return fitting, told, progress.n


def test_it_finds_how_much_to_read_and_says_what_that_bought():
    fitting, told, _ = fitted(lambda words, _: words[:7])
    assert fitting.best.settings.truncate_source_at == 7
    assert told[0].startswith("--truncate-source-at 7: mean ROUGE +49.") and len(told) == 1


def test_a_gain_within_noise_is_not_kept():
    fitting, told, _ = fitted(lambda words, n: words[:12] if n < 21 else words)
    assert fitting.best is fitting.first and not told


def test_too_few_examples_change_nothing_and_the_budget_holds():
    fitting, _, spent = fitted(lambda words, _: words[:7], count=10)
    assert fitting.best is fitting.first and spent == 10
    fitting, _, spent = fitted(lambda words, _: words[:7], budget=100)
    assert (fitting.ran_out, spent, fitting.best.settings.truncate_source_at) == (True, 80, 12)


def test_confidence_follows_a_true_sign_and_ignores_noise():
    rng = np.random.default_rng(0)
    true, noise = rng.random((2, 500))
    signs = [{"true": a, "noise": b, "constant": 1.0} for a, b in zip(true, noise, strict=True)]
    calibration, promised = calibrate(signs, 0.2 + 0.5 * true + rng.normal(0, 0.05, 500))
    assert calibration.weights == pytest.approx({"true": 0.5, "noise": 0, "constant": 0}, abs=0.03)
    assert promised == pytest.approx(0.2 + 0.5 * true, abs=0.03)


def test_without_any_true_sign_every_output_is_promised_the_mean():
    scores = np.random.default_rng(0).random(25)
    _, promised = calibrate([{"constant": 1.0}] * 25, scores)
    assert promised == pytest.approx(np.full(25, scores.mean()))
