"""Prepare, train, tune, export and report. Each step is skipped if its result is up to date."""

import shlex
import shutil
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from pgn_fairseq import load
from pgn_fairseq.apps.training.choices import (
    AUTO,
    NONE,
    EncoderChoice,
    choose_encoder,
    choose_job,
    choose_metric,
    finetuning_flags,
)
from pgn_fairseq.apps.training.distilling import Candidate, Distilled, labelled, new_texts
from pgn_fairseq.apps.training.evaluation import evaluate, verdict
from pgn_fairseq.apps.training.fairseq_process import by_name, check_flags, run_fairseq, without_encoder_flags
from pgn_fairseq.apps.training.report_page import render_report
from pgn_fairseq.apps.training.resuming import check_data, clear_damage, is_whole_export, restore_last
from pgn_fairseq.apps.training.run_folder import RunFolder, RunRecord
from pgn_fairseq.apps.training.training_log import epochs_of
from pgn_fairseq.data.corpus.files import PREPARED
from pgn_fairseq.data.corpus.folder import PreparedFolder
from pgn_fairseq.data.corpus.shards import Data
from pgn_fairseq.data.defaults.profile import CorpusProfile
from pgn_fairseq.data.preparing.prepare import PrepareConfig, prepare, prepare_with_more
from pgn_fairseq.errors import PgnError
from pgn_fairseq.files import atomic_file
from pgn_fairseq.hardware import AUTO_DEVICE
from pgn_fairseq.manifest import checksum, is_intact
from pgn_fairseq.settings.flags import as_flags, flag
from pgn_fairseq.settings.network import ARCHITECTURE

# These flags decide only when a run ends or what it logs, so changing one on a finished run is no error.
_HARMLESS_FLAGS = {"--max-epoch", "--max-update", "--patience", "--stop-time-hours", "--log-interval"}
_RESUMING_FLAGS = {"--restore-file", "--continue-once"}


def train(
    paths: Mapping[str, Sequence[str]],
    out: Path,
    config: PrepareConfig,
    encoder: str = AUTO,
    flags: Sequence[str] = (),
    log: Callable[[str], None] = print,
    unlabelled: str | None = None,
) -> RunFolder:
    """`paths` has "train", and may have "valid" and "test". `flags` go to fairseq-train."""
    check_flags(flags)
    run = RunFolder(out)
    with run.claimed():
        steps = _Steps(run, log, device="cpu" if "--cpu" in by_name(flags) else AUTO_DEVICE)
        steps.prepare(paths, config)
        clear_damage(run, log)
        steps.resolve_job(by_name(flags))
        texts = new_texts(unlabelled, run.data, config, log) if unlabelled else []
        steps.resolve_encoder(encoder, by_name(flags), is_needed=bool(texts))
        steps.train(list(flags))
        steps.make(run.tuned, run.best, steps.tune)
        if texts:
            steps.distil(texts, without_encoder_flags(flags))
        else:
            steps.make_export(run.model, run.tuned)
            steps.make(run.report, run.tuned, steps.report)
    log(f"\nOpen {run.report} to judge the model. To use it: pgn serve {shlex.quote(str(run.model))}")
    return run


@dataclass
class _Steps:
    run: RunFolder
    log: Callable[[str], None]
    device: str  # The device on which tuning decodes.

    @cached_property
    def corpus(self) -> CorpusProfile:
        return Data(str(self.run.data), None, None).profile("train", 0)

    def prepare(self, paths: Mapping[str, Sequence[str]], config: PrepareConfig) -> None:
        run = self.run
        if run.has_weights:
            check_data(run, paths, config)
            self.log(f"Carrying on in {run.path}, whose data is unchanged.")
            return
        split_flags = []
        for name, files in paths.items():
            split_flags += [flag(name), *files]
        given = {
            name: value for name, value in asdict(config).items() if value != getattr(PrepareConfig, name)
        }
        self._announce("prepare", *split_flags, *as_flags(given), "--out", run.data)
        prepare(paths, run.data, config, self.log)
        run.log.unlink(missing_ok=True)
        run.events.unlink(missing_ok=True)
        run.record.data = checksum(run.data / PREPARED.manifest)
        run.save()

    def resolve_job(self, flags: dict[str, str]) -> None:
        run = self.run
        if run.has_weights:
            return
        run.record.job = None
        run.record.finished = False
        if not flags.keys() & _RESUMING_FLAGS:
            job = choose_job(self.corpus, flags)
            run.record.job, run.record.metric = job.kind, choose_metric(self.corpus)
            self.log(f"The job is {job.kind}, since {job.reason}.")
        run.save()

    def resolve_encoder(self, asked: str, flags: dict[str, str], is_needed: bool) -> None:
        run, record = self.run, self.run.record
        named = None if asked in (AUTO, NONE) else asked
        if not run.has_weights:
            # Another architecture gets no encoder unless one is named, and a checkpoint brings its own.
            is_default_arch = flags.get("--arch", flags.get("-a", ARCHITECTURE)) == ARCHITECTURE
            is_new = not flags.keys() & {"--finetune-from-model", *_RESUMING_FLAGS}
            choice = EncoderChoice(named)
            if record.job and is_default_arch and is_new:
                if named:
                    choice = EncoderChoice(
                        named, finetuning_flags(named, self.corpus, record.job, flags, self.log)
                    )
                elif asked == AUTO:
                    choice = choose_encoder(self.corpus, record.job, flags, self.log, is_needed)
            record.encoder, record.encoder_flags = choice.name, list(choice.flags)
            run.save()
        elif asked != AUTO and named != record.encoder:
            raise PgnError(
                f"{run.path} was started with --pretrained-encoder {record.encoder or NONE}. "
                "Leave the flag out, or name a new --out."
            )
        if is_needed and not record.encoder:
            raise PgnError(
                "--unlabelled needs a model with a pretrained encoder to label the texts, and this run has "
                "none. Name one with --pretrained-encoder, or leave out --unlabelled."
            )

    def train(self, flags: list[str]) -> None:
        run, record = self.run, self.run.record
        changed: set[str] = set()
        if run.has_weights:
            recorded = by_name(record.flags)
            changed = {name for name, value in by_name(flags).items() if recorded.get(name) != value}
        if record.finished and not changed:
            self.log("Training has finished. To train on, add for example: -- --max-epoch 50")
            return
        if run.has_weights and not run.last.exists():
            restore_last(run, self.log)
        if changed:
            self.log(f"Changed since the last time: {', '.join(sorted(changed))}.")
        if not run.has_weights:
            record.flags = flags
            run.save()
        before = _last_saved(run)
        # A command that was killed may have trained with these flags already, and could not record it.
        trained_unrecorded = record.finished and record.finished_at not in (None, before)
        try:
            run_fairseq(run, flags, self.log)
        finally:
            if trained := _last_saved(run) != before:
                if changed:  # A resumed run inherits its earlier flags, so the record keeps them too.
                    record.flags = record.flags + flags
                record.finished = False
                run.save()
        if trained_unrecorded and not trained:
            record.flags = record.flags + flags
        elif not trained and (idle := changed - _HARMLESS_FLAGS):
            raise PgnError(
                f"{run.path} had finished training, so {', '.join(sorted(idle))} changed nothing. "
                "Name a new --out to start afresh, or raise --max-epoch to train on."
            )
        if not trained:
            self.log("No training was left to do.")
        record.finished = True
        record.finished_at = _last_saved(run)
        run.save()

    def make(
        self,
        product: Path,
        source: Path,
        step: Callable[[], None],
        is_there: Callable[[Path], bool] = Path.exists,
    ) -> None:
        """Run `step` unless `product` is there and was made from `source` as it is now."""
        made_from = self.run.record.made_from
        # fairseq's checkpoints may have been deleted to make room.
        stamp = checksum(source) if source.exists() else made_from.get(product.name, 0)
        if made_from.get(product.name) != stamp or not is_there(product):
            step()
            made_from[product.name] = stamp
            self.run.save()

    def tune(self) -> None:
        from pgn_fairseq.apps.tuning import tune

        device_flags = [] if self.device == AUTO_DEVICE else ["--device", self.device]
        self._announce("tune", self.run.best, self.run.data, "--output", self.run.tuned, *device_flags)
        tune(self.run.best, self.run.data, self.run.tuned, log=self.log, device=self.device)

    def make_export(self, folder: Path, checkpoint: Path) -> None:
        self.make(folder, checkpoint, partial(self.export, checkpoint, folder), is_whole_export)

    def export(self, checkpoint: Path, folder: Path) -> None:
        from pgn_fairseq.decoding.export import export

        self._announce("export", checkpoint, "--output", folder)
        export(checkpoint, folder)

    def distil(self, texts: list[str], flags: list[str]) -> None:
        """Have the model label the texts, train a small one on them and the pairs, and take either."""
        run, small = self.run, RunFolder(self.run.small)
        self.make_export(run.large, run.tuned)
        with small.claimed():
            steps = replace(self, run=small)
            steps.prepare_from_teacher(run, texts)
            clear_damage(small, self.log)
            steps.train(flags)
            steps.make(small.tuned, small.best, steps.tune)
            steps.make_export(small.model, small.tuned)
        both = Distilled(
            *(Candidate.measured(folder, PreparedFolder(run.data)) for folder in (run.large, small.model))
        )
        self.log(f"\n{both.choice}")
        self.make_export(run.model, small.tuned if both.takes_small else run.tuned)
        self.make(run.report, small.tuned, partial(self.report, both))

    def prepare_from_teacher(self, teacher: RunFolder, texts: list[str]) -> None:
        """If the teacher or the texts have changed, the small model starts afresh."""
        run, stamp = self.run, zlib.crc32(ascii(texts).encode(), checksum(teacher.tuned))
        if run.record.data is not None:  # Only a run on a user's own pairs records their checksum.
            raise PgnError(f"{run.path} holds another run, which would be lost. Move it elsewhere.")
        is_outdated = run.record.made_from.get(run.data.name) != stamp
        if is_outdated:
            shutil.rmtree(run.checkpoints, ignore_errors=True)
            for path in (run.tuned, run.log, run.events):
                path.unlink(missing_ok=True)
            run.record = RunRecord(job=teacher.record.job)
        if is_outdated or not is_intact(run.data, PREPARED):
            pairs = labelled(teacher.large, texts)
            self.log(
                f"\nThe model labelled {len(pairs):,} texts with no sign of a fault. A small one learns them."
            )
            shutil.rmtree(run.data, ignore_errors=True)
            prepare_with_more(teacher.data, pairs, run.data)
            run.record.made_from[run.data.name] = stamp
            run.save()

    def report(self, both: Distilled | None = None) -> None:
        """The report judges the exported model, since that is the one that will be used."""
        run = self.run
        evaluation = evaluate(load(run.model), PreparedFolder(run.data))
        trained = RunFolder(run.small) if both and both.takes_small else run
        page = render_report(run, evaluation, epochs_of(trained), both)
        with atomic_file(run.report) as scratch:
            scratch.write_text(page, encoding="utf-8")
        self.log("\n" + " ".join(verdict(evaluation)))

    def _announce(self, *words: object) -> None:
        self.log(f"\n$ pgn {shlex.join(map(str, words))}")


def _last_saved(run: RunFolder) -> int | None:
    return checksum(run.last) if run.last.exists() else None
