"""The folder of a run, and its record of what is done."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from pgn_fairseq.errors import PgnError
from pgn_fairseq.files import atomic_file

RECORD_VERSION = 1


@dataclass
class RunRecord:
    format_version: int = RECORD_VERSION
    data: int | None = None  # The checksum of the prepared folder's manifest, which covers all its files.
    encoder: str | None = None
    encoder_flags: list[str] = field(default_factory=list)  # Those that `pgn train` chose for the encoder.
    job: str | None = None  # None if the run took its job and its metric from a checkpoint.
    metric: str | None = None  # What picks the best checkpoint, if it is not the job's metric.
    flags: list[str] = field(default_factory=list)  # The flags that the user gave for fairseq-train.
    finished: bool = False  # fairseq-train ran to its end with these flags.
    finished_at: int | None = None  # The checksum of checkpoint_last.pt when training finished.
    made_from: dict[str, int] = field(default_factory=dict)  # For each product, its input's checksum.


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.data = path / "data"
        self.checkpoints = path / "checkpoints"
        self.log = path / "train.log"
        self.events = path / "progress.jsonl"
        self.tuned = path / "checkpoint_best.pt"
        self.model = path / "model"
        self.large = path / "large"  # With --unlabelled, this is the export of the model with the encoder.
        self.small = path / "small"  # It then teaches the model of this folder, which is a run of its own.
        self.report = path / "report.html"
        self.last = self.checkpoints / "checkpoint_last.pt"
        self.record = RunRecord()
        self._record_file = path / "run.json"

    @property
    def has_weights(self) -> bool:
        return self.tuned.exists() or any(self.checkpoints.glob("*.pt"))

    @property
    def best(self) -> Path:
        """The best checkpoint, or else the last: without validation, fairseq writes no best one."""
        best = self.checkpoints / "checkpoint_best.pt"
        return best if best.exists() else self.last

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Lock the folder against another `pgn train`, and read its record."""
        if self.path.is_file():
            raise PgnError(f"--out {self.path} is a file. Name a new folder.")
        self._refuse_others_files()
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock").acquire(blocking=False)
        except Timeout:
            raise PgnError(
                f"another `pgn train` is at work in {self.path}. Wait, or name another --out."
            ) from None
        with lock:
            if self._record_file.exists():
                self.record = self._read_record()
            self.save()
            yield

    def save(self) -> None:
        with atomic_file(self._record_file) as scratch:
            scratch.write_text(json.dumps(asdict(self.record), indent=2) + "\n", encoding="utf-8")

    def _refuse_others_files(self) -> None:
        products = (self.data, self.checkpoints, self.log, self.events, self.tuned, self.model, self.report)
        if not self._record_file.exists() and (taken := [path.name for path in products if path.exists()]):
            raise PgnError(
                f"--out {self.path} holds {', '.join(taken)}, which `pgn train` did not write and would "
                "replace. Name a new folder."
            )

    def _read_record(self) -> RunRecord:
        try:
            content = json.loads(self._record_file.read_bytes())
            if content["format_version"] == RECORD_VERSION:
                return RunRecord(**content)
        except (ValueError, TypeError, KeyError):
            pass
        raise PgnError(
            f"{self._record_file} is damaged, newer than this pgn_fairseq, or another program's. "
            "Name a new --out."
        )
