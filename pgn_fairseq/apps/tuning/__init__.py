"""From a checkpoint and its validation data to a tuned checkpoint."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from tqdm import tqdm

from pgn_fairseq.apps.tuning.calibration import calibrate
from pgn_fairseq.apps.tuning.settings_search import SettingsSearch, Sweeps, cheapest
from pgn_fairseq.apps.tuning.trial import Trial, Validator
from pgn_fairseq.data.corpus.folder import Example, PreparedFolder
from pgn_fairseq.decoding import input_reader
from pgn_fairseq.decoding.backends.checkpoint import Checkpoint, task_state, write_checkpoint
from pgn_fairseq.decoding.backends.torch_backend import States, TorchBackend, on_device
from pgn_fairseq.decoding.model import Model
from pgn_fairseq.errors import PgnError
from pgn_fairseq.progress import progress_bar
from pgn_fairseq.settings.model_spec import Calibration

_MOST_EXAMPLES = 1000
_FEWEST_FOR_CONFIDENCE = 20
# Decoding a text costs about as much as training on it twice, so tuning stays the shorter of the two.
_SHARE_OF_TRAINING = 0.25
_MOST_PASSES = 12


def tune(
    checkpoint: str | Path,
    data: str | Path,
    output: str | Path,
    log: Callable[[str], None] = print,
    split: str = "valid",
    device: str = "cpu",
) -> None:
    stored = Checkpoint.read(checkpoint)
    if not Path(output).absolute().parent.is_dir() or Path(output).is_dir():
        raise PgnError(f"--output {output} must be a file in a folder that exists.")
    examples = _examples(stored, data, split)
    backend = TorchBackend([on_device(stored, device)], _cached_states(stored, len(examples)))
    model = Model(replace(stored.spec, confidence=None), backend)
    encode = model.tokenizer.encode
    lengths = [len(encode(e.source)) for e in examples], [len(encode(e.references[0])) for e in examples]
    budget = int(
        np.clip(_SHARE_OF_TRAINING * _pairs_seen(stored), len(examples), _MOST_PASSES * len(examples))
    )

    level = input_reader.logger.level
    input_reader.logger.setLevel(logging.ERROR)  # Trials truncate sources on purpose.
    try:
        with progress_bar("tuning", "texts", total=budget) as progress:
            validator = Validator(model, examples, progress)
            log_beside_bar = partial(_log_beside_bar, progress, log)
            search = SettingsSearch(validator, budget, log_beside_bar)
            search.try_all(Sweeps(model.spec, *lengths))
            best = cheapest(validator, search.best, log_beside_bar)
    finally:
        input_reader.logger.setLevel(level)
    if search.ran_out:
        log("not every setting was tried, since that would take longer than the training did")
    before, after = (validator.score(trial.rows) for trial in (search.first, best))
    outcome = f"no change gained more than noise; {validator.metric.name} is {after:.2f}"
    if search.best is not search.first:
        outcome = f"{validator.metric.name} went from {before:.2f} to {after:.2f}"
    log(f"on {len(examples):,} validation texts {outcome}\nsearch: {best.settings.as_flags()}")

    calibration = _confidence(best, stored.spec.traits.has_one_answer, log)
    spec = replace(stored.spec, search=best.settings, confidence=calibration)
    write_checkpoint(
        {**stored.state, "task_state": stored.state["task_state"] | task_state(spec, stored.encoder)}, output
    )


def _log_beside_bar(progress: tqdm, log: Callable[[str], None], message: str) -> None:
    progress.clear()
    log(message)


def _examples(stored: Checkpoint, data: str | Path, split: str) -> list[Example]:
    """The order is random but fixed, so that the first N examples are a fair sample."""
    folder = PreparedFolder(data, trained_direction=stored.languages)
    full = [e for e in folder.examples(split) if e.source.strip() and any(map(str.strip, e.references))]
    if not full:
        raise PgnError(
            f'the split "{split}" of {data} has no pair with text on both sides. Prepare it again.'
        )
    return [full[index] for index in np.random.default_rng(0).permutation(len(full))[:_MOST_EXAMPLES]]


def _cached_states(stored: Checkpoint, count: int) -> States | None:
    """A pretrained encoder's states are the same in every trial that reads as far."""
    if (encoder := stored.encoder) is None:
        return None
    states = lru_cache(count + count // 2)(lambda pieces: encoder.states(pieces).astype(np.float16))
    return lambda pieces: states(tuple(pieces))


def _pairs_seen(stored: Checkpoint) -> int:
    """The budget counts work, not seconds, so that the same command chooses the same settings."""
    cfg, history = stored.state["cfg"], stored.state["optimizer_history"]
    pairs_per_update = (cfg["dataset"]["batch_size"] or 32) * cfg["optimization"]["update_freq"][0]
    pairs_per_update *= cfg["distributed_training"]["distributed_world_size"]
    return history[-1]["num_updates"] * pairs_per_update


def _confidence(trial: Trial, has_one_answer: bool, log: Callable[[str], None]) -> Calibration | None:
    if len(trial.rated) < _FEWEST_FOR_CONFIDENCE:
        log(f"confidence is not fitted: that needs {_FEWEST_FOR_CONFIDENCE} validation texts")
        return None
    features, scores = zip(*trial.rated, strict=True)
    calibration, promised = calibrate(features, scores, is_logistic=has_one_answer)
    if calibration.says_nothing:
        log("confidence will be null: on these texts, nothing tells the good outputs from the bad ones")
        return calibration
    quarters = np.array_split(np.argsort(promised, kind="stable"), 4)
    shown = (f"{promised[rows].mean():.2f} ({np.take(scores, rows).mean():.2f})" for rows in quarters)
    reached = "the share that was right" if has_one_answer else "the ROUGE-L reached"
    log(f"confidence by quarter (and {reached}): {', '.join(shown)}")
    return calibration
