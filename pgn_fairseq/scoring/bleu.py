"""BLEU and chrF by sacrebleu, as counts that add up over examples.

sacrebleu has no public call for such counts. The private ones used here are the steps of its own
`corpus_score`, and our tests compare the results with that.
"""

from collections.abc import Sequence
from copy import copy
from functools import cache

import regex
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.metrics.base import Metric

from pgn_fairseq.scoring.units import given_references, split_words
from pgn_fairseq.text.lines import from_line
from pgn_fairseq.text.segmentation import UNSPACED

# An English text that quotes a Chinese name stays below this share of its words; Chinese text
# full of Latin terms stays above it.
_UNSPACED_SHARE = 0.3
_CHINESE_SHARE = 0.9  # Han's share of the unspaced characters. In Japanese, about half are kana.


def bleu_tokenizer(references: list[list[str]]) -> str:
    """`13a`, sacrebleu's default; `zh` for Chinese; `char` for other scripts without spaces."""
    initials = "".join(word[0] for group in references for text in group for word in split_words(text))
    unspaced = len(regex.findall(f"[{UNSPACED}]", initials))
    if unspaced <= _UNSPACED_SHARE * len(initials):
        return "13a"
    return "zh" if len(regex.findall(r"\p{Han}", initials)) >= _CHINESE_SHARE * unspaced else "char"


@cache
def bleu_metric(tokenizer: str, lowercase: bool = False) -> Metric:
    return BLEU(tokenize=tokenizer, lowercase=lowercase, force=True)


@cache
def chrf_metric(lowercase: bool = False) -> Metric:
    return CHRF(lowercase=lowercase)


def signature(metric: Metric, references: list[list[str]]) -> str:
    counts = {len(given_references(group)) for group in references}
    described = copy(metric)
    described.num_refs = counts.pop() if len(counts) == 1 else -1  # sacrebleu prints -1 as "var".
    return f"sacrebleu {described.get_signature()}"


def statistics_of_outputs(metric: Metric, outputs: Sequence[str], references: list[str]) -> list[list[int]]:
    """One row of counts for each of several outputs of one example. Its references are read only once."""
    texts = [metric._preprocess_segment(_flat(text)) for text in given_references(references)]
    ngrams = metric._extract_reference_info(texts)
    return [
        metric._compute_segment_statistics(metric._preprocess_segment(_flat(output)), ngrams)
        for output in outputs
    ]


def example_statistics(metric: Metric, outputs: list[str], references: list[list[str]]) -> list[list[int]]:
    """One row of counts for each example."""
    examples = zip(outputs, references, strict=True)
    return [statistics_of_outputs(metric, [output], group)[0] for output, group in examples]


def score_from_statistics(metric: Metric, totals: Sequence[float]) -> float:
    return float(metric._compute_score_from_stats([int(total) for total in totals]).score)


def bleu_statistics(
    outputs: list[str], references: list[list[str]], tokenizer: str, lowercase: bool = False
) -> list[int]:
    """Ten counts to sum over batches: the two lengths, then matched and all n-grams for n = 1 to 4."""
    rows = example_statistics(bleu_metric(tokenizer, lowercase), outputs, references)
    return [sum(row[column] for row in rows) for column in range(10)]


def bleu_from_statistics(stats: Sequence[float]) -> float:
    return score_from_statistics(bleu_metric("none"), stats)


def _flat(text: str) -> str:
    """Put the text on one line, since the 13a tokenizer joins a line that ends in a hyphen to the next."""
    return from_line(text).replace("\n", " ")
