"""What the training pairs decide: the kind of job, the tokenizer, and how a model reads and writes.

Every default rule passes one test: how many training targets could not be written under it? Its tolerance is
the share of them that it may make impossible. By the majority rule, a change counts as the norm if the
targets make it more often than not, when they have the chance.
"""

from collections.abc import Iterable

from pgn_fairseq.settings.jobs import STRICT_SHARE

_FEWEST_CHANGES = 3


def holds_by_majority(changed: int, kept: int) -> bool:
    """Whether a change is the norm, given how often the targets made it and how often they did not."""
    return changed >= _FEWEST_CHANGES and changed > kept


def affordable(broken: Iterable[tuple[str, set[int]]], pairs: int) -> list[str]:
    """Choose, in the given order, the parts of one rule that together stay within the strict tolerance.

    `broken` gives the name of each part, and the indices of the pairs that it makes impossible.
    """
    chosen: list[str] = []
    lost: set[int] = set()
    for name, impossible in broken:
        if len(lost | impossible) <= STRICT_SHARE * pairs:
            chosen.append(name)
            lost |= impossible
    return chosen
