"""Prepare, train, tune, export and report. Each step is skipped if its result is up to date."""

import shlex
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

from pgn_fairseq import load
from pgn_fairseq.corpus.folder import PreparedFolder
from pgn_fairseq.corpus.manifest import MANIFEST, checksum
from pgn_fairseq.corpus.prepare import PrepareConfig, prepare
from pgn_fairseq.errors import PgnError
from pgn_fairseq.files import whole_file
from pgn_fairseq.spec.bounds import flag
from pgn_fairseq.workflow.encoder_choice import AUTO, NONE, choose_encoder
from pgn_fairseq.workflow.evaluation import evaluate
from pgn_fairseq.workflow.fairseq_process import by_name, check_flags, run_fairseq
from pgn_fairseq.workflow.inputs import Pairs, as_paths
from pgn_fairseq.workflow.report import render_report, verdict
from pgn_fairseq.workflow.run_folder import RunFolder
from pgn_fairseq.workflow.training_log import TrainingLog

# These change when a run ends or what it logs, and not what it learns.
_HARMLESS_FLAGS = {"--max-epoch", "--max-update", "--patience", "--stop-time-hours", "--log-interval"}


def train(
    splits: Mapping[str, Pairs],
    out: Path,
    config: PrepareConfig,
    encoder: str = AUTO,
    flags: Sequence[str] = (),
    tell: Callable[[str], None] = print,
) -> RunFolder:
    """`splits` has "train", and may have "valid" and "test". `flags` go to fairseq-train."""
    check_flags(flags)
    run = RunFolder(out)
    with tempfile.TemporaryDirectory() as scratch:
        paths = {name: as_paths(pairs, Path(scratch, f"{name}.jsonl")) for name, pairs in splits.items()}
        with run.claimed():
            steps = _Steps(run, tell)
            steps.prepare(paths, config)
            steps.settle_encoder(encoder, by_name(flags))
            steps.train(list(flags))
            steps.make(run.tuned, run.best, steps.tune)
            steps.make(run.model, run.tuned, steps.export)
            steps.make(run.report, run.tuned, steps.report)
    tell(f"\nOpen {run.report} to judge the model. To use it: pgn serve {shlex.quote(str(run.model))}")
    return run


@dataclass
class _Steps:
    run: RunFolder
    tell: Callable[[str], None]

    def prepare(self, paths: Mapping[str, Sequence[str]], config: PrepareConfig) -> None:
        run = self.run
        if run.has_weights:
            self._check_data(paths, config)
            return
        splits = [word for name, own in paths.items() for word in (flag(name), *own)]
        self._announce("prepare", *splits, *_as_flags(config), "--out", run.data)
        # Its last line tells how to train, which is about to happen.
        prepare(paths, run.data, config, lambda message: self.tell(message.partition("\n\nNext: ")[0]))
        run.log.unlink(missing_ok=True)
        run.record.data, run.record.finished = checksum(run.data / MANIFEST), False
        run.save()

    def _check_data(self, paths: Mapping[str, Sequence[str]], config: PrepareConfig) -> None:
        """By preparing again. A file's bytes can change while its pairs do not, and a pipe has no date."""
        run, again = self.run, self.run.path / ".data-again"
        try:
            prepare(paths, again, config, lambda message: None)
            if checksum(again / MANIFEST) != run.record.data:
                raise PgnError(
                    f"the pairs, or the flags that read them, are not those that {run.path} was trained on. "
                    "It is untouched. Name a new --out; to build on this model there, add: "
                    f"-- --finetune-from-model {shlex.quote(str(run.best))}"
                )
            if not run.data.exists():
                again.rename(run.data)
        finally:
            shutil.rmtree(again, ignore_errors=True)
        self.tell(f"Carrying on in {run.path}, whose data is unchanged.")

    def settle_encoder(self, asked: str, flags: dict[str, str]) -> None:
        record, named = self.run.record, None if asked in (AUTO, NONE) else asked
        if self.run.has_weights:
            if asked != AUTO and named != record.encoder:
                raise PgnError(
                    f"{self.run.path} was started with --pretrained-encoder {record.encoder or NONE}. "
                    "Leave the flag out, or name a new --out."
                )
            return
        # Another architecture or an earlier model has decided already.
        is_open = flags.get("--arch", flags.get("-a", "pgn_gru")) == "pgn_gru" and not (
            flags.keys() & {"--finetune-from-model", "--restore-file", "--continue-once"}
        )
        chooses = asked == AUTO and is_open
        record.encoder = choose_encoder(PreparedFolder(self.run.data), self.tell) if chooses else named
        self.run.save()

    def train(self, flags: list[str]) -> None:
        run, record = self.run, self.run.record
        now, then = by_name(flags), by_name(record.flags)
        changed = {name for name, value in now.items() if run.has_weights and then.get(name) != value}
        if record.finished and not changed:
            self.tell("Training has finished. To train on, add for example: -- --max-epoch 50")
            return
        if run.has_weights and not run.last.exists():
            raise PgnError(f"{run.last} is gone, so training cannot carry on. Name a new --out.")
        if changed:
            self.tell(f"Changed since the last time: {', '.join(sorted(changed))}.")
        if not run.has_weights:
            record.flags = flags
            run.save()
        before = _last_saved(run)
        try:
            run_fairseq(run, flags, self.tell)
        finally:
            if trained := _last_saved(run) != before:
                # fairseq-train keeps the flags that a run was started with.
                record.flags, record.finished = record.flags + flags * bool(changed), False
                run.save()
        if not trained and (idle := changed - _HARMLESS_FLAGS):
            raise PgnError(
                f"{run.path} had finished training, so {', '.join(sorted(idle))} changed nothing. "
                "Name a new --out to start afresh, or raise --max-epoch to train on."
            )
        if not trained:
            self.tell("No training was left to do.")
        record.finished = True
        run.save()

    def make(self, product: Path, source: Path, step: Callable[[], None]) -> None:
        made_from = self.run.record.made_from
        # fairseq's checkpoints may have been deleted to make room.
        stamp = checksum(source) if source.exists() else made_from.get(product.name, 0)
        if made_from.get(product.name) != stamp or not product.exists():
            step()
            made_from[product.name] = stamp
            self.run.save()

    def tune(self) -> None:
        from pgn_fairseq.tuning.tune import tune

        self._announce("tune", self.run.best, self.run.data, "--output", self.run.tuned)
        tune(self.run.best, self.run.data, self.run.tuned, tell=self.tell)

    def export(self) -> None:
        from pgn_fairseq.backends.export import export

        self._announce("export", self.run.tuned, "--output", self.run.model)
        export(self.run.tuned, self.run.model)

    def report(self) -> None:
        """On the exported model, since that is the one that will be used."""
        run = self.run
        found = evaluate(load(run.model), PreparedFolder(run.data))
        log = run.log.read_text(encoding="utf-8", errors="replace") if run.log.exists() else ""
        page = render_report(run, found, list(TrainingLog(log.split("\n")).epochs.values()))
        with whole_file(run.report) as scratch:
            scratch.write_text(page, encoding="utf-8")
        self.tell("\n" + " ".join(verdict(found)))

    def _announce(self, *words: object) -> None:
        self.tell(f"\n$ pgn {shlex.join(map(str, words))}")


def _last_saved(run: RunFolder) -> int | None:
    return checksum(run.last) if run.last.exists() else None


def _as_flags(config: PrepareConfig) -> list[str]:
    words = []
    for setting in fields(config):
        if (value := getattr(config, setting.name)) is True:
            words.append(flag(setting.name))
        elif value is not None and value != setting.default:
            for one in value if isinstance(value, list | tuple) else [value]:
                words += [flag(setting.name), str(one)]
    return words
