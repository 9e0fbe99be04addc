"""ROUGE as rouge-score defines it, with a tokenizer that keeps every script.

ROUGE-1, -2 and -L are counted here, many times faster than in rouge-score. The tests check that both agree.
"""

from collections import Counter
from collections.abc import Callable
from functools import cache, lru_cache
from itertools import pairwise
from types import SimpleNamespace
from typing import TYPE_CHECKING, NamedTuple

from rapidfuzz.distance import LCSseq

from pgn_fairseq.scoring.units import given_references, split_words
from pgn_fairseq.text.lines import from_line

if TYPE_CHECKING:
    from rouge_score.rouge_scorer import RougeScorer

ROUGE_KEYS = ("rouge1", "rouge2", "rougeL", "rougeLsum")


class Rouge(NamedTuple):
    """F1, from 0 to 100."""

    rouge1: float
    rouge2: float
    rougeL: float


def rouge_f1(output: str, references: list[str]) -> Rouge:
    """One example's scores, each against the reference that suits it best."""
    words = _stems(output)
    unigrams, bigrams = Counter(words), Counter(pairwise(words))
    scores = [
        Rouge(
            _f1((reference.unigrams & unigrams).total(), len(words), len(reference.words)),
            _f1((reference.bigrams & bigrams).total(), len(words) - 1, len(reference.words) - 1),
            _f1(LCSseq.similarity(reference.words, words), len(words), len(reference.words)),
        )
        for reference in map(_Reference, given_references(references))
    ]
    return Rouge(*map(max, zip(*scores, strict=True)))


def rouge_scores(outputs: list[str], references: list[list[str]]) -> list[dict[str, float]]:
    return [all_rouge_scores(*example) for example in zip(outputs, references, strict=True)]


def all_rouge_scores(output: str, references: list[str]) -> dict[str, float]:
    """`rouge_f1`, and ROUGE-Lsum, which is far slower on texts with sentence breaks."""
    output, references = from_line(output), given_references(references)
    scores = rouge_f1(output, references)
    by_sentence = scores.rougeL
    if any("\n" in text for text in (output, *references)):
        by_sentence = 100.0 * _summary_scorer().score_multi(references, output)["rougeLsum"].fmeasure
    return {**scores._asdict(), "rougeLsum": by_sentence}


@lru_cache(maxsize=2**11)  # Tuning scores many outputs against each reference.
class _Reference:
    def __init__(self, text: str) -> None:
        self.words = _stems(text)
        self.unigrams = Counter(self.words)
        self.bigrams = Counter(pairwise(self.words))


def _f1(shared: int, in_output: int, in_reference: int) -> float:
    if not shared:
        return 0.0
    precision, recall = shared / in_output, shared / in_reference
    return 100.0 * (2 * precision * recall / (precision + recall))


def _stems(text: str) -> list[str]:
    """The stemmed words, in any script. rouge-score keeps only a-z and 0-9, so it scores Chinese as 0."""
    stem = _stemmer()
    return [stem(word) if len(word) > 3 and word.isascii() else word for word in split_words(text)]


@cache
def _stemmer() -> Callable[[str], str]:
    from nltk.stem.porter import PorterStemmer  # Takes a second, which `pgn --help` should not pay.

    return lru_cache(maxsize=2**16)(PorterStemmer().stem)


@cache
def _summary_scorer() -> "RougeScorer":
    from rouge_score.rouge_scorer import RougeScorer

    return RougeScorer(["rougeLsum"], tokenizer=SimpleNamespace(tokenize=_stems))
