"""From search settings to the rules for each source."""

from collections.abc import Sequence

from pgn_fairseq.decoding.rules import Rule
from pgn_fairseq.decoding.rules.bans import no_bans
from pgn_fairseq.decoding.rules.from_source import InventionGuard
from pgn_fairseq.decoding.rules.json_structure import json_structure
from pgn_fairseq.decoding.rules.keep import Keeping
from pgn_fairseq.decoding.rules.repeats import no_loops, no_repeats
from pgn_fairseq.decoding.search import Query
from pgn_fairseq.settings.model_spec import ModelSpec
from pgn_fairseq.settings.search import SearchSettings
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
            keeping = Keeping(source, settings.kinds_to_keep, self._task_prefix_tokens(source))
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
