"""The words that may follow each hypothesis at one step, and the rank that each continuation would have."""

import math
from dataclasses import dataclass

import numpy as np

from pgn_fairseq.decoding.backends import Floats, Ids, IncrementalDecoder, TopWords
from pgn_fairseq.decoding.rules import Written
from pgn_fairseq.decoding.search import Query
from pgn_fairseq.decoding.search.beams import Beams
from pgn_fairseq.settings.search import SearchSettings
from pgn_fairseq.text.symbols import BOS, EOS, PAD, SPECIAL_WORDS, UNK

# A word that must be written gets this if the network gives it no chance, so that the search can go on.
_LEAST_LOG_PROB = -100.0


@dataclass
class Candidates:
    """C words for each of the K hypotheses in R rows. An array's shape is (R, K, C) unless it is given."""

    queries: list[Query]  # (R,)
    written: list[list[Written]]  # (R, K)
    words: Ids
    log_probs: Floats  # What a word adds to the score.
    totals: Floats  # What the continuations are ranked by, and -inf for one that is refused.
    unlisted: Floats  # (R, K), the highest total that a word outside the list could have.
    forced: list[int | None]  # (R,), the only word that a row may take, if there is one.

    def is_allowed(self, index: int, slot: int, column: int) -> bool:
        return self.queries[index].allows(self.written[index][slot], self.words.item(index, slot, column))


class CandidateRanker:
    """A continuation ranks by its log probability, less the margin for `</s>` and the penalties."""

    def __init__(self, beams: Beams, decoder: IncrementalDecoder, settings: SearchSettings) -> None:
        self._beams, self._decoder, self._settings = beams, decoder, settings
        queries = beams.queries
        limits = [settings.length_limits(len(query.source.tokens)) for query in queries]
        self._least, self._most = zip(*limits, strict=True)
        self._has_literals = any(query.keeping for query in queries)

        # One cost for each control symbol, and a last one for all other words.
        self._costs = np.zeros(len(SPECIAL_WORDS) + 1, np.float32)
        self._costs[[BOS, PAD, EOS, UNK]] = math.inf, math.inf, settings.end_margin, settings.unkpen
        self._largest_gain = -float(self._costs.min())

    def is_at_cap(self, row: int) -> bool:
        beams, query_id = self._beams, self._beams.query_ids[row]
        return beams.length >= self._most[query_id] and beams.length >= len(beams.queries[query_id].prefix)

    def candidates(self, rows: list[int], top_words: TopWords, must_end: bool = False) -> Candidates:
        """Rank `top_words`, which holds only these rows."""
        beams, settings, (words, log_probs) = self._beams, self._settings, top_words
        bases = beams.totals
        if settings.coverage_penalty:
            bases = bases - settings.length_divisor(beams.length + 1) * beams.coverage_penalties()
        bases = bases.take(rows, 0)
        candidates = Candidates(
            queries=[beams.queries[beams.query_ids[row]] for row in rows],
            written=[beams.written[row] for row in rows],
            words=words,
            log_probs=log_probs,
            totals=bases[..., None] + (log_probs - self._costs.take(words, mode="clip")),
            unlisted=bases + log_probs[..., -1] + self._largest_gain,
            forced=[self._forced_word(row, must_end) for row in rows],
        )
        if settings.unkpen < math.inf:
            candidates.log_probs = np.where(words == UNK, log_probs - np.float32(settings.unkpen), log_probs)
        is_too_short = [beams.length < self._least[beams.query_ids[row]] for row in rows]
        if any(is_too_short):
            candidates.totals[(words == EOS) & np.array(is_too_short)[:, None, None]] = -np.inf
        if self._has_literals and not must_end:
            self._add_missing_literals(rows, candidates, bases)
        self._leave_only_forced_words(rows, candidates)
        return candidates

    def _forced_word(self, row: int, must_end: bool) -> int | None:
        """The next word of the row's prefix or, at its cap, `</s>`."""
        beams, query_id = self._beams, self._beams.query_ids[row]
        if beams.length < len(prefix := beams.queries[query_id].prefix):
            return prefix[beams.length]
        return EOS if must_end or beams.length >= self._most[query_id] else None

    def _leave_only_forced_words(self, all_rows: list[int], candidates: Candidates) -> None:
        indices = [index for index, word in enumerate(candidates.forced) if word is not None]
        if not indices:
            return
        rows = np.take(all_rows, indices)
        words = np.array([[candidates.forced[index]] for index in indices])
        log_probs = np.maximum(self._decoder.log_probs_of(rows, words)[..., 0], _LEAST_LOG_PROB)
        candidates.words = candidates.words.copy()
        candidates.log_probs = candidates.log_probs.copy()
        candidates.words[indices] = PAD
        candidates.totals[indices] = -np.inf
        candidates.unlisted[indices] = -np.inf
        candidates.words[indices, :, 0], candidates.log_probs[indices, :, 0] = words, log_probs
        candidates.totals[indices, :, 0] = self._beams.totals[rows] + log_probs

    def _add_missing_literals(self, rows: list[int], candidates: Candidates, bases: Floats) -> None:
        """List each literal that a hypothesis still owes, with a bonus. It may not end while it owes any."""
        beams, queries = self._beams, candidates.queries
        width = max(len(query.keeping.words) if query.keeping else 0 for query in queries)
        if not width:
            return
        literals = np.full((len(queries), width), PAD)
        is_owed = np.zeros((*bases.shape, width), bool)
        kept, missing = np.zeros(bases.shape), np.zeros(bases.shape)
        bonus = max(query.keeping.bonus for query in queries if query.keeping)
        for index, query in enumerate(queries):
            if not (keeping := query.keeping):
                continue
            literals[index, : len(keeping.words)] = keeping.words
            for slot, written in enumerate(candidates.written[index]):
                kept[index, slot] = count = keeping.kept_count(written)
                missing[index, slot] = keeping.count - count
                for word in keeping.owed(written):
                    is_owed[index, slot, keeping.words.index(word)] = query.allows(written, word)

        log_probs = self._decoder.log_probs_of(np.array(rows), literals)
        owed = np.where(is_owed & (log_probs > -np.inf), literals[:, None], PAD)
        owes = (owed != PAD).any(2)
        # Where the output would end without a literal, or has no room for other words, only those may follow.
        is_end, listed = candidates.words == EOS, candidates.log_probs
        best_other = np.where(candidates.words > UNK, listed, -np.inf).max(2)
        would_end = np.where(is_end, listed, -np.inf).max(2) >= best_other
        has_no_room = beams.length + missing >= [[self._most[beams.query_ids[row]]] for row in rows]
        only_literals = owes & (would_end | has_no_room)
        is_listed_again = (candidates.words[..., None] == owed[:, :, None]).any(3)
        candidates.totals[only_literals[..., None] | (owes[..., None] & is_end) | is_listed_again] = -np.inf
        candidates.unlisted[only_literals] = -np.inf

        totals = np.where(owed != PAD, bases[..., None] + log_probs + bonus, -np.inf)
        candidates.words = np.concatenate([candidates.words, owed], 2)
        candidates.log_probs = np.concatenate([listed, log_probs], 2)
        candidates.totals = np.concatenate([candidates.totals, totals], 2) + bonus * kept[..., None]
        candidates.unlisted += bonus * kept
