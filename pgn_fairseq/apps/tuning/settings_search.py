"""Choosing search settings on validation data, one setting at a time and within a budget."""

from collections.abc import Callable
from dataclasses import replace

from pgn_fairseq.apps.tuning.sweeps import Benefit, Sweep, Sweeps
from pgn_fairseq.apps.tuning.trial import MOST_LIKELY_LOSS, TEXTS_AT_A_TIME, Trial, Validator
from pgn_fairseq.settings.flags import as_flags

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
