"""The steps from a user's files to a prepared folder."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pgn_fairseq.data.corpus.files import PREPARED
from pgn_fairseq.data.corpus.folder import PreparedFolder
from pgn_fairseq.data.defaults.job import are_json, derive_job
from pgn_fairseq.data.defaults.profile import SAMPLE_PAIRS
from pgn_fairseq.data.defaults.tokens import label_fields, needs_characters, whole_literals
from pgn_fairseq.data.preparing.folder_writer import (
    BATCH_CHARACTERS,
    BatchEncoder,
    EncodedBatch,
    FolderWriter,
)
from pgn_fairseq.data.preparing.pairs import SPLITS, Pair, are_parallel, find_inputs, read_pairs
from pgn_fairseq.data.preparing.spool import Spool, hold_out
from pgn_fairseq.data.preparing.summary import Intake, describe
from pgn_fairseq.data.tables.column_names import SOURCE, TARGET
from pgn_fairseq.data.tables.selection import Field, Selection
from pgn_fairseq.data.tables.streams import STDIN, Input
from pgn_fairseq.errors import PgnError
from pgn_fairseq.files import atomic_folder
from pgn_fairseq.hardware import usable_cores
from pgn_fairseq.progress import progress_bar
from pgn_fairseq.text import json_tokens
from pgn_fairseq.text.literals import KINDS, parse_kinds
from pgn_fairseq.text.tokenizers import TOKENIZER_NAMES, TextOptions, Tokenizer, tokenizer_from_settings
from pgn_fairseq.text.tokenizers.characters import CharacterTokenizer
from pgn_fairseq.text.tokenizers.space import SpaceTokenizer
from pgn_fairseq.text.tokenizers.word import WordTokenizer
from pgn_fairseq.workers import Workers

_SAMPLE_CHARACTERS = 4_000_000
_SENTENCEPIECE_SAMPLE = 20_000_000  # Characters.
_CHARACTERS_PER_WORKER = 10_000_000  # Fewer are tokenized in less time than a process takes to start.
_MOST_WORKERS = 8  # The parent process merges the workers' words, and cannot keep up with more.


@dataclass(frozen=True)
class PrepareConfig:
    source_field: str | Sequence[str] | None = None
    target_field: str | Sequence[str] | None = None
    encoding: str = "utf-8"
    tokenizer: str = "auto"
    literals: str | None = None
    lowercase: bool = False
    sentencepiece_size: int | None = None
    workers: int | None = None
    no_header: bool = False
    join_lists: bool = False

    def __post_init__(self) -> None:
        if self.tokenizer not in ("auto", *TOKENIZER_NAMES):
            raise PgnError(
                f"--tokenizer is {self.tokenizer}, but must be one of auto, {', '.join(TOKENIZER_NAMES)}."
            )
        if self.literals is not None:
            parse_kinds(self.literals)
        if self.sentencepiece_size is not None and self.tokenizer != "sentencepiece":
            raise PgnError("--sentencepiece-size needs --tokenizer sentencepiece.")
        if self.sentencepiece_size is not None and not 1 <= self.sentencepiece_size <= 1_000_000:
            raise PgnError("--sentencepiece-size must be between 1 and 1000000.")
        if self.workers is not None and self.workers < 1:
            raise PgnError("--workers must be at least 1.")


def prepare(
    paths: Mapping[str, Sequence[str]], out: Path, config: PrepareConfig, log: Callable[[str], None] = print
) -> None:
    """Write the folder `out` from the paths of "train" and, if given, of "valid" and "test"."""
    fields = (
        Field.of(SOURCE, config.source_field, "--source-field"),
        Field.of(TARGET, config.target_field, "--target-field"),
    )
    selection = Selection(fields, log, config.no_header, config.join_lists)
    inputs = find_inputs(paths, selection, config.encoding)
    files = [Path(file.path) for split in inputs.values() for file in split if file.path != STDIN]
    # The scratch folder lies beside the output, because /tmp is often small or held in memory.
    with (
        atomic_folder(out, PREPARED, files) as folder,
        tempfile.TemporaryDirectory(dir=folder.parent) as scratch,
    ):
        splits, intake = _take_in(inputs, selection, Path(scratch))
        tokenizer = _tokenizer(config, splits["train"], selection.source_fields, log)
        _write(folder, splits, tokenizer, config.workers)
    log(describe(out, splits, intake))


def prepare_with_more(data: Path, added: Iterable[tuple[str, str]], out: Path) -> None:
    """Write a copy of a prepared folder, with the same tokenizer and with more training pairs."""
    old = PreparedFolder(data)
    with (
        atomic_folder(out, PREPARED, []) as folder,
        tempfile.TemporaryDirectory(dir=folder.parent) as scratch,
    ):
        splits = {}
        for name in filter(old.has_split, SPLITS):
            pairs = [Pair(str(data), *example) for example in old.examples(name)]
            if name == "train":
                pairs += [Pair("a labelled text", source, [target]) for source, target in added]
            splits[name] = Spool.write(Path(scratch, name), pairs)
        _write(folder, splits, tokenizer_from_settings(old.tokenizer_settings), workers=None)


def _write(folder: Path, splits: dict[str, Spool], tokenizer: Tokenizer, workers: int | None) -> None:
    writer = FolderWriter(folder)
    for name, spool in splits.items():
        writer.add_split(name, _encode(name, spool, tokenizer, workers))
        if name != "train":
            writer.add_texts(name, spool)
    writer.finish(tokenizer)


def _take_in(
    inputs: dict[str, list[Input]], selection: Selection, scratch: Path
) -> tuple[dict[str, Spool], Intake]:
    intake = Intake()

    def usable(split: str, pairs: Iterable[Pair]) -> Iterator[Pair]:
        for pair in pairs:
            if pair.fault:
                intake.skip(split, pair.fault, pair.place)
            elif split != "train":
                yield pair
            elif pair.source and pair.targets:  # In training, each alternative is a pair.
                yield from (pair._replace(targets=[target]) for target in pair.targets)
            elif pair.source:
                intake.skip(split, "an empty target", pair.place)
            elif pair.targets:
                intake.skip(split, "an empty source", pair.place)
            else:
                intake.skip(split, "both sides empty", pair.place)

    splits = {}
    for name, files in inputs.items():
        with progress_bar(f"reading {name}", "pairs", read_pairs(files, selection)) as pairs:
            splits[name] = Spool.write(scratch / name, usable(name, pairs))
        if not splits[name]:
            kind = "with both a source and a target" if name == "train" and intake.skipped else f"for {name}"
            raise PgnError(
                f"no pairs {kind} in {', '.join(map(str, files[:5]))}. Check the files and fields."
            )
    # Training needs validation pairs. If the user gives those, no test pairs are split off either.
    if "valid" not in splits:
        intake.split_off += [name for name in SPLITS if name not in splits]
        train = splits["train"]
        masks = hold_out(train.fingerprints, intake.split_off)
        splits |= {name: train.select(mask) for name, mask in masks.items()}
    for name in splits.keys() - {"train"}:
        if not are_parallel(inputs.get(name, ())):  # Parallel files stay aligned line for line.
            splits[name] = Spool.write(scratch / f"{name}.joined", splits[name].by_source())
    return {name: splits[name] for name in SPLITS if name in splits}, intake


def _tokenizer(
    config: PrepareConfig, train: Spool, fields: Sequence[str], log: Callable[[str], None]
) -> Tokenizer:
    """Build the tokenizer. A sample of the training pairs decides whatever the flags leave open."""
    step = 1 + max(train.characters // _SAMPLE_CHARACTERS, (len(train) - 1) // SAMPLE_PAIRS)
    pairs = [(pair.source, pair.targets[0]) for pair in train.select(slice(None, None, step))]
    name = config.tokenizer
    writes_json = are_json([target for _, target in pairs])
    if writes_json:
        log("The targets are JSON objects, so every output will be valid JSON with their keys.")
    if name == "auto":
        name = "char" if not writes_json and needs_characters(pairs) else "word"
        if name == "char":
            log("Most target words can be neither copied nor learnt, so the tokens are characters.")
    literals: tuple[str, ...] = ()
    if config.literals is not None:
        literals = parse_kinds(config.literals)
    elif name != "char":
        texts = pairs
        if writes_json:  # Keys such as "time_range" are structure, and must not count as literals.
            texts = [(source, json_tokens.values_text(target)) for source, target in pairs]
        literals = whole_literals(texts, derive_job(pairs).kind)
        if split_kinds := [kind for kind in KINDS if kind not in literals]:
            log(f"The targets take these literals apart, so they stay in pieces: {', '.join(split_kinds)}.")
    source_fields = tuple(fields) if len(fields) > 1 else ()
    options = TextOptions(config.lowercase, True, literals, writes_json, source_fields)
    if name == "char":
        return CharacterTokenizer(options, label_fields(pairs, len(source_fields)))
    if name != "sentencepiece":
        return WordTokenizer(options) if name == "word" else SpaceTokenizer(options)
    from pgn_fairseq.text.tokenizers.subword import train_sentencepiece

    sample = train.select(slice(None, None, 1 + train.characters // _SENTENCEPIECE_SAMPLE))
    all_texts = (text for pair in sample for text in (pair.source, *pair.targets))
    return train_sentencepiece(all_texts, options, config.sentencepiece_size)


def _encode(name: str, spool: Spool, tokenizer: Tokenizer, workers: int | None) -> Iterator[EncodedBatch]:
    if workers is None:
        workers = min(usable_cores(), _MOST_WORKERS, 1 + spool.characters // _CHARACTERS_PER_WORKER)
    batches = list(spool.batches(BATCH_CHARACTERS))
    with progress_bar(f"tokenizing {name}", "pairs", total=len(spool)) as progress:
        for batch in Workers[EncodedBatch]().map(BatchEncoder(tokenizer.settings()), batches, workers):
            progress.update(len(batch.sizes[SOURCE]))
            yield batch
