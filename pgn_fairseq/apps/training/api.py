"""`pgn_fairseq.train`. Pairs in memory are written to files, and then read like any other table."""

import json
import shlex
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import fields
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from pgn_fairseq import load
from pgn_fairseq.apps import training
from pgn_fairseq.apps.training.choices import AUTO, NONE
from pgn_fairseq.data.preparing.prepare import PrepareConfig
from pgn_fairseq.errors import PgnError

if TYPE_CHECKING:
    from pandas import DataFrame

    from pgn_fairseq.decoding.model import Model


Pairs: TypeAlias = "str | PathLike[str] | Iterable[object] | DataFrame"


def train(
    pairs: Pairs,
    out: str | Path,
    *,
    valid: "Pairs | None" = None,
    test: "Pairs | None" = None,
    unlabelled: "Pairs | None" = None,
    pretrained_encoder: str | Path | None = AUTO,
    fairseq_flags: str | Sequence[object] = (),
    tell: Callable[[str], None] = print,
    **prepare_settings: Any,
) -> "Model":
    known = [setting.name for setting in fields(PrepareConfig)]
    if unknown := sorted(prepare_settings.keys() - set(known)):
        raise PgnError(
            f"{unknown[0]} is not a setting of `pgn prepare`; those are {', '.join(known)}. "
            'Training\'s go into fairseq_flags, as in fairseq_flags="--max-epoch 5".'
        )
    splits = {"train": pairs, "valid": valid, "test": test}
    flags = shlex.split(fairseq_flags) if isinstance(fairseq_flags, str) else list(map(str, fairseq_flags))
    config, encoder = PrepareConfig(**prepare_settings), str(pretrained_encoder or NONE)
    with tempfile.TemporaryDirectory() as scratch:
        paths = {
            name: as_paths(split, Path(scratch, f"{name}.jsonl"))
            for name, split in splits.items()
            if split is not None
        }
        if isinstance(unlabelled, list | tuple):  # A text stands for itself here, and not for a path.
            unlabelled = [{"source": text} if isinstance(text, str) else text for text in unlabelled]
        texts = None if unlabelled is None else as_paths(unlabelled, Path(scratch, "unlabelled.jsonl"))[0]
        return load(training.train(paths, Path(out), config, encoder, flags, tell, texts).model)


def as_paths(pairs: Pairs, scratch: Path) -> list[str]:
    """Return the files that hold the pairs. Pairs in memory are first written to `scratch`, as JSON Lines."""
    if isinstance(pairs, str | PathLike):
        return [fspath(pairs)]
    if isinstance(pairs, Mapping) or not isinstance(pairs, Iterable):
        raise PgnError(
            f"the pairs are of type {type(pairs).__name__}. "
            "Give a path, a list of (source, target) pairs, or a DataFrame."
        )
    rows = _frame_rows(pairs) if hasattr(pairs, "iloc") and hasattr(pairs, "columns") else list(pairs)
    if not rows:
        raise PgnError(f"there are no pairs for {scratch.stem}.")
    if all(isinstance(row, str | PathLike) for row in rows):
        return list(map(fspath, rows))  # type: ignore[arg-type]
    with scratch.open("w", encoding="utf-8") as file:
        for number, row in enumerate(rows, 1):
            try:
                print(json.dumps(_record(row, number)), file=file)
            except TypeError as error:
                raise PgnError(f"pair {number} holds something that is not text: {error}.") from None
    return [str(scratch)]


def _frame_rows(frame: "DataFrame") -> list[object]:
    if not frame.columns.is_unique:
        raise PgnError("the DataFrame has two columns of one name. Rename one.")
    if list(frame.columns) == [0, 1]:  # pandas gives these names to a frame made from a list of pairs.
        frame = frame.set_axis(["source", "target"], axis="columns")
    # `to_json` turns each of pandas's kinds of missing value into null.
    return json.loads(frame.to_json(orient="records", date_format="iso", default_handler=str))


def _record(row: object, number: int) -> dict[object, object]:
    if isinstance(row, Mapping):
        return dict(row)
    sides = list(row) if isinstance(row, Iterable) and not isinstance(row, str | bytes | set) else []
    if len(sides) != 2:
        raise PgnError(f"pair {number} is {row!r:.80}, but must be (source, target) or a dict.")
    return dict(zip(("source", "target"), sides, strict=True))
