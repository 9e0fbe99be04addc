"""Making the search cheaper where that costs nothing: the shortest list of words and the narrowest beam."""

import time
from collections.abc import Callable
from dataclasses import replace

from pgn_fairseq.apps.tuning.trial import MOST_LIKELY_LOSS, TEXTS_AT_A_TIME, Trial, Validator
from pgn_fairseq.settings.search import SearchSettings

_SHORTLISTS = (1000, 2000, 4000, 8000, 16_000)
_BEAMS = (3, 2, 1)
_FEWEST_EXAMPLES = 200  # With fewer, a loss in one text of two hundred would pass unseen.
_MOST_LOSS = 0.1
_TEXTS_TIMED = 64


def cheapest(validator: Validator, best: Trial, log: Callable[[str], None]) -> Trial:
    """The trial that takes the least work and scores as `best` does."""
    if len(validator.examples) < _FEWEST_EXAMPLES:
        return best
    size, chosen = len(validator.model.spec.vocabulary), best
    for shortlist in _SHORTLISTS:
        if shortlist > best.settings.words_scored(size) / 2:  # A longer list would save too little.
            break
        if trial := _if_no_worse(validator, replace(best.settings, shortlist=shortlist), best):
            chosen = trial
            break
    for beam in _BEAMS:
        if beam >= chosen.settings.beam:
            continue
        if not (trial := _if_no_worse(validator, replace(chosen.settings, beam=beam), best)):
            break
        chosen = trial
    if chosen is not best:
        before, after = best.settings, chosen.settings
        speed = _seconds(validator, before) / _seconds(validator, after)
        log(
            f"--shortlist {after.shortlist} --beam {after.beam}: decoding is {speed:.1f} times as fast as "
            f"with {before.words_scored(size):,} words and a beam of {before.beam}; "
            f"{validator.metric.name} {validator.gain(chosen, best)[0]:+.2f}"
        )
    return chosen


def _if_no_worse(validator: Validator, settings: SearchSettings, best: Trial) -> Trial | None:
    trial, size = Trial(settings), len(validator.examples)
    validator.progress.set_postfix_str(
        f"--shortlist {settings.shortlist} --beam {settings.beam}", refresh=False
    )
    for start in range(0, size, TEXTS_AT_A_TIME):
        validator.extend(trial, min(start + TEXTS_AT_A_TIME, size))
        gain, error = validator.gain(trial, best)
        if gain + error < -_MOST_LOSS:
            return None
    loses_nothing = gain >= -_MOST_LOSS and gain - error >= -MOST_LIKELY_LOSS
    return trial if loses_nothing and validator.repeats_no_more(trial, best) else None


def _seconds(validator: Validator, settings: SearchSettings) -> float:
    model, start = validator.model, time.perf_counter()
    sources = (example.source for example in validator.examples[:_TEXTS_TIMED])
    model.decode([model.read(source, "a validation text", settings) for source in sources], settings)
    return time.perf_counter() - start
