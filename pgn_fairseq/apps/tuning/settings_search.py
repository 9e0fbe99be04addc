"""Choosing search settings on validation data: the best within a budget, and then the cheapest as good."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from pgn_fairseq.apps.tuning.trial import MOST_LIKELY_LOSS, TEXTS_AT_A_TIME, Trial, Validator
from pgn_fairseq.settings.flags import as_flags
from pgn_fairseq.settings.model_spec import ModelSpec
from pgn_fairseq.settings.search import SearchSettings


class Benefit(Enum):
    """What a change brings besides its score. A change with a benefit is kept at a tie."""

    NONE = auto()
    SHORTER = auto()  # The words that make a summary longer are the ones that are most often garbled.
    FASTER = auto()


class Sweep(NamedTuple):
    changes: list[dict[str, Any]]  # Values of one setting, each further in one direction.
    benefit: Benefit = Benefit.NONE

    @property
    def names(self) -> set[str]:
        return {name for change in self.changes for name in change}


class Sweeps:
    def __init__(self, spec: ModelSpec, source_lengths: list[int], target_lengths: list[int]) -> None:
        self._spec, self._source_lengths, self._target_lengths = spec, source_lengths, target_lengths
        self._if_shorter = Benefit.SHORTER if spec.traits.is_brief else Benefit.NONE
        # The budget may run out, so the settings that usually buy the most come first.
        if spec.traits.is_brief:
            self.by_setting = [
                self._source_length, self._end_margin, self._least_length, self._rules_off, self._copy_bias,
                self._blocking, self._most_length,
            ]  # fmt: skip
        else:
            self.by_setting = [self._rules_off, self._end_margin, self._copy_bias, self._most_length]

    def _rules_off(self, current: SearchSettings) -> Iterator[Sweep]:
        if current.no_repeat_ngram_size:
            yield Sweep([{"no_repeat_ngram_size": 0}])
        if current.min_len > 1:
            yield Sweep([{"min_len": 1}], self._if_shorter)
        if current.keep != "none":
            yield Sweep([{"keep": "none"}])
        # No score makes up for a summary that invents a number.
        required = current.source_kinds & {"numbers"} if self._spec.traits.has_outside_facts else frozenset()
        for kind in sorted(current.source_kinds - required):
            yield Sweep([{"from_source": ",".join(sorted(current.source_kinds - {kind})) or "none"}])
        if len(current.source_kinds - required) > 1:
            yield Sweep([{"from_source": ",".join(required) or "none"}])

    def _source_length(self, current: SearchSettings) -> Iterator[Sweep]:
        usual = min(np.median(self._source_lengths), current.truncate_source_at or np.inf)
        cuts = (round(usual * share) for share in (0.6, 0.35, 0.2))
        yield Sweep(
            [{"truncate_source_at": cut} for cut in cuts if cut >= 1.5 * np.median(self._target_lengths)],
            Benefit.FASTER,
        )

    def _end_margin(self, current: SearchSettings) -> Iterator[Sweep]:
        higher = [{"end_margin": current.end_margin + step} for step in (1, 2, 3)]
        lower = [{"end_margin": current.end_margin - step} for step in (1, 2) if current.end_margin >= step]
        yield Sweep(higher)
        yield Sweep(lower, self._if_shorter)

    def _least_length(self, current: SearchSettings) -> Iterator[Sweep]:
        lengths = sorted({int(length) for length in np.percentile(self._target_lengths, [30, 55])})
        yield Sweep(
            [{"min_len": length} for length in lengths if current.min_len < length <= current.max_len_b]
        )

    def _copy_bias(self, current: SearchSettings) -> Iterator[Sweep]:
        if self._spec.network.no_copy:
            return
        for sign in (1, -1):
            yield Sweep([{"copy_bias": current.copy_bias + sign * step} for step in (0.75, 1.5)])

    def _blocking(self, current: SearchSettings) -> Iterator[Sweep]:
        size = current.no_repeat_ngram_size
        yield Sweep([{"no_repeat_ngram_size": smaller} for smaller in range((size or 5) - 1, 0, -1)])
        yield Sweep([{"no_repeat_ngram_size": size + 1}] if size else [])

    def _most_length(self, current: SearchSettings) -> Iterator[Sweep]:
        longest = max(self._target_lengths)
        if not self._spec.traits.reads_in_parts and current.min_len <= longest < current.max_len_b / 2:
            yield Sweep([{"max_len_b": longest}])


_SIGNIFICANT = 2.0  # In standard errors.
_LEAST_GAIN = 0.1
_FEWEST_EXAMPLES = 30  # With fewer, a standard error is itself noise.


class SettingsSearch:
    def __init__(self, validator: Validator, budget: int, log: Callable[[str], None]) -> None:
        """`budget` is the most texts to decode, over all trials."""
        self._validator, self._budget, self._tell = validator, budget, log
        self._size = len(validator.examples)
        self.ran_out = False
        self.first = self.best = Trial(validator.model.spec.search)
        validator.extend(self.first, self._size)

    def try_all(self, all_sweeps: Sweeps) -> None:
        if self._size < _FEWEST_EXAMPLES:
            self._tell(f"no other search is tried: that needs {_FEWEST_EXAMPLES} validation texts")
            return
        for sweeps_of in all_sweeps.by_setting:
            start = self.best.settings
            for sweep in sweeps_of(start):
                # The sweeps of one setting lead in opposite directions, so the first that helps decides.
                if all(getattr(self.best.settings, name) == getattr(start, name) for name in sweep.names):
                    self._run_sweep(sweep)

    def _run_sweep(self, sweep: Sweep) -> None:
        """Go on while the score rises, and then decide whether the best value is worth keeping."""
        leader, leading_flags = self.best, None
        for change in sweep.changes:
            if self._validator.texts_decoded + self._size > self._budget:
                self.ran_out = True
                break
            flags = " ".join(as_flags(change))
            self._validator.progress.set_postfix_str(flags, refresh=False)
            trial = Trial(replace(self.best.settings, **change))
            gain, error = self._race(trial, leader, may_tie=sweep.benefit is not Benefit.NONE)
            is_better = gain > 0 or (sweep.benefit is Benefit.SHORTER and self._ties_and_is_shorter(trial))
            if is_better and self._validator.repeats_no_more(trial, self.best):
                leader, leading_flags = trial, flags
            elif sweep.benefit is not Benefit.FASTER or gain < -error:
                break
        if leading_flags:
            self._keep_if_worthwhile(leader, leading_flags, sweep.benefit)

    def _keep_if_worthwhile(self, trial: Trial, flags: str, benefit: Benefit) -> None:
        gain, error = self._validator.gain(trial, self.best)
        if gain >= max(_SIGNIFICANT * error, _LEAST_GAIN):
            remark = ""
        elif benefit is Benefit.SHORTER and self._ties_and_is_shorter(trial):
            remark = ", which is a tie, and the outputs are shorter"
        elif benefit is Benefit.FASTER and gain >= _LEAST_GAIN and gain - error >= -MOST_LIKELY_LOSS:
            remark = ", which is at least a tie, and decoding is faster"
        else:
            return
        self._tell(f"{flags}: {self._validator.metric.name} {gain:+.2f} (standard error {error:.2f}){remark}")
        self.best = trial

    def _ties_and_is_shorter(self, trial: Trial) -> bool:
        if len(trial.outputs) < self._size:
            return False
        gain, error = self._validator.gain(trial, self.best)
        return gain >= -error and sum(map(len, trial.outputs)) < sum(map(len, self.best.outputs))

    def _race(self, trial: Trial, rival: Trial, may_tie: bool) -> tuple[float, float]:
        """The trial's gain and its standard error. Each round doubles the texts, unless the trial trails."""
        stop = min(TEXTS_AT_A_TIME, self._size)
        while True:
            self._validator.extend(trial, stop)
            gain, error = self._validator.gain(trial, rival)
            if may_tie:
                trails = gain < -error
            else:  # The first round is noisy, so it forgives a small loss.
                trails = gain <= (-error / 2 if stop == TEXTS_AT_A_TIME else 0)
            if stop == self._size or trails:
                return gain, error
            stop = min(2 * stop, self._size)


_SHORTLISTS = (1000, 2000, 4000, 8000, 16_000)
_BEAMS = (3, 2, 1)
_FEWEST_TO_CHEAPEN = 200  # With fewer, a loss in one text of two hundred would pass unseen.
_MOST_LOSS = 0.1
_TEXTS_TIMED = 64


def cheapest(validator: Validator, best: Trial, log: Callable[[str], None]) -> Trial:
    """The trial that takes the least work and scores as `best` does."""
    if len(validator.examples) < _FEWEST_TO_CHEAPEN:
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
