"""Choosing search settings, one at a time and within a budget."""

from collections.abc import Callable
from dataclasses import replace

from tqdm import tqdm

from pgn_fairseq.scoring.ngrams import repeated_ngram_rate
from pgn_fairseq.spec.bounds import flag
from pgn_fairseq.tuning.moves import Ladder, Moves
from pgn_fairseq.tuning.trial import Judge, Trial

_BEYOND_NOISE = 2.0  # Standard errors.
_LEAST_GAIN = 0.1
_FEWEST_EXAMPLES = 30  # With fewer, a standard error is itself noise.
_FIRST_LOOK = 128
_STEP = 128


class Fitting:
    def __init__(self, judge: Judge, progress: tqdm, tell: Callable[[str], None]) -> None:
        """The total of `progress` is the budget, in texts decoded."""
        self._judge, self._progress, self._tell = judge, progress, tell
        self._size, self._spent = len(judge.examples), 0
        self.ran_out = False
        self.first = self.best = Trial(judge.model.spec.search)
        self._run(self.first, self._size)

    def try_all(self, moves: Moves) -> None:
        if self._size < _FEWEST_EXAMPLES:
            self._tell(f"no other search is tried: that needs {_FEWEST_EXAMPLES} validation texts")
            return
        for knob in moves.knobs:
            any(map(self._climb, knob(self.best.settings)))

    def _climb(self, ladder: Ladder) -> bool:
        """Go on in one direction while the score rises. Keep the top if it is beyond noise."""
        top, chosen = self.best, None
        for change in ladder.changes:
            if self._spent + self._size > self._progress.total:
                self.ran_out = True
                break
            self._progress.set_postfix_str(shown := " ".join(f"{flag(n)} {v:g}" for n, v in change.items()))
            trial = Trial(replace(self.best.settings, **change))
            gain, error = self._race(trial, top)
            if gain > 0 and self._repeats_no_more(trial):
                top, chosen = trial, shown
            elif not ladder.may_dip or gain < -error:
                break
        if chosen is None:
            return False
        gain, error = self._judge.gain(top, self.best)
        if gain < max(_BEYOND_NOISE * error, _LEAST_GAIN):
            return False
        self._tell(f"{chosen}: {self._judge.name} {gain:+.2f} (standard error {error:.2f})")
        self.best = top
        return True

    def _race(self, trial: Trial, rival: Trial) -> tuple[float, float]:
        """The gain and its standard error. A trial that trails is given up early."""
        stop = min(_FIRST_LOOK, self._size)
        while True:
            self._run(trial, stop)
            gain, error = self._judge.gain(trial, rival)
            if stop == self._size or gain <= (-error / 2 if stop == _FIRST_LOOK else 0):
                return gain, error
            stop = min(2 * stop, self._size)

    def _repeats_no_more(self, trial: Trial) -> bool:
        """A score that is bought with repetition does not count."""
        allowed = max(self._judge.repeats, repeated_ngram_rate(self.best.outputs))
        return repeated_ngram_rate(trial.outputs) <= allowed

    def _run(self, trial: Trial, stop: int) -> None:
        while (done := len(trial.outputs)) < stop:
            self._judge.extend(trial, min(done + _STEP, stop))
            self._spent += len(trial.outputs) - done
            self._progress.update(len(trial.outputs) - done)
