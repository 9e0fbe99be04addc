"""What a user should know of a corpus before training on it."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pgn_fairseq.data.corpus import Split
from pgn_fairseq.data.corpus.files import Texts
from pgn_fairseq.data.corpus.folder import PreparedFolder
from pgn_fairseq.data.preparing.spool import Spool
from pgn_fairseq.text.symbols import SPECIAL_WORDS

# The vocabulary of pgn_gru keeps a word that occurs in at least this many training pairs.
_FEWEST_PAIRS = 2


@dataclass
class Intake:
    """Facts that were learnt while reading the inputs, and that the prepared folder does not record."""

    skipped: Counter[str] = field(default_factory=Counter)  # By split and reason.
    first_skipped: dict[str, str] = field(default_factory=dict)  # Where each kind of skip first occurred.
    split_off: list[str] = field(default_factory=list)

    def skip(self, split: str, reason: str, place: str) -> None:
        kind = f"{'training' if split == 'train' else split} pair(s) with {reason}"
        self.skipped[kind] += 1
        self.first_skipped.setdefault(kind, place)


def describe(path: Path, spools: dict[str, Spool], intake: Intake) -> str:
    folder = PreparedFolder(path)
    splits = {name: folder.split(name) for name in spools}
    known = folder.pair_counts() >= _FEWEST_PAIRS
    tokenizer = folder.tokenizer_settings["name"]
    if folder.tokenizer_settings["lowercase"]:
        tokenizer += ", lower case"
    lines = [
        f"Prepared {path} (tokenizer: {tokenizer}).",
        "",
        f"{'':5} {'pairs':>10}   {'source tokens':<22} target tokens (median / 95% / longest)",
        *(
            f"{name:5} {len(split.source):>10,}   {_lengths(split.source):<22} {_lengths(split.target)}"
            for name, split in splits.items()
        ),
        "",
    ]
    if intake.split_off:
        lines.append(f"Split off from the training pairs: {' and '.join(intake.split_off)}.")
    for kind, count in intake.skipped.items():
        lines.append(f"Skipped {count:,} {kind}; the first is {intake.first_skipped[kind]}.")
    if not intake.skipped:
        lines.append("Skipped no pairs.")
    tokens = len(known) - len(SPECIAL_WORDS)
    lines.append(f"{int(known.sum()):,} of {tokens:,} different tokens occur in two or more training pairs.")
    for name, split in splits.items():
        if name != "train":
            lines += _held_out(name, split, known, spools)
    return "\n".join(lines)


def _lengths(texts: Texts | None) -> str:
    assert texts is not None
    return " / ".join(f"{size:,}" for size in np.percentile(texts.sizes - 1, [50, 95, 100], method="higher"))


def _held_out(name: str, split: Split, known: NDArray[np.bool_], spools: dict[str, Spool]) -> list[str]:
    assert split.target is not None
    total = unknown = copyable = 0
    for index in range(len(split.source)):
        target = split.target[index][:-1]
        rare = target[~known[target]]
        total += len(target)
        unknown += len(rare)
        if len(rare):
            copyable += int(np.isin(rare, split.source[index]).sum())
    spool = spools[name]
    earlier = list(spools)[: list(spools).index(name)]
    shared = [
        f"{int(np.isin(spool.fingerprints, spools[other].fingerprints).sum()):,} in {other}"
        for other in earlier
    ]
    lines = [
        f"{name}: only copying can produce {copyable / max(1, total):.1%} of the target tokens; "
        f"{(unknown - copyable) / max(1, total):.1%} are out of reach.",
        f"{name}: overlap of sources: {', '.join(shared)}.",
    ]
    if spool.targets > (split.target.sizes > 1).sum():
        lines.append(f"{name}: kept {spool.targets:,} references of {len(split.source):,} sources.")
    if empty := int(((split.source.sizes == 1) | (split.target.sizes == 1)).sum()):
        lines.append(f"{name}: kept {empty:,} pair(s) with an empty side, so that lines stay in step.")
    return lines
