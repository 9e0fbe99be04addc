import io
import random
from dataclasses import replace

import numpy as np
import pytest
from echo import echo
from tqdm import tqdm

from pgn_fairseq.apps.tuning.calibration import calibrate
from pgn_fairseq.apps.tuning.settings_search import SettingsSearch, Sweeps, cheapest
from pgn_fairseq.apps.tuning.trial import Trial, Validator
from pgn_fairseq.data.corpus.folder import Example


def validator_of(model, examples):
    return Validator(model, examples, tqdm(total=0, file=io.StringIO()))


def fitted(target, count=40, budget=10_000, **search):
    rng, told, model = random.Random(0), [], echo(**search)
    sources = [[f"w{n}" for n in rng.sample(range(999), 20)] for _ in range(count)]
    examples = [Example(" ".join(words), [" ".join(target(words, n))]) for n, words in enumerate(sources)]
    validator = validator_of(model, examples)
    search = SettingsSearch(validator, budget, told.append)
    search.try_all(Sweeps(model.spec, [20] * count, [3] * count))
    return search, told, validator.progress.n


def test_it_finds_how_much_to_read_and_says_what_that_bought():
    search, told, _ = fitted(lambda words, _: words[:7])
    assert search.best.settings.truncate_source_at == 7
    assert told[0].startswith("--truncate-source-at 7: the mean of ROUGE-2 and -L +50.") and len(told) == 1


def test_each_rule_is_tried_turned_off():
    search = {"no_repeat_ngram_size": 2, "min_len": 5, "keep": "literals", "from_source": "numbers,names"}
    spec = echo(**search).spec
    tried = {}
    for job in ("exact", "summary"):
        all_sweeps = Sweeps(replace(spec, job=job), [20], [3])
        sweeps = [sweep for sweeps_of in all_sweeps.by_setting for sweep in sweeps_of(spec.search)]
        tried[job] = [change for sweep in sweeps for change in sweep.changes]
        assert all(
            off in tried[job] for off in ({"no_repeat_ngram_size": 0}, {"min_len": 1}, {"keep": "none"})
        )
    assert {"from_source": "none"} in tried["exact"]
    assert [change for change in tried["summary"] if "from_source" in change] == [{"from_source": "numbers"}]


def test_a_rule_that_costs_is_turned_off():
    model = echo("a b", no_repeat_ngram_size=1)
    model.spec = replace(model.spec, job="exact")
    examples = [Example(f"a w{n} a b", [f"a w{n} a b"]) for n in range(40)]
    search = SettingsSearch(validator_of(model, examples), 10_000, lambda _: None)
    search.try_all(Sweeps(model.spec, [4] * 40, [4] * 40))
    assert search.best.settings.no_repeat_ngram_size == 0


def test_the_shortest_list_and_the_narrowest_beam_that_lose_nothing_are_taken(monkeypatch):
    model, told = echo(" ".join(f"w{n}" for n in range(9000))), []
    decode = model.decode

    def decode_worse_if_too_cheap(readings, settings):
        loses = 0 < settings.shortlist < 2000 or settings.beam < 2
        return decode(readings, replace(settings, beam=1, max_len_b=1 if loses else 9))

    monkeypatch.setattr(model, "decode", decode_worse_if_too_cheap)
    validator = validator_of(model, [Example(f"a w{n}", [f"a w{n}"]) for n in range(200)])
    validator.extend(first := Trial(replace(model.spec.search, beam=5)), 200)
    settings = cheapest(validator, first, told.append).settings
    assert (settings.shortlist, settings.beam) == (2000, 2)
    assert "times as fast as with 9,004 words and a beam of 5" in told[0]


def test_a_gain_within_noise_is_not_kept():
    search, told, _ = fitted(lambda words, n: words[:12] if n < 21 else words)
    assert search.best is search.first and not told


def test_too_few_examples_change_nothing_and_the_budget_holds():
    search, _, spent = fitted(lambda words, _: words[:7], count=10)
    assert search.best is search.first and spent == 10
    search, _, spent = fitted(lambda words, _: words[:7], budget=100)
    assert (search.ran_out, spent, search.best.settings.truncate_source_at) == (True, 80, 12)


def test_confidence_follows_a_true_sign_and_ignores_noise():
    rng = np.random.default_rng(0)
    true, noise = rng.random((2, 500))
    signs = [{"true": a, "noise": b, "constant": 1.0} for a, b in zip(true, noise, strict=True)]
    calibration, promised = calibrate(signs, 0.2 + 0.5 * true + rng.normal(0, 0.05, 500), is_logistic=False)
    assert calibration.weights == pytest.approx({"true": 0.5, "noise": 0, "constant": 0}, abs=0.03)
    assert promised == pytest.approx(0.2 + 0.5 * true, abs=0.03)


def test_without_any_true_sign_every_output_is_promised_the_mean():
    scores = np.random.default_rng(0).random(25)
    calibration, promised = calibrate([{"constant": 1.0}] * 25, scores, is_logistic=False)
    assert promised == pytest.approx(np.full(25, scores.mean())) and calibration.says_nothing


def test_for_an_exact_job_confidence_is_the_chance_of_being_right():
    rng = np.random.default_rng(0)
    sign = rng.normal(size=2000)
    chance = 1 / (1 + np.exp(-1 - 2 * sign))
    calibration, promised = calibrate(
        [{"sign": x} for x in sign], rng.random(2000) < chance, is_logistic=True
    )
    assert calibration.is_logistic and not calibration.says_nothing
    assert promised == pytest.approx(chance, abs=0.05)


def test_with_few_texts_and_many_idle_features_the_models_doubt_is_not_shrunk():
    slopes = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        signs = [
            dict(zip(["log_doubt", *"abcdefghijklmn"], row, strict=True))
            for row in rng.normal(size=(150, 15))
        ]
        right = [rng.random() < 1 / (1 + np.exp(2 * sign["log_doubt"])) for sign in signs]
        slopes.append(calibrate(signs, right, is_logistic=True)[0].weights["log_doubt"])
    assert np.mean(slopes) == pytest.approx(-2, abs=0.2)


def test_a_model_that_was_always_right_is_trusted_only_where_it_is_as_sure_as_it_was():
    signs = [{"mean_log_prob": -0.1 - n / 1000, "least_log_prob": -0.2} for n in range(101)]
    calibration, promised = calibrate(signs, [1.0] * 101, is_logistic=True)
    assert promised.min() > 0.99 and not calibration.says_nothing
    assert calibration.floors == pytest.approx({"mean_log_prob": -0.2, "least_log_prob": -0.2})
