"""From search settings to the rules for each source. The two shortest rules stand here too."""

from collections.abc import Sequence
from functools import cache

import regex

from pgn_fairseq.decoding.rules import Rule
from pgn_fairseq.decoding.rules.from_source import InventionGuard
from pgn_fairseq.decoding.rules.keep import Keeping
from pgn_fairseq.decoding.rules.repeats import no_loops, no_repeats
from pgn_fairseq.decoding.search import Query
from pgn_fairseq.settings.model_spec import ModelSpec
from pgn_fairseq.settings.search import SearchSettings
from pgn_fairseq.text.json_tokens import Position
from pgn_fairseq.text.normalization import caseless
from pgn_fairseq.text.segmentation import SPACED_LETTER
from pgn_fairseq.text.source import Source
from pgn_fairseq.text.symbols import EOS, UNK
from pgn_fairseq.text.vocabulary import Vocabulary


class Rulebook:
    """One rulebook serves one model, and caches what the rules have found out about its vocabulary."""

    def __init__(self, spec: ModelSpec, vocabulary: Vocabulary) -> None:
        self._spec, self._vocabulary = spec, vocabulary
        self._writes_json = vocabulary.tokenizer.options.writes_json
        self._guards: dict[frozenset[str], InventionGuard] = {}

    def guard(self, settings: SearchSettings) -> InventionGuard | None:
        kinds = settings.source_kinds
        if kinds and kinds not in self._guards:
            self._guards[kinds] = InventionGuard(kinds, self._spec.words, self._vocabulary)
        return self._guards.get(kinds)

    def query(self, source: Source, prefix: Sequence[str], is_whole: bool, settings: SearchSettings) -> Query:
        """Gather the rules for one source. If the prefix `is_whole`, it is all of the output."""
        rules: list[Rule] = []
        if settings.no_repeat_ngram_size:
            repeated = source.ext_ids if settings.repeats_follow_source else ()
            rules.append(no_repeats(settings.no_repeat_ngram_size, repeated))
        if settings.most_copies:
            rules.append(no_loops(settings.most_copies, source.ext_ids))
        if self._writes_json:
            rules.append(json_structure(source))
        if guard := self.guard(settings):
            rules.append(guard.rule(source, prefix))
        if settings.ban:
            rules.append(no_bans(settings.ban, source, prefix))
        keeping = None
        if settings.kinds_to_keep:
            # A corrector comes to each literal in its turn. A bonus would pay it for skipping words.
            bonus = 0.0 if self._spec.kept else 1.0
            keeping = Keeping(source, settings.kinds_to_keep, self._task_prefix_tokens(source), bonus)
            rules.append(keeping.allows)

        prefix_ids = [source.ext_id(self._vocabulary.read(token).word) for token in prefix]
        if self._spec.network.no_copy:
            prefix_ids = [word if word < len(self._vocabulary.words) else UNK for word in prefix_ids]
        if is_whole:
            prefix_ids.append(EOS)
        return Query(source, rules, prefix_ids, keeping if keeping and keeping.count else None)

    def _task_prefix_tokens(self, source: Source) -> int:
        """How many tokens at the start name the task, as a language tag does."""
        layout = self._spec.layout
        if not layout or not layout.leads:
            return 0
        return len(self._vocabulary.tokenizer.encode(layout.task_prefix(source.text)))


def no_bans(bans: Sequence[str], source: Source, prefix: Sequence[str]) -> Rule:
    """Bans hold on the text, however tokens spell it. They do not apply to the user's `prefix`."""
    patterns = [_pattern(ban) for ban in bans]
    tokenizer = source.vocabulary.tokenizer
    source_text = caseless(source.text)
    # "cat" may be the start of the source's "catalog", and is then judged when the word is complete.
    may_grow = [
        tokenizer.splits_words and bool(regex.search(_phrase(ban) + SPACED_LETTER, source_text))
        for ban in bans
    ]

    # Where tokens are whole words, only one with the last character of a ban can complete it.
    has_whole_words = not tokenizer.splits_words and not tokenizer.options.writes_json
    last_characters = {caseless(ban).strip()[-1] for ban in bans}

    def allows(written: tuple[int, ...], word: int) -> bool:
        if has_whole_words and last_characters.isdisjoint(caseless(tokenizer.text_of(source.word(word)))):
            return True
        ids = written if word == EOS else (*written, word)
        pieces = tokenizer.pieces([*prefix, *map(source.word, ids[len(prefix) :])])
        text = caseless("".join(pieces))
        prefix_end = len(caseless("".join(pieces[: len(prefix)])))
        return not any(
            match.end() > prefix_end and not (grows and word != EOS and match.end() == len(text))
            for pattern, grows in zip(patterns, may_grow, strict=True)
            for match in pattern.finditer(text, overlapped=True)
        )

    return allows


def _pattern(ban: str) -> regex.Pattern[str]:
    """The pattern matches whole words only."""
    edge = f"(?!(?<={SPACED_LETTER}){SPACED_LETTER})"
    return regex.compile(edge + _phrase(ban) + edge)


def _phrase(ban: str) -> str:
    return r"\s+".join(map(regex.escape, caseless(ban).split()))


def json_structure(source: Source) -> Rule:
    """An output must be a JSON object: no key stands twice, and words stand only inside a value."""
    positions: dict[tuple[int, ...], Position] = {(): Position()}

    @cache
    def after(position: Position, word: int) -> Position | None:
        return position.after(source.word(word))

    def position_of(written: tuple[int, ...]) -> Position:
        known = len(written)
        while written[:known] not in positions:
            known -= 1
        position = positions[written[:known]]
        for word in written[known:]:
            # A prefix is the user's own, and may break the rule.
            position = after(position, word) or position
        positions[written] = position
        return position

    def allows(written: tuple[int, ...], word: int) -> bool:
        return bool(written) if word == EOS else after(position_of(written), word) is not None

    return allows
