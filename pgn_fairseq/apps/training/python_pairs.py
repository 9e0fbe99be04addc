"""Writing pairs from Python objects to files, so that they are read like any other table."""

import json
from collections.abc import Iterable, Mapping
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from pgn_fairseq.errors import PgnError

if TYPE_CHECKING:
    from pandas import DataFrame

Pairs: TypeAlias = "str | PathLike[str] | Iterable[object] | DataFrame"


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
