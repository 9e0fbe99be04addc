"""The kinds of job, and all that follows from each. A model stores its kind by name."""

from dataclasses import dataclass

SUMMARY, TRANSLATION, EXACT = "summary", "translation", "exact"
STRICT_SHARE = 0.005


@dataclass(frozen=True)
class JobTraits:
    # How outputs are judged.
    metric: str  # As --best-checkpoint-metric names it.
    eval_flag: str  # The switch of fairseq-train that logs the metric.
    metric_name: str
    short_metric_name: str
    scores: tuple[str, ...]  # Those of `pgn score` that are shown first.
    has_one_answer: bool = False  # Confidence is then the chance of being right, and not a ROUGE-L.

    # How a source is read.
    reads_in_parts: bool = False  # It goes through a long text a few sentences at a time, and cuts nothing.
    has_wide_attention: bool = False
    has_cursor: bool = False
    gains_from_finetuning: bool = True  # Of its pretrained encoder.

    # The default rules of the search, and what `pgn tune` tries.
    tolerance: float = STRICT_SHARE  # The share of the training targets that a rule may make impossible.
    end_margin: float = 2.0
    is_brief: bool = False  # Outputs block repeats, have a least length, and at a tie the shorter wins.
    # A target may state a fact that only its writer knew. A model could only guess it, and so never may.
    has_outside_facts: bool = False
    keeps_any_literal: bool = False  # Even a literal of a kind that training lacks is carried over.
    forbids_doubling: bool = False  # No n-gram is blocked, so this keeps out "a brown brown dog".
    narrows_digits: bool = False  # It writes full-width characters plainly, unless its targets have some.


JOBS = {
    # ROUGE-1 is left out of the metric, and the end margin is small, since the words that make a summary
    # longer are often garbled. There are many right answers, so a rule may forbid the reference.
    SUMMARY: JobTraits(
        metric="rouge2L",
        eval_flag="--eval-rouge",
        metric_name="the mean of ROUGE-2 and -L",
        short_metric_name="ROUGE-2/L",
        scores=("rouge1", "rouge2", "rougeL", "rougeLsum"),
        tolerance=0.25,
        end_margin=1.0,
        is_brief=True,
        has_outside_facts=True,
    ),
    TRANSLATION: JobTraits(
        metric="bleu",
        eval_flag="--eval-bleu",
        metric_name="BLEU",
        short_metric_name="BLEU",
        scores=("bleu", "chrf"),
        reads_in_parts=True,
        has_wide_attention=True,
        gains_from_finetuning=False,
        keeps_any_literal=True,
        forbids_doubling=True,
        narrows_digits=True,
    ),
    EXACT: JobTraits(
        metric="exact",
        eval_flag="--eval-exact",
        metric_name="exact match",
        short_metric_name="exact match",
        scores=("exact", "cer", "valid_json", "field_f1", "edit_precision", "edit_recall", "edit_f1"),
        has_cursor=True,
        has_one_answer=True,
    ),
}
