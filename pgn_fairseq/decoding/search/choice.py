"""Ways to choose, among the continuations of each row's hypotheses, those that go on and those that end."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pgn_fairseq.decoding.backends import Floats, Ids
from pgn_fairseq.decoding.search.candidates import Candidates
from pgn_fairseq.settings.search import SearchSettings
from pgn_fairseq.text.symbols import EOS

# Whether the rules let a word follow a hypothesis, given the index of its row in the candidates and its slot.
Allows = Callable[[int, int, int], bool]


class BeamChoice(NamedTuple):
    """A candidate is given by its place: its index when the three axes of the candidates count as one."""

    going_on: Ids  # (R, beam)
    is_real: np.ndarray | None  # (R, beam), false where a row has too few to go on. None if all have enough.
    ending: list[int]  # Within a row, the best first.
    too_short: list[int]  # The rows in which a word outside the list could change the choice.


def best(candidates: Candidates, allows: Allows, width: int) -> BeamChoice:
    """Beam search, as in fairseq: the best `width` go on, and each ending among the best `width` ends."""
    ending: list[int] = []
    top, bars = _top_allowed(candidates, allows, width)
    if np.count_nonzero(is_end := candidates.words.take(top) == EOS):
        ending = list(dict.fromkeys(top[is_end & (candidates.totals.take(top) > -np.inf)].tolist()))
        candidates.totals = np.where(candidates.words == EOS, -np.inf, candidates.totals)
        top, bars = _top_allowed(candidates, allows, width)

    is_real = None
    if -np.inf in bars.tolist():
        is_real = candidates.totals.take(top) > -np.inf
        is_real[:, candidates.totals[0].size :] = False
    return BeamChoice(top, is_real, ending, (candidates.unlisted > bars[:, None]).nonzero()[0].tolist())


def _top_allowed(candidates: Candidates, allows: Allows, width: int) -> tuple[Ids, Floats]:
    """`_top`, after the rules have been asked about any of those that a screen doubts."""
    top, bars = _top(candidates.totals, width)
    if candidates.doubtful is None:
        return top, bars
    rows_in_doubt = set(candidates.doubtful.take(top).nonzero()[0].tolist())
    refusals = [_ask_rules(candidates, index, allows, width) for index in rows_in_doubt]
    return _top(candidates.totals, width) if any(refusals) else (top, bars)


def _top(totals: Floats, width: int) -> tuple[Ids, Floats]:
    """The places of each row's best `width`, and the total of the last of them."""
    rows, size = len(totals), totals.size // len(totals)
    places = (-totals.reshape(rows, size)).argsort(1, kind="stable")[:, :width]
    if rows > 1:
        places = places + np.arange(0, totals.size, size)[:, None]
    if size < width:
        return np.pad(places, ((0, 0), (0, width - size)), mode="edge"), np.full(rows, -np.inf)
    return places, totals.take(places[:, -1])


def _ask_rules(candidates: Candidates, index: int, allows: Allows, width: int) -> bool:
    """Ask about a row's doubtful candidates, best first, until `width` can go on. True if any was refused."""
    assert candidates.doubtful is not None
    totals = candidates.totals[index]
    doubtful = candidates.doubtful[index]
    words = candidates.words[index]
    going_on, refused = 0, False
    for place in (-totals.ravel()).argsort(kind="stable").tolist():
        slot, column = divmod(place, totals.shape[1])
        if going_on == width or totals[slot, column] == -np.inf:
            break
        word = int(words[slot, column])
        if doubtful[slot, column] and not allows(index, slot, word):
            totals[slot, column], refused = -np.inf, True
        else:
            going_on += word != EOS
        doubtful[slot, column] = False
    return refused


def diverse_siblings(candidates: Candidates, allows: Allows, settings: SearchSettings) -> BeamChoice:
    """Each word pays for its rank among its siblings (Li and Jurafsky 2016)."""
    ranks, too_short = _ranks_among_siblings(candidates, allows, 2 * settings.beam)
    candidates.totals -= (ranks + 1) * settings.diversity_rate
    return best(candidates, allows, settings.beam)._replace(too_short=too_short)


def diverse_groups(candidates: Candidates, allows: Allows, settings: SearchSettings) -> BeamChoice:
    """Each group pays for the words that earlier groups took at this step (Vijayakumar et al. 2016)."""
    _, too_short = _ranks_among_siblings(candidates, allows, 2 * settings.beam)
    totals = candidates.totals
    words = candidates.words
    width = settings.beam // settings.diverse_beam_groups
    # Hypotheses that are still too few to share out, as at the first step, serve every group.
    is_shared_out = (totals > -np.inf).any(2).sum(1) == settings.beam
    slot_groups = np.arange(totals.shape[1]) // width
    costs = np.zeros(totals.shape)
    going_on, is_real, ending = [], [], []
    for group in range(settings.diverse_beam_groups):
        is_foreign = is_shared_out[:, None] & (slot_groups != group)
        candidates.totals = np.where(is_foreign[..., None], -np.inf, totals - costs)
        choice = best(candidates, allows, width)
        going_on.append(choice.going_on)
        is_real.append(np.ones(choice.going_on.shape, bool) if choice.is_real is None else choice.is_real)
        ending += choice.ending

        is_taken = np.zeros(totals.shape, bool)
        is_taken.put([*going_on[-1][is_real[-1]], *choice.ending], True)
        for index, slot, column in np.argwhere(is_taken):
            costs[index][words[index] == words[index, slot, column]] += settings.diverse_beam_strength
        costs[is_taken] = np.inf
    return _real_first(np.hstack(going_on), np.hstack(is_real), ending, too_short)


def _ranks_among_siblings(candidates: Candidates, allows: Allows, count: int) -> tuple[Ids, list[int]]:
    """Keep each hypothesis's `count` best allowed words. Return ranks, and the rows that list too few."""
    totals = candidates.totals
    if candidates.doubtful is not None:
        for index, slot, column in np.argwhere(candidates.doubtful & (totals > -np.inf)).tolist():
            if not allows(index, slot, int(candidates.words[index, slot, column])):
                totals[index, slot, column] = -np.inf
        candidates.doubtful = None
    is_certain = (totals > -np.inf) & (totals >= candidates.unlisted[..., None])
    too_short = ((is_certain.sum(2) < count) & (candidates.unlisted > -np.inf)).nonzero()[0].tolist()
    ranks = (-totals).argsort(2, kind="stable").argsort(2)
    totals[ranks >= count] = -np.inf
    return ranks, too_short


def samples(
    candidates: Candidates,
    allows: Allows,
    settings: SearchSettings,
    generators: list[np.random.Generator],  # One for each row.
    is_first: list[bool],  # For each row, whether this is its first free step, at which all samples start.
) -> BeamChoice:
    """The candidates must list every word."""
    rows, slots, columns = candidates.totals.shape
    going_on = np.arange(rows)[:, None].repeat(settings.beam, 1) * slots * columns
    is_real, ending = np.zeros(going_on.shape, bool), []
    for index in range(rows):
        is_forced = candidates.forced is not None and candidates.forced[index] >= 0
        drawing = [0] * settings.beam if is_first[index] and not is_forced else range(slots)
        for number, slot in enumerate(drawing):
            totals = candidates.totals[index, slot].copy()
            words = candidates.words[index, slot]
            while totals.max() > -np.inf:
                column = 0 if is_forced else _draw(totals, settings, generators[index])
                is_doubtful = candidates.doubtful is not None and candidates.doubtful[index, slot, column]
                if is_doubtful and not allows(index, slot, int(words[column])):
                    totals[column] = -np.inf
                    continue
                place = (index * slots + slot) * columns + column
                if words[column] == EOS:
                    ending.append(place)
                else:
                    going_on[index, number], is_real[index, number] = place, True
                break
    return _real_first(going_on, is_real, ending, [])


def _draw(log_weights: Floats, settings: SearchSettings, generator: np.random.Generator) -> int:
    weights = np.exp(log_weights - log_weights.max())
    columns = np.flatnonzero(weights)
    if max(settings.sampling_topk, settings.sampling_topp) > 0:
        columns = columns[np.argsort(-weights[columns], kind="stable")]
        if settings.sampling_topp > 0:
            shares = np.cumsum(weights[columns]) / weights.sum()
            columns = columns[: np.searchsorted(shares, settings.sampling_topp) + 1]
        else:
            columns = columns[: settings.sampling_topk]
    return int(generator.choice(columns, p=weights[columns] / weights[columns].sum()))


def _real_first(going_on: Ids, is_real: np.ndarray, ending: list[int], too_short: list[int]) -> BeamChoice:
    order = (~is_real).argsort(1, kind="stable")
    going_on, is_real = (np.take_along_axis(values, order, 1) for values in (going_on, is_real))
    return BeamChoice(going_on, is_real, ending, too_short)
