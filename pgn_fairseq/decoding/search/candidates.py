"""The words that may follow each hypothesis at one step, and the rank that each continuation would have."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pgn_fairseq.decoding.backends import Floats, Ids, IncrementalDecoder, TopWords
from pgn_fairseq.decoding.rules import DOUBTFUL, REFUSED, Screen
from pgn_fairseq.decoding.search.beams import Beams
from pgn_fairseq.settings.search import SearchSettings
from pgn_fairseq.text.symbols import BOS, EOS, PAD, SPECIAL_WORDS, UNK

# A literal that must be kept gains this much log probability in the ranking, though not in the score.
_KEEPING_BONUS = 1.0
# A word that must be written gets this if the network gives it no chance, so that the search can go on.
_LEAST_LOG_PROB = -100.0


@dataclass
class Candidates:
    """C words for each of the K hypotheses in R rows. An array's shape is (R, K, C) unless it is given."""

    rows: Ids  # (R,)
    words: Ids
    log_probs: Floats  # What a word adds to the score.
    totals: Floats  # What the continuations are ranked by, and -inf for one that is refused.
    doubtful: np.ndarray | None  # The rules have yet to be asked about these.
    unlisted: Floats  # (R, K), the highest total that a word outside the list could have.
    forced: Ids | None  # (R,), the only word that a row may take, or -1.


class CandidateRanker:
    """A continuation ranks by its log probability, less the margin for `</s>` and the penalties."""

    def __init__(
        self, beams: Beams, decoder: IncrementalDecoder, screens: Sequence[Screen], settings: SearchSettings
    ) -> None:
        self._beams, self._decoder, self._screens, self._settings = beams, decoder, screens, settings
        queries = beams.queries
        self._least, self._most = np.array([settings.length_limits(len(q.source.tokens)) for q in queries]).T
        prefix_lengths = np.array([len(query.prefix) for query in queries])
        self._caps = np.maximum(self._most, prefix_lengths)
        # These four lengths let most steps skip the tests for single rows.
        # From the first to the second, no row has a word forced on it, by a prefix or by the length cap.
        self._free_from = int(prefix_lengths.max())
        self._free_until = int(self._caps.min())
        self._all_may_end_from = int(self._least.max())
        self._any_may_end_from = int(self._least.min())
        self._has_literals = any(query.keeping for query in queries)

        # One cost for each control symbol, and a last one for all other words.
        self._costs = np.zeros(len(SPECIAL_WORDS) + 1, np.float32)
        self._costs[[BOS, PAD, EOS, UNK]] = math.inf, math.inf, settings.end_margin, settings.unkpen
        self._costs_without_end = self._costs.copy()
        self._costs_without_end[EOS] = math.inf
        self._largest_gain = -float(self._costs.min())

    def is_at_cap(self, row: int) -> bool:
        return bool(self._beams.length >= self._caps[self._beams.query_ids[row]])

    def candidates(self, rows: Ids, top_words: TopWords, must_end: bool = False) -> Candidates:
        """Rank and screen `top_words`, which holds only these rows."""
        beams, settings, (words, log_probs) = self._beams, self._settings, top_words
        query_ids, written, bases, length = beams.query_ids, beams.words, beams.totals, beams.length
        if settings.coverage_penalty:
            bases = bases - settings.length_divisor(length + 1) * beams.coverage_penalties()
        if len(rows) < len(query_ids):
            query_ids = query_ids[rows]
            written = written[rows]
            bases = bases[rows]

        costs = self._costs if length >= self._any_may_end_from else self._costs_without_end
        totals = bases[..., None] + (log_probs - costs.take(words, mode="clip"))
        unlisted = bases + log_probs[..., -1]
        if self._largest_gain:
            unlisted += self._largest_gain
        candidates = Candidates(rows, words, log_probs, totals, None, unlisted, None)
        if settings.unkpen < math.inf:
            candidates.log_probs = np.where(words == UNK, log_probs - np.float32(settings.unkpen), log_probs)
        if self._any_may_end_from <= length < self._all_may_end_from:
            totals[(words == EOS) & (length < self._least[query_ids])[:, None, None]] = -np.inf
        if self._has_literals and not must_end:
            self._add_missing_literals(candidates, bases)
        if must_end or not self._free_from <= length < self._free_until:
            self._force(candidates, must_end)
        self._screen(candidates, query_ids, written)
        return candidates

    def _screen(self, candidates: Candidates, query_ids: Ids, written: Ids) -> None:
        verdicts = None
        for screen in self._screens:
            if (found := screen(query_ids, written, candidates.words)) is not None:
                verdicts = found if verdicts is None else np.maximum(verdicts, found)  # The strictest holds.
        if verdicts is None:
            return
        if self._beams.length < self._free_from:  # A prefix is written whatever the rules say.
            is_free = [
                len(self._beams.queries[query_id].prefix) <= self._beams.length for query_id in query_ids
            ]
            verdicts = verdicts * np.array(is_free)[:, None, None]
        candidates.totals[verdicts == REFUSED] = -np.inf
        candidates.doubtful = verdicts == DOUBTFUL

    def _force(self, candidates: Candidates, must_end: bool) -> None:
        """Leave a row only the next word of its prefix or, at its cap, only `</s>`."""
        beams, length = self._beams, self._beams.length
        query_ids = beams.query_ids[candidates.rows]
        candidates.forced = np.where(must_end | (length >= self._caps[query_ids]), EOS, -1)
        if length < self._free_from:
            for index, query_id in enumerate(query_ids.tolist()):
                if length < len(prefix := beams.queries[query_id].prefix):
                    candidates.forced[index] = prefix[length]
        if not len(indices := np.flatnonzero(candidates.forced >= 0)):
            return
        rows = candidates.rows[indices]
        words = candidates.forced[indices, None]
        log_probs = np.maximum(self._decoder.log_probs_of(rows, words)[..., 0], _LEAST_LOG_PROB)
        candidates.words = candidates.words.copy()
        candidates.log_probs = candidates.log_probs.copy()
        candidates.words[indices] = PAD
        candidates.totals[indices] = -np.inf
        candidates.unlisted[indices] = -np.inf
        candidates.words[indices, :, 0], candidates.log_probs[indices, :, 0] = words, log_probs
        candidates.totals[indices, :, 0] = beams.totals[rows] + log_probs

    def _add_missing_literals(self, candidates: Candidates, bases: Floats) -> None:
        """List each literal that a hypothesis still owes, with a bonus. It may not end while it owes any."""
        beams = self._beams
        queries = [beams.queries[n] for n in beams.query_ids[candidates.rows]]
        width = max(len(query.keeping.words) if query.keeping else 0 for query in queries)
        if not width:
            return
        literals = np.full((len(queries), width), PAD)
        is_owed = np.zeros((*bases.shape, width), bool)
        kept, missing = np.zeros(bases.shape), np.zeros(bases.shape)
        for index, (row, query) in enumerate(zip(candidates.rows.tolist(), queries, strict=True)):
            if not (keeping := query.keeping):
                continue
            literals[index, : len(keeping.words)] = keeping.words
            for slot, written in enumerate(map(tuple, beams.words[row].tolist())):
                kept[index, slot] = count = keeping.kept_count(written)
                missing[index, slot] = keeping.count - count
                for word in keeping.owed(written):
                    is_owed[index, slot, keeping.words.index(word)] = query.allows(written, word)

        log_probs = self._decoder.log_probs_of(candidates.rows, literals)
        owed = np.where(is_owed & (log_probs > -np.inf), literals[:, None], PAD)
        owes = (owed != PAD).any(2)
        # Where the output would end without a literal, or has no room for other words, only those may follow.
        is_end, listed = candidates.words == EOS, candidates.log_probs
        best_other = np.where(candidates.words > UNK, listed, -np.inf).max(2)
        would_end = np.where(is_end, listed, -np.inf).max(2) >= best_other
        has_no_room = beams.length + missing >= self._most[beams.query_ids[candidates.rows], None]
        only_literals = owes & (would_end | has_no_room)
        is_listed_again = (candidates.words[..., None] == owed[:, :, None]).any(3)
        candidates.totals[only_literals[..., None] | (owes[..., None] & is_end) | is_listed_again] = -np.inf
        candidates.unlisted[only_literals] = -np.inf

        totals = np.where(owed != PAD, bases[..., None] + log_probs + _KEEPING_BONUS, -np.inf)
        candidates.words = np.concatenate([candidates.words, owed], 2)
        candidates.log_probs = np.concatenate([listed, log_probs], 2)
        candidates.totals = np.concatenate([candidates.totals, totals], 2) + _KEEPING_BONUS * kept[..., None]
        candidates.unlisted += _KEEPING_BONUS * kept
