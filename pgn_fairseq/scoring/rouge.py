"""ROUGE by rouge-score, with a tokenizer that keeps every script."""

from functools import lru_cache

from pgn_fairseq.scoring.units import given_references, split_words
from pgn_fairseq.text.lines import from_line

ROUGE_KEYS = ("rouge1", "rouge2", "rougeL", "rougeLsum")


class _Tokenizer:
    """rouge-score's own drops all but a-z and 0-9, so that equal Chinese or Hindi texts score 0."""

    def __init__(self) -> None:
        from nltk.stem.porter import PorterStemmer

        self._stem = lru_cache(maxsize=2**16)(PorterStemmer().stem)

    def tokenize(self, text: str) -> list[str]:
        return [self._stem(word) if len(word) > 3 and word.isascii() else word for word in split_words(text)]


def rouge_scores(outputs: list[str], references: list[list[str]]) -> list[dict[str, float]]:
    """F1 from 0 to 100 for each example, each kind of ROUGE against the reference that suits it best."""
    from rouge_score.rouge_scorer import RougeScorer  # Takes a second, which `pgn --help` should not pay.

    scorer = RougeScorer(ROUGE_KEYS, tokenizer=_Tokenizer())
    scores = (
        scorer.score_multi(given_references(own), from_line(output))
        for output, own in zip(outputs, references, strict=True)
    )
    return [{key: 100.0 * score[key].fmeasure for key in ROUGE_KEYS} for score in scores]
