"""One set of search settings, tried on validation texts."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from tqdm import tqdm

from pgn_fairseq.data.corpus.folder import Example
from pgn_fairseq.decoding.model import Model
from pgn_fairseq.decoding.trust import features
from pgn_fairseq.scoring.measures import JobMetric
from pgn_fairseq.scoring.units import repeated_ngram_rate
from pgn_fairseq.settings.search import SearchSettings

_RESAMPLES = 200
TEXTS_AT_A_TIME = 128
# A cheaper search is taken only if it loses no more than this, with one standard error added to the loss.
MOST_LIKELY_LOSS = 0.3


class Validator:
    """Scores trials by the metric of the model's job."""

    def __init__(self, model: Model, examples: Sequence[Example], progress: tqdm) -> None:
        self.model, self.examples, self.progress = model, examples, progress
        self.texts_decoded = 0
        self._references = [list(example.references) for example in examples]
        self.metric = JobMetric(model.spec.job, self._references, model.tokenizer.options.lowercase)
        self._repeats = repeated_ngram_rate(texts[0] for texts in self._references)

    def extend(self, trial: "Trial", stop: int) -> None:
        """Decode and score the examples up to `stop`."""
        while (start := len(trial.outputs)) < stop:
            self._decode(trial, min(start + TEXTS_AT_A_TIME, stop))
            self.texts_decoded += len(trial.outputs) - start
            # The trials of cheaper searches come on top of the budget, which is the bar's first total.
            self.progress.total = max(self.progress.total, self.texts_decoded)
            self.progress.update(len(trial.outputs) - start)

    def _decode(self, trial: "Trial", stop: int) -> None:
        model, start = self.model, len(trial.outputs)
        tokenized_inputs = [
            model.read(e.source, "a validation text", trial.settings) for e in self.examples[start:stop]
        ]
        decodings = model.decode(tokenized_inputs, trial.settings)
        references = self._references[start:stop]
        outputs = [
            model.result(*pair, trial.settings).text for pair in zip(tokenized_inputs, decodings, strict=True)
        ]
        trial.outputs += outputs
        trial.rows += self.metric.rows(outputs, references)
        for parts, output, wanted in zip(decodings, outputs, references, strict=True):
            if len(parts) == 1 and parts[0].outputs[0].tokens and not parts[0].passed_through:
                trial.rated.append((features(parts[0]), self.metric.quality(output, wanted)))

    def score(self, rows: np.ndarray | list[Sequence[float]]) -> float:
        return self.metric.from_totals(np.sum(rows, 0).tolist())

    def repeats_no_more(self, new: "Trial", old: "Trial") -> bool:
        """A score that is bought with repetition does not count."""
        return repeated_ngram_rate(new.outputs) <= max(self._repeats, repeated_ngram_rate(old.outputs))

    def gain(self, new: "Trial", old: "Trial") -> tuple[float, float]:
        """The gain on the examples that `new` has decoded, and its bootstrap standard error."""
        new_rows = np.array(new.rows)
        old_rows = np.array(old.rows[: len(new.rows)])
        resamples = np.random.default_rng(0).integers(len(new_rows), size=(_RESAMPLES, len(new_rows)))
        gains = [self.score(new_rows[drawn]) - self.score(old_rows[drawn]) for drawn in resamples]
        return self.score(new_rows) - self.score(old_rows), float(np.std(gains))


@dataclass
class Trial:
    settings: SearchSettings
    outputs: list[str] = field(default_factory=list)
    rows: list[Sequence[float]] = field(default_factory=list)  # Counts that add up to the score.
    # Confidence is fitted to these.
    rated: list[tuple[dict[str, float], float]] = field(default_factory=list)  # Features and quality.
