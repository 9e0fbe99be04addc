"""What a corpus tells about words: which are names, and whether targets take them from the source."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from pgn_fairseq.spec.model import WordLists
from pgn_fairseq.text.case import TITLE, fold, is_mixed
from pgn_fairseq.text.kinds import CASED_WORD, find_names, folded, numbers_held, numbers_in, words_held

Texts = Sequence[tuple[str, str]]

_FUNCTION_WORDS = 100
_OFTEN, _NEARLY_ALWAYS = 30, 0.99
_TRANSLATED = 0.25  # Where the source holds less of the target's words, the target is in another language.
_MOSTLY, _SELDOM = 0.5, 0.1
_IF_ALL_IS_KEPT = 0.95
_DERIVED, _HABIT = 0.05, 0.03
_FEWEST_SIGHTINGS, _RELIABLY = 4, 0.7
_MOST_EXAMINED = 200


class Usage(NamedTuple):
    """How the targets come by their words of one kind."""

    total: int
    held: int  # The source holds the word.
    derived: int  # A word of the source foretells it, as "three" does "3", or the targets make a habit of it.

    def is_copying(self, keeps_all: bool) -> bool:
        """In a summary the rest is the writers' own knowledge, which a model could only make up.

        Where the target only says its source again, the rest is rewording, which a model can learn.
        """
        least = _IF_ALL_IS_KEPT if keeps_all else _MOSTLY
        return self.held >= least * self.total and self.derived <= _DERIVED * self.total

    def __str__(self) -> str:
        if not self.total:
            return "the targets have none"
        return (
            f"the source holds {self.held / self.total:.0%} of the targets' {self.total:,}, "
            f"and implies another {self.derived / self.total:.0%}"
        )


class Evidence:
    def __init__(self, texts: Texts) -> None:
        self._texts = texts
        self._held = [words_held(source) for source, _ in texts]
        self._written = [words_held(target) for _, target in texts]
        self._counts = Counter(word for words in self._written for word in words)
        self._held_counts = Counter(
            word for held, written in zip(self._held, self._written, strict=True) for word in held & written
        )
        # A word that many targets write on their own is a part of their wording: "Dear", "Regards".
        self._habitual = max(_FEWEST_SIGHTINGS, _HABIT * len(texts))
        sure, likely = _names(texts)
        own = self._counts - self._held_counts
        likely = {word for word in likely if own[word] <= _SELDOM * self._counts[word]}
        self.names = {word for word in sure | likely if own[word] < self._habitual}

    @property
    def is_translation(self) -> bool:
        return self._held_counts.total() < _TRANSLATED * self._counts.total()

    def usage(self) -> dict[str, Usage]:
        numbers = [(set(numbers_in(target)), numbers_held(source)) for source, target in self._texts]
        names = [
            (written & self.names, held) for written, held in zip(self._written, self._held, strict=True)
        ]
        return {"numbers": self._usage(numbers), "names": self._usage(names)}

    def word_lists(self, spellings: list[str]) -> WordLists:
        """A word that the targets only ever take from the source counts as a name: "she", in rewriting."""
        bound = {
            w for w, n in self._counts.items() if n >= _OFTEN and self._held_counts[w] >= _NEARLY_ALWAYS * n
        }
        # Not "the", which hardly a source lacks: there, nothing shows that it is copied.
        in_sources = Counter(word for held in self._held for word in held & bound)
        bound = {word for word in bound if in_sources[word] <= _MOSTLY * len(self._held)}
        ranked = sorted(self._counts.keys() - self.names, key=lambda word: (-self._counts[word], word))
        return WordLists(sorted(self.names | bound), ranked[:_FUNCTION_WORDS], spellings)

    def _usage(self, pairs: list[tuple[set[str], set[str]]]) -> Usage:
        lacking = defaultdict(list)
        for index, (written, held) in enumerate(pairs):
            for word in written - held:
                lacking[word].append(index)
        count = sum(len(written) for written, _ in pairs)
        in_sources = Counter(word for held in self._held for word in held)
        derived = 0
        for indices in sorted(lacking.values(), key=len, reverse=True)[:_MOST_EXAMINED]:
            together = Counter(word for index in indices for word in self._held[index])
            signs = {w for w, n in together.items() if n >= max(_FEWEST_SIGHTINGS, _RELIABLY * in_sources[w])}
            derived += sum(
                len(indices) >= self._habitual or not signs.isdisjoint(self._held[n]) for n in indices
            )
        return Usage(count, count - sum(map(len, lacking.values())), derived)


def _names(texts: Texts) -> tuple[set[str], set[str]]:
    """Those of mid-sentence, and source words that are never in lower case: speakers, but also "We"."""
    sources, targets = zip(*texts, strict=True)
    typed = [Counter(CASED_WORD.findall("\n".join(side))) for side in (sources, targets)]
    # Targets in title case tell nothing about names.
    in_lower_case = sum(count for word, count in typed[1].items() if word.islower())
    telling = 2 if in_lower_case >= _MOSTLY * typed[1].total() else 1
    forms = set().union(*typed[:telling])
    never_lower = {folded(w) for w in typed[0] if len(w) > 1} - {folded(w) for w in forms if w.islower()}
    return find_names([*sources, *targets][: telling * len(sources)]), never_lower


def spellings(forms: Sequence[str], counts: Sequence[int], vocabulary: Collection[str]) -> list[str]:
    """For vocabulary words whose usual capitalized form is not the plain one, that form."""
    usual: dict[str, tuple[int, str]] = {}
    for form, count in zip(forms, counts, strict=True):
        word, case = fold(form)
        if case == TITLE and count and word in vocabulary:
            usual[word] = max(usual.get(word, (0, "")), (count, form))
    return sorted(form for _, form in usual.values() if is_mixed(form))
