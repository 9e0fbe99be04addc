"""Ways to choose, among all continuations of a source's hypotheses, those that end or go on."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np

from pgn_fairseq.spec.search import SearchSettings
from pgn_fairseq.text.symbols import EOS

Words = Iterator[tuple[float, int]]  # Merits and extended ids, best first.
Choice = tuple[int, int, float]  # A slot, the word that follows it, and the word's merit.
Allows = Callable[[int, int], bool]  # Whether the rules let this slot take this word.


def best(bases: Sequence[float], options: Sequence[Words], allows: Allows, width: int) -> list[Choice]:
    """Beam search, as fairseq's: the best `width` that go on, and each ending among the best `width`."""
    heap = []
    for slot, words in enumerate(options):
        for merit, word in words:
            heap.append((-bases[slot] - merit, slot, word, merit))
            break
    heapq.heapify(heap)
    chosen: list[Choice] = []
    rank = going_on = 0
    while heap:
        _, slot, word, merit = heap[0]
        if allows(slot, word):
            if word != EOS or rank < width:
                chosen.append((slot, word, merit))
            rank, going_on = rank + 1, going_on + (word != EOS)
            if going_on == width:
                break
        if following := next(options[slot], None):
            heapq.heapreplace(heap, (-bases[slot] - following[0], slot, following[1], following[0]))
        else:
            heapq.heappop(heap)
    return chosen


def diverse_siblings(
    bases: Sequence[float], options: Sequence[Words], allows: Allows, settings: SearchSettings
) -> list[Choice]:
    """Each word pays for its rank among its siblings (Li and Jurafsky 2016)."""
    lists = _allowed(options, allows, 2 * settings.beam)
    costs = [[(rank + 1) * settings.diversity_rate for rank in range(len(own))] for own in lists]
    return _best_after_costs(bases, lists, costs, settings.beam)


def diverse_groups(
    bases: Sequence[float], options: Sequence[Words], allows: Allows, settings: SearchSettings
) -> list[Choice]:
    """Each group pays for the words that earlier groups took at this step (Vijayakumar et al. 2016)."""
    lists, count = _allowed(options, allows, 2 * settings.beam), settings.diverse_beam_groups
    width = settings.beam // count
    chosen: list[Choice] = []
    for group in range(count):
        taken = Counter(word for _, word, _ in chosen)
        # Hypotheses that are still too few to share out, as at the first step, serve every group.
        slots = (
            range(group * width, (group + 1) * width) if len(lists) == settings.beam else range(len(lists))
        )
        own = [
            [(merit, word) for merit, word in words if (slot, word, merit) not in chosen and slot in slots]
            for slot, words in enumerate(lists)
        ]
        costs = [[taken[word] * settings.diverse_beam_strength for _, word in words] for words in own]
        chosen += _best_after_costs(bases, own, costs, width)
    return chosen


def _allowed(options: Sequence[Words], allows: Allows, count: int) -> list[list[tuple[float, int]]]:
    return [
        list(islice((option for option in words if allows(slot, option[1])), count))
        for slot, words in enumerate(options)
    ]


def _best_after_costs(
    bases: Sequence[float], lists: list[list[tuple[float, int]]], costs: list[list[float]], width: int
) -> list[Choice]:
    """The costs steer the choice, but are no part of a score."""
    options = [
        iter(sorted(((merit - cost, word) for (merit, word), cost in zip(*own, strict=True)), reverse=True))
        for own in zip(lists, costs, strict=True)
    ]
    merits = [{word: merit for merit, word in own} for own in lists]
    return [
        (slot, word, merits[slot][word]) for slot, word, _ in best(bases, options, lambda *_: True, width)
    ]


def draw(
    slot: int, merits: np.ndarray, allows: Allows, settings: SearchSettings, rng: np.random.Generator
) -> list[Choice]:
    """One allowed word at random, or none if there is none."""
    left = merits.astype(np.float64)
    while (top := left.max()) > -np.inf:
        weights = np.exp(left - top)
        words = np.flatnonzero(weights)
        if max(settings.sampling_topk, settings.sampling_topp) > 0:
            words = words[np.argsort(-weights[words], kind="stable")]
            if settings.sampling_topp > 0:
                shares = np.cumsum(weights[words]) / weights.sum()
                words = words[: np.searchsorted(shares, settings.sampling_topp) + 1]
            else:
                words = words[: settings.sampling_topk]
        word = int(rng.choice(words, p=weights[words] / weights[words].sum()))
        if allows(slot, word):
            return [(slot, word, float(merits[word]))]
        left[word] = -np.inf
    return []
