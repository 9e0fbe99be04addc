"""The search over a batch of sources."""

from collections.abc import Sequence

from pgn_fairseq.search.beam import Beam
from pgn_fairseq.search.hypothesis import Found, Job
from pgn_fairseq.search.stepper import Stepper
from pgn_fairseq.spec.search import SearchSettings
from pgn_fairseq.text.symbols import EOS

# A step takes at most beam + 1 words from one hypothesis, and the rules may refuse some more.
_SPARE_WORDS, _LONGEST_SHORTLIST = 4, 32


def search(
    stepper: Stepper, jobs: Sequence[Job], settings: SearchSettings, keep_attention: bool = False
) -> list[list[Found]]:
    """For each job, between one and `beam` outputs, best first."""
    active = beams = [Beam(job, settings, keep_attention) for job in jobs]
    count = min(settings.beam + _SPARE_WORDS, _LONGEST_SHORTLIST, len(jobs[0].source.vocabulary.words))
    stepping = stepper.start([job.source for job in jobs], settings.copy_bias)
    while active:
        width = max(len(beam.live) for beam in active)
        parents = [beam.parents + [0] * (width - len(beam.live)) for beam in active]
        words = [beam.last_words + [EOS] * (width - len(beam.live)) for beam in active]
        for row, lists in enumerate(stepping.step(parents, words, count)):
            active[row].advance(stepping, row, lists)
        if not all(beam.live for beam in active):
            rows = _fill_gaps([bool(beam.live) for beam in active])
            active = [active[row] for row in rows]
            stepping.keep(rows)
    return [sorted(beam.found, key=lambda found: -found.score) for beam in beams]


def _fill_gaps(going_on: list[bool]) -> list[int]:
    """The rows that go on. The last ones move into the places of finished ones, and the rest stay put."""
    count = sum(going_on)
    movers = (row for row in range(count, len(going_on)) if going_on[row])
    return [row if going_on[row] else next(movers) for row in range(count)]
