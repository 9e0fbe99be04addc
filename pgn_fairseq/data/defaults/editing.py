"""What the training pairs of a corrector or a parser show: which words its targets keep, drop and respell."""

from collections import Counter, defaultdict
from itertools import groupby
from statistics import fmean

from rapidfuzz.distance import LCSseq

from pgn_fairseq.data.defaults.profile import CorpusProfile
from pgn_fairseq.text.edits import KeptWords, edited_field, replacements
from pgn_fairseq.text.segmentation import words_of

Tokens = tuple[str, ...]

MOSTLY_RESPELLED = 0.5
_LEAST_PASSING = 0.98  # Where more targets lose a word, an output that does so is often right.
_DROPPED_SHARE = 0.1  # A word that the targets drop more rarely is lost by a slip of their writers.


def kept_words(corpus: CorpusProfile) -> KeptWords | None:
    """None unless nearly all targets keep every word of their source, but for some that are often dropped."""
    pairs = corpus.texts
    field = None
    if not corpus.tokenizer.options.writes_json and (field := edited_field(pairs)) is None:
        return None
    lost = [set(KeptWords(field, []).lost(source, target)) for source, target in pairs]
    dropped = Counter(word for words in lost for word in words)
    read = Counter(word for source, _ in pairs for word in set(words_of(source)))
    # A word of a single pair may be private. Leaving those out also shows how new texts would fare.
    droppable = {word for word, count in dropped.items() if count > max(1, _DROPPED_SHARE * read[word])}
    if fmean(words <= droppable for words in lost) < _LEAST_PASSING:
        return None
    return KeptWords(field, sorted(droppable))


def respellings(corpus: CorpusProfile) -> dict[str, Tokens]:
    """The tokens that the targets mostly respell, each with its commonest replacement: "tmrw", "tomorrow".

    A model must know such a word to correct it, however rare it is. But a word that is removed, or that gives
    way to a placeholder or a pseudonym, may be private. So most of the words behind a replacement must look
    like it, and most replacements must pass that test.
    """
    if corpus.tokenizer.splits_words or edited_field(corpus.texts) is None:
        return {}
    counts: dict[str, Counter[Tokens]] = defaultdict(Counter)
    for source, target in corpus.tokens:
        for token, new in zip(source, replacements(source, target), strict=True):
            counts[token][tuple(new)] += 1
    replaced = defaultdict(list)
    for token, versions in counts.items():
        ((usual, count),) = versions.most_common(1)
        if usual and count > versions.total() / 2 and corpus.words([token])[0] not in corpus.words(usual):
            replaced[usual].append(token)
    alike = [new for new, old in replaced.items() if fmean(_looks_like(token, new) for token in old) > 0.5]
    if len(alike) <= len(replaced) / 2:
        return {}
    return {token: new for new in alike for token in replaced[new]}


def respelled_share(corpus: CorpusProfile) -> float:
    """Of the words that the targets change, the share that is respelled, whatever its context."""
    if not (respelled := respellings(corpus)):
        return 0.0
    return fmean(
        token in respelled for source, target in corpus.tokens for token in set(source) - set(target)
    )


def _looks_like(word: str, new: Tokens) -> bool:
    """Whether most of the word's letters stand in the new words, in order. "sooo" counts as "so"."""
    letters = "".join(letter for letter, _ in groupby(word.lower()) if letter.isalpha())
    return LCSseq.similarity(letters, "".join(new).lower()) > len(letters) / 2
