"""Ways to choose, among the continuations of each row's hypotheses, those that go on and those that end."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pgn_fairseq.decoding.backends import Floats, Ids
from pgn_fairseq.decoding.search.candidates import Candidates
from pgn_fairseq.settings.search import SearchSettings
from pgn_fairseq.text.symbols import EOS


class Choice(NamedTuple):
    """For one row. A candidate is given by its place, its index when slots and columns are one axis."""

    going_on: list[int]
    ending: list[int]  # The best first.
    is_certain: bool = True  # No word outside the lists could change the choice.


def best(candidates: Candidates, width: int) -> list[Choice]:
    """Beam search, as in fairseq: the best `width` go on, and each ending among the best `width` ends."""
    rows, _, columns = candidates.totals.shape
    all_totals = candidates.totals.reshape(rows, -1)
    orders = (-all_totals).argsort(1, kind="stable").tolist()
    all_words = candidates.words.reshape(rows, -1).tolist()
    best_unlisted = candidates.unlisted.max(1).tolist()
    choices = []
    for index, (order, totals, words) in enumerate(zip(orders, all_totals.tolist(), all_words, strict=True)):
        allows, written = candidates.queries[index].allows, candidates.written[index]
        going_on: list[int] = []
        ending: list[int] = []
        for place in order:
            if len(going_on) == width or totals[place] == -math.inf:
                break
            # The rules are asked only about a word that the search would otherwise take.
            if not allows(written[place // columns], words[place]):
                continue
            if words[place] != EOS:
                going_on.append(place)
            elif len(going_on) + len(ending) < width:
                ending.append(place)
        lowest_total = totals[going_on[-1]] if len(going_on) == width else -math.inf
        choices.append(Choice(going_on, ending, best_unlisted[index] <= lowest_total))
    return choices


def diverse_siblings(candidates: Candidates, settings: SearchSettings) -> list[Choice]:
    """Each word pays for its rank among its siblings (Li and Jurafsky 2016)."""
    ranks, is_certain = _ranks_among_siblings(candidates, 2 * settings.beam)
    candidates.totals -= (ranks + 1) * settings.diversity_rate
    choices = best(candidates, settings.beam)
    return [choice._replace(is_certain=certain) for choice, certain in zip(choices, is_certain, strict=True)]


def diverse_groups(candidates: Candidates, settings: SearchSettings) -> list[Choice]:
    """Each group pays for the words that earlier groups took at this step (Vijayakumar et al. 2016)."""
    _, is_certain = _ranks_among_siblings(candidates, 2 * settings.beam)
    totals, words = candidates.totals, candidates.words
    width = settings.beam // settings.diverse_beam_groups
    # Hypotheses that are still too few to share out, as at the first step, serve every group.
    is_shared_out = (totals > -np.inf).any(2).sum(1) == settings.beam
    slot_groups = np.arange(totals.shape[1]) // width
    costs = np.zeros(totals.shape)
    choices = [Choice([], [], certain) for certain in is_certain]
    for group in range(settings.diverse_beam_groups):
        is_foreign = is_shared_out[:, None] & (slot_groups != group)
        candidates.totals = np.where(is_foreign[..., None], -np.inf, totals - costs)
        for index, (going_on, ending, _) in enumerate(best(candidates, width)):
            choices[index].going_on.extend(going_on)
            choices[index].ending.extend(ending)
            for place in going_on + ending:
                costs[index][words[index] == words[index].flat[place]] += settings.diverse_beam_strength
                costs[index].flat[place] = np.inf
    return choices


def _ranks_among_siblings(candidates: Candidates, count: int) -> tuple[Ids, list[bool]]:
    """Keep each hypothesis's `count` best allowed words. Return ranks, and whether each row lists enough."""
    totals = candidates.totals
    for index, slot, column in np.argwhere(totals > -np.inf).tolist():
        if not candidates.is_allowed(index, slot, column):
            totals[index, slot, column] = -np.inf
    beats_unlisted = (totals > -np.inf) & (totals >= candidates.unlisted[..., None])
    lists_enough = (beats_unlisted.sum(2) >= count) | (candidates.unlisted == -np.inf)
    ranks = (-totals).argsort(2, kind="stable").argsort(2)
    totals[ranks >= count] = -np.inf
    return ranks, lists_enough.all(1).tolist()


def samples(
    candidates: Candidates, settings: SearchSettings, generator_of: Callable[[int], np.random.Generator]
) -> list[Choice]:
    """The candidates must list every word. `generator_of` takes the index of a row among them."""
    _, slots, columns = candidates.totals.shape
    choices = []
    for index, query in enumerate(candidates.queries):
        choice = Choice([], [])
        is_forced = candidates.forced[index] is not None
        # At the first free step, all samples start from the one hypothesis.
        is_first = len(candidates.written[index][0]) == len(query.prefix) and not is_forced
        for slot in [0] * settings.beam if is_first else range(slots):
            totals = candidates.totals[index, slot].copy()
            while totals.max() > -np.inf:
                column = 0 if is_forced else _draw(totals, settings, generator_of(index))
                if candidates.is_allowed(index, slot, column):
                    ends = candidates.words[index, slot, column] == EOS
                    (choice.ending if ends else choice.going_on).append(slot * columns + column)
                    break
                totals[column] = -np.inf
        choices.append(choice)
    return choices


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
