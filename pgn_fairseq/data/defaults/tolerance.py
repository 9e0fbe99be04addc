"""The one test for every default rule: how many training targets could not be written under it?

A rule's tolerance is the share of the targets that it may make impossible. By the majority rule, a change
counts as the norm if the targets make it more often than not, when they have the chance.
"""

from collections.abc import Iterable

from pgn_fairseq.settings.jobs import SUMMARY

STRICT_SHARE = 0.005
# A summary has many right answers, so a rule may forbid the reference and still leave a good one.
SUMMARY_SHARE = 0.25
_FEWEST_CHANGES = 3


def tolerance(job: str) -> float:
    """The share of the training targets that a rule may make impossible."""
    return SUMMARY_SHARE if job == SUMMARY else STRICT_SHARE


def holds_by_majority(changed: int, kept: int) -> bool:
    """Whether a change is the norm, given how often the targets made it and how often they did not."""
    return changed >= _FEWEST_CHANGES and changed > kept


def affordable(broken: Iterable[tuple[str, set[int]]], pairs: int, job: str) -> list[str]:
    """Choose, in the given order, the parts of one rule that together stay within the tolerance.

    `broken` gives the name of each part, and the indices of the pairs that it makes impossible.
    """
    chosen: list[str] = []
    lost: set[int] = set()
    for name, impossible in broken:
        if len(lost | impossible) <= tolerance(job) * pairs:
            chosen.append(name)
            lost |= impossible
    return chosen
