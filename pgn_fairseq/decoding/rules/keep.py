"""Each literal is written as often as the source has it, and format marks and tags keep its order."""

from collections import Counter, defaultdict
from collections.abc import Collection

from pgn_fairseq.decoding.rules import Written
from pgn_fairseq.text.literals import COPIED_ONLY_KINDS, sequence_of
from pgn_fairseq.text.source import Source


class Keeping:
    """Tracks which literals of one source a hypothesis still owes."""

    def __init__(self, source: Source, kinds: Collection[str], start: int = 0, bonus: float = 1.0) -> None:
        """Tokens before `start` name the task, and are not for the output.

        Each literal that is kept gains `bonus` of log probability in the ranking, though not in the score.
        """
        self.bonus = bonus
        self._source, self._kinds = source, kinds
        self._literals: dict[int, tuple[str, str] | None] = {}
        self._ids: dict[str, list[int]] = defaultdict(list)  # One for each place of a literal's text.
        self._sequences: dict[str, list[str]] = defaultdict(list)
        self._owed: dict[Written, list[int]] = {}
        for ext_id, kind_id in zip(source.ext_ids[start:], source.kinds[start:], strict=True):
            if kind_id and (literal := self._literal(ext_id)):
                self._ids[literal[1]].append(ext_id)
                if sequence := sequence_of(*literal):
                    self._sequences[sequence].append(literal[1])
        self.count = sum(map(len, self._ids.values()))
        self.words = list(dict.fromkeys(ext_id for ids in self._ids.values() for ext_id in ids))

    def allows(self, written: Written, word: int) -> bool:
        if not (literal := self._literal(word)):
            return True
        kind, text = literal
        if text not in self._ids:
            return kind not in COPIED_ONLY_KINDS
        return any(self._literal(owed) == literal for owed in self.owed(written))

    def owed(self, written: Written) -> list[int]:
        """The ids of the missing literals that may come next."""
        kept = self._kept(written)
        if kept not in self._owed:
            done = [literal for ext_id in kept if (literal := self._literal(ext_id))]
            times = Counter(text for _, text in done)
            in_sequence = Counter(sequence_of(*literal) for literal in done)
            self._owed[kept] = [
                ids[times[text]]
                for text, ids in self._ids.items()
                if times[text] < len(ids) and self._is_next(ids[0], in_sequence)
            ]
        return self._owed[kept]

    def kept_count(self, written: Written) -> int:
        return len(self._kept(written))

    def _kept(self, written: Written) -> Written:
        return tuple(word for word in written if (literal := self._literal(word)) and literal[1] in self._ids)

    def _is_next(self, ext_id: int, in_sequence: Counter[str | None]) -> bool:
        literal = self._literal(ext_id)
        assert literal
        if not (sequence := sequence_of(*literal)):
            return True
        done = in_sequence[sequence]
        return self._sequences[sequence][done : done + 1] == [literal[1]]

    def _literal(self, ext_id: int) -> tuple[str, str] | None:
        """A kept literal's kind and its text without any spaces around it. Any other word gives None."""
        if ext_id not in self._literals:
            vocabulary, word = self._source.vocabulary, self._source.word(ext_id)
            kind = vocabulary.read(word).kind
            is_kept = kind is not None and kind in self._kinds
            self._literals[ext_id] = (str(kind), vocabulary.tokenizer.text_of(word)) if is_kept else None
        return self._literals[ext_id]
