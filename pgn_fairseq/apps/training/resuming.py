"""Before a run carries on: its pairs must be the same, and what is damaged is cleared away to be made again.

The pairs are checked by preparing them again. Comparing the input files would not do: a file's bytes can
change while its pairs do not, and a pipe has no modification time.
"""

import shlex
import shutil
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pgn_fairseq.apps.training.run_folder import RunFolder
from pgn_fairseq.data.corpus.files import PREPARED
from pgn_fairseq.data.corpus.folder import PreparedFolder
from pgn_fairseq.data.preparing.pairs import SPLITS
from pgn_fairseq.data.preparing.prepare import PrepareConfig, prepare
from pgn_fairseq.decoding.backends import exported
from pgn_fairseq.errors import PgnError
from pgn_fairseq.files import copy_atomically
from pgn_fairseq.manifest import Manifest, checksum, is_intact
from pgn_fairseq.text.tokenizers import tokenizer_from_settings


def check_data(run: RunFolder, paths: Mapping[str, Sequence[str]], config: PrepareConfig) -> None:
    """Refuse pairs that differ from the run's. If its prepared folder is missing or damaged, restore it."""
    fresh = run.path / ".data-again"
    stored = _intact_manifest(run)
    is_older = stored is not None and stored.version < PREPARED.version
    if stored and is_older and config.tokenizer == "auto":
        config = replace(config, tokenizer="word")  # Folders of the older format default to this tokenizer.
    shutil.rmtree(fresh, ignore_errors=True)  # A command that was killed may have left this folder.
    try:
        prepare(paths, fresh, config, lambda message: None)
        if is_older:
            is_same = config.literals in (None, "none") and _hold_the_same_texts(run.data, fresh)
        else:
            is_same = checksum(fresh / PREPARED.manifest) == run.record.data
        if not is_same:
            raise _refusal(run, has_data=stored is not None)
        if not stored:
            shutil.rmtree(run.data, ignore_errors=True)
            fresh.rename(run.data)
    finally:
        shutil.rmtree(fresh, ignore_errors=True)


def _intact_manifest(run: RunFolder) -> Manifest | None:
    """The manifest of the run's prepared folder, or None if that folder is missing or has changed."""
    if is_intact(run.data, PREPARED) and checksum(run.data / PREPARED.manifest) == run.record.data:
        return Manifest.read(run.data, PREPARED)
    return None


def _hold_the_same_texts(older: Path, newer: Path) -> bool:
    """Compare the texts: two formats tokenize differently, so their checksums differ even for equal pairs."""
    old, new = PreparedFolder(older), PreparedFolder(newer)
    if any(old.tokenizer_settings[name] != new.tokenizer_settings[name] for name in ("name", "lowercase")):
        return False
    if any(old.has_split(split) != new.has_split(split) for split in SPLITS):
        return False
    held_out = [split for split in SPLITS if split != "train" and old.has_split(split)]
    if any(old.examples(split) != new.examples(split) for split in held_out):
        return False
    return _training_words(old, new) == _training_words(new, new)


def _training_words(folder: PreparedFolder, reader: PreparedFolder) -> list[int]:
    """A hash of each pair as the tokenizer of `reader` writes it, which may lay out a JSON target anew."""
    tokenizer = tokenizer_from_settings(folder.tokenizer_settings)
    reader_tokenizer = tokenizer_from_settings(reader.tokenizer_settings)
    sources, targets = folder.split("train")
    assert targets is not None
    hashes = []
    for index in range(len(sources)):
        source, target = (
            tokenizer.decode(folder.words[word] for word in side[index][:-1].tolist())
            for side in (sources, targets)
        )
        if folder is not reader and reader_tokenizer.options.writes_json:
            target = reader_tokenizer.decode(reader_tokenizer.encode_target(target))
        hashes.append(hash((tuple(source.split()), tuple(target.split()))))
    return hashes


def _refusal(run: RunFolder, has_data: bool) -> PgnError:
    doubt = (
        "" if has_data else f", or an earlier release prepared {run.data}, which is now missing or damaged"
    )
    return PgnError(
        f"the pairs, or the flags that read them, are not those that {run.path} was trained on{doubt}. "
        "It is untouched. Name a new --out; to build on this model there, add: "
        f"-- --finetune-from-model {shlex.quote(str(run.best))}"
    )


def clear_damage(run: RunFolder, log: Callable[[str], None]) -> None:
    best = run.best
    for path in dict.fromkeys((run.tuned, best, run.last)):
        if path.exists() and not _is_whole_checkpoint(path):
            aside = path.replace(path.with_suffix(".damaged"))
            log(f"{path} is damaged, and is set aside as {aside.name}.")
            if path == best and best != run.last and run.tuned.exists():
                copy_atomically(run.tuned, best)  # The tuned checkpoint has the same weights as the best one.
    for folder in (run.model, run.large):
        if folder.name in run.record.made_from and folder.is_dir() and not is_whole_export(folder):
            log(f"{folder} is damaged, so it is exported again.")
            # `pgn export` will not replace a folder whose list of files it cannot read. A user's files stay.
            for name in exported.ALL_FILES:
                (folder / name).unlink(missing_ok=True)
    if run.report.exists() and not run.report.read_bytes().rstrip().endswith(b"</html>"):
        run.report.unlink()


def restore_last(run: RunFolder, log: Callable[[str], None]) -> None:
    """fairseq resumes only from checkpoint_last.pt, and a disk can fill before it has written that one."""
    others = [path for path in run.checkpoints.glob("*.pt") if _is_whole_checkpoint(path)]
    if not others:
        raise PgnError(f"{run.last} is gone, so training cannot carry on. Name a new --out.")
    newest = max(others, key=lambda path: path.stat().st_mtime_ns)
    log(f"{run.last} is missing, so training carries on from {newest.name}.")
    copy_atomically(newest, run.last)


def is_whole_export(folder: Path) -> bool:
    return is_intact(folder, exported.EXPORTED)


def _is_whole_checkpoint(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (zipfile.BadZipFile, EOFError, NotImplementedError, ValueError):
        return False
