"""`pgn_fairseq.train`, the Python entry point to `pgn train`. cli/train.py is the command's."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pgn_fairseq import load
from pgn_fairseq.apps import training
from pgn_fairseq.apps.training.encoder_choice import AUTO, NONE
from pgn_fairseq.apps.training.python_pairs import Pairs
from pgn_fairseq.data.preparing.prepare import PrepareConfig
from pgn_fairseq.errors import PgnError

if TYPE_CHECKING:
    from pgn_fairseq.decoding.model import Model


def train(
    pairs: Pairs,
    out: str | Path,
    *,
    valid: "Pairs | None" = None,
    test: "Pairs | None" = None,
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
    run = training.train(
        {name: split for name, split in splits.items() if split is not None},
        Path(out),
        PrepareConfig(**prepare_settings),
        str(pretrained_encoder or NONE),
        shlex.split(fairseq_flags) if isinstance(fairseq_flags, str) else list(map(str, fairseq_flags)),
        tell,
    )
    return load(run.model)
