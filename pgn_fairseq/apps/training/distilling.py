"""`--unlabelled`: a model with an encoder labels texts, so that a small one can learn from them."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from pgn_fairseq import load
from pgn_fairseq.data.corpus.folder import PreparedFolder
from pgn_fairseq.data.preparing.pairs import SPLITS
from pgn_fairseq.data.preparing.prepare import PrepareConfig
from pgn_fairseq.data.preparing.spool import fingerprint
from pgn_fairseq.data.tables.column_names import SOURCE
from pgn_fairseq.data.tables.reading import open_table, text_of
from pgn_fairseq.data.tables.selection import Field, Selection
from pgn_fairseq.data.tables.streams import Input
from pgn_fairseq.errors import PgnError
from pgn_fairseq.progress import progress_bar
from pgn_fairseq.scoring.compare import paired_test
from pgn_fairseq.scoring.measures import JobMetric, Measure

_FAULTY = {"truncated", "length_cap", "dropped", "malformed"}  # An output with such a warning is not taught.


def new_texts(path: str, data: Path, config: PrepareConfig, log: Callable[[str], None]) -> list[str]:
    """The file's texts, each once, less any that is a source of a split. Case and spacing do not count."""
    folder = PreparedFolder(data)
    names = folder.tokenizer_settings.get("source_fields") or Field.of(SOURCE, config.source_field, "").names
    field = Field.of(SOURCE, None, "--source-field")
    selection = Selection((field,), log, config.no_header, settled=[list(names)] if names else [])
    rows = open_table(Input(path, config.encoding), selection).rows()
    texts = {
        fingerprint(text): text
        for row in rows
        if not row.is_filler and (text := text_of(row, selection).strip())
    }
    count = len(texts)
    for split in filter(folder.has_split, SPLITS):
        for example in folder.examples(split):
            texts.pop(fingerprint(example.source), None)
    if not texts:
        raise PgnError(
            f"--unlabelled {path} has no text that the pairs lack. Give other texts, or leave it out."
        )
    log(f"{path}: {len(texts):,} texts to label, and {count - len(texts):,} left out that the pairs hold.")
    return list(texts.values())


def labelled(model: Path, texts: Sequence[str]) -> list[tuple[str, str]]:
    with progress_bar("labelling", "texts", load(model).results(texts), len(texts)) as results:
        return [
            (text, result.text)
            for text, result in zip(texts, results, strict=True)
            if result.text and _FAULTY.isdisjoint(result.warnings)
        ]


class Candidate(NamedTuple):
    folder: Path
    on_valid: Measure
    score: float  # On the test split, if there is one.
    megabytes: float
    texts_per_second: float

    @classmethod
    def measured(cls, folder: Path, data: PreparedFolder) -> "Candidate":
        model, measures = load(folder), []
        for split in filter(data.has_split, ("valid", "test")):
            sources, references = map(list, zip(*data.examples(split), strict=True))
            start = time.perf_counter()
            outputs = model.generate(sources)
            speed = len(sources) / (time.perf_counter() - start)
            metric = JobMetric(model.spec.job, references, model.tokenizer.options.lowercase)
            measures.append(metric.measure(outputs, references))
        size = sum(file.stat().st_size for file in folder.iterdir())
        return cls(folder, measures[0], measures[-1].value, size / 1e6, speed)


class Distilled(NamedTuple):
    large: Candidate
    small: Candidate

    @property
    def takes_small(self) -> bool:
        """The small model is taken unless a paired test on the validation texts finds it worse."""
        test = paired_test(self.small.on_valid, self.large.on_valid)
        return test["difference"] >= 0 or not test["differs"]

    @property
    def choice(self) -> str:
        if self.takes_small:
            return (
                "The small model is taken, since on validation data it is not clearly worse than its teacher."
            )
        return "The large model is taken, since on validation data the small one is clearly worse."
