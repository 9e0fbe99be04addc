"""Batched beam search. With the same settings it finds what fairseq's generator finds."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from pgn_fairseq.network.extended import first_positions
from pgn_fairseq.network.model import PointerGenerator
from pgn_fairseq.search.blocking import repeating_words
from pgn_fairseq.search.candidates import candidates
from pgn_fairseq.search.ensemble import Ensemble
from pgn_fairseq.spec.search import SearchSettings
from pgn_fairseq.text.symbols import EOS, PAD


class Hypothesis(NamedTuple):
    ext_ids: Tensor  # (T,), ending with </s>
    log_probs: Tensor  # (T,)
    score: float  # Their sum, after the penalties.


class _Sentences(NamedTuple):
    """The sentences that are still searched."""

    number: Tensor  # (B,), in the original batch
    ext_ids: Tensor  # (B, S)
    first_positions: Tensor  # (B, S)
    limits: Tensor  # (B, 2), fewest and most tokens
    prefix: Tensor  # (B, P)


class _Beams(NamedTuple):
    ext_ids: Tensor  # (B, K, t)
    log_probs: Tensor  # (B, K, t)
    totals: Tensor  # (B, K); -inf marks a place that holds no hypothesis


@torch.no_grad()
def beam_search(
    networks: Sequence[PointerGenerator],
    source_ext_ids: Tensor,  # (B, S)
    settings: SearchSettings,
    prefix_ext_ids: Tensor | None = None,  # (B, P), what each output must start with
) -> list[list[Hypothesis]]:
    """For each source, between one and `beam` hypotheses, best first."""
    batch, device = len(source_ext_ids), source_ext_ids.device
    lengths = (source_ext_ids != PAD).sum(1).tolist()
    sentences = _Sentences(
        torch.arange(batch, device=device),
        source_ext_ids,
        first_positions(source_ext_ids, source_ext_ids)[0],
        torch.tensor([settings.length_limits(length - 1) for length in lengths], device=device),
        source_ext_ids[:, :0] if prefix_ext_ids is None else prefix_ext_ids,
    )
    # All hypotheses of a sentence start out equal, so the first step has just one.
    ensemble = Ensemble(networks, source_ext_ids, 1, settings.copy_bias)
    nothing = torch.zeros(batch, 1, 0, device=device)
    beams = _Beams(nothing.long(), nothing, nothing.sum(2))
    finished: list[list[Hypothesis]] = [[] for _ in range(batch)]

    while len(sentences.number):
        grown, parents, scores = _grow(ensemble, sentences, beams, settings)
        ends = grown.ext_ids[..., -1] == EOS
        numbers = sentences.number.tolist()
        for row, place in (ends & (scores > -torch.inf))[:, : settings.beam].nonzero().tolist():
            if len(finished[numbers[row]]) < settings.beam:
                ids, log_probs = grown.ext_ids[row, place].clone(), grown.log_probs[row, place].clone()
                finished[numbers[row]].append(Hypothesis(ids, log_probs, scores[row, place].item()))

        grown.totals.masked_fill_(ends, -torch.inf)
        places = ends.byte().argsort(dim=1, stable=True)[:, : settings.beam]
        alive = (grown.totals > -torch.inf).any(1).tolist()
        rows = _fill_gaps(
            [a and len(finished[n]) < settings.beam for a, n in zip(alive, numbers, strict=True)]
        )
        rows_left = torch.tensor(rows, dtype=torch.long, device=device)
        chosen = rows_left[:, None], places[rows_left]
        beams = _Beams(*(part[chosen] for part in grown))
        sentences = _Sentences(*(part[rows_left] for part in sentences))
        ensemble.keep(rows_left, parents[chosen])
    return [sorted(hypotheses, key=lambda hypothesis: -hypothesis.score) for hypotheses in finished]


def _grow(
    ensemble: Ensemble, sentences: _Sentences, beams: _Beams, settings: SearchSettings
) -> tuple[_Beams, Tensor, Tensor]:
    """Each sentence's best 2K hypotheses that are one word longer, with their parents and scores.

    At most K of them end, so K others can go on.
    """
    batch, width, step = beams.ext_ids.shape
    previous = beams.ext_ids[..., -1] if step else beams.ext_ids.new_full((batch, width), EOS)
    least, most = sentences.limits.unbind(1)
    forced = sentences.prefix[:, step] if step < sentences.prefix.size(1) else torch.full_like(most, PAD)

    def for_each_hypothesis(values: Tensor) -> Tensor:
        return values.repeat_interleave(width, dim=0)

    banned = repeating_words(beams.ext_ids.flatten(0, 1), settings.no_repeat_ngram_size)
    log_probs, words = candidates(
        ensemble.networks[0],
        ensemble.step(previous),
        for_each_hypothesis(sentences.ext_ids),
        for_each_hypothesis(sentences.first_positions),
        torch.cat([banned, for_each_hypothesis(torch.where(step < least, EOS, PAD))[:, None]], 1),
        for_each_hypothesis(forced.masked_fill(step >= most, EOS)),
        settings.unkpen,
        2 * settings.beam,
    )
    log_probs, words = log_probs.view(batch, width, -1), words.view(batch, -1)
    totals = beams.totals[..., None] + log_probs
    divisor = settings.length_divisor(step + 1)
    scores = totals / divisor
    if settings.coverage_penalty:
        scores -= settings.coverage_penalty * ensemble.excess_coverage()[..., None]
    # The search stops at K endings, which come too soon. The margin delays them, but is no part of a score.
    ranking = scores.flatten(1) - (words == EOS) * (settings.end_margin / divisor)
    best = ranking.topk(min(2 * settings.beam, words.size(1)), dim=1).indices
    parents = best // log_probs.size(2)
    lineage = torch.arange(batch, device=best.device)[:, None], parents
    grown = _Beams(
        torch.cat([beams.ext_ids[lineage], words.gather(1, best)[..., None]], 2),
        torch.cat([beams.log_probs[lineage], log_probs.flatten(1).gather(1, best)[..., None]], 2),
        totals.flatten(1).gather(1, best),
    )
    return grown, parents, scores.flatten(1).gather(1, best)


def _fill_gaps(going_on: list[bool]) -> list[int]:
    """The rows that go on. The last ones move into the places of finished ones, and the rest stay put."""
    count = sum(going_on)
    movers = (row for row in range(count, len(going_on)) if going_on[row])
    return [row if going_on[row] else next(movers) for row in range(count)]
