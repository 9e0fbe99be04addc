"""The answer to "can I use this?", in plain sentences."""

from pgn_fairseq.apps.training.evaluation import Evaluation
from pgn_fairseq.scoring.printing import better_system, score_names
from pgn_fairseq.settings.jobs import JOBS

_FEW_TEXTS = 100


def verdict(evaluation: Evaluation) -> list[str]:
    """The first sentence is the answer."""
    comparison = evaluation.by_job_metric
    texts = evaluation.scores["examples"]
    split = "test" if evaluation.split == "test" else "validation"
    noun = "text" if texts == 1 else "texts"
    sentences = [
        _answer(evaluation),
        f"On {texts:,} {split} {noun}, {evaluation.metric_name} is {comparison['a']:.1f}, "
        f"where simply taking {evaluation.scores['baseline']['name']} gives {comparison['b']:.1f}.",
    ]
    lost_metrics = [
        name
        for key, name in score_names(evaluation.scores, evaluation.job).items()
        if better_system(key, evaluation.against_baseline[key]) == "B"
    ]
    if lost_metrics and comparison["difference"] > 0:
        sentences.append(f"The baseline is better by {', '.join(lost_metrics)}.")
    if evaluation.split != "test":
        sentences.append(
            "There is no test data. The model was chosen and tuned on these, so expect less on new texts."
        )
    if evaluation.seen_in_training:
        sentences.append(
            f"Training had {evaluation.seen_in_training:,} of these sources too, "
            "so the score is too high for new texts."
        )
    if texts < _FEW_TEXTS:
        sentences.append("So few texts give only rough figures.")
    return sentences


def _answer(evaluation: Evaluation) -> str:
    comparison = evaluation.by_job_metric
    texts = evaluation.scores["examples"]
    if evaluation.has_one_target:
        return "All these texts have the same target, so they cannot show that the model has learnt anything."
    if comparison["difference"] <= 0:
        answer, link = "The model does not beat the trivial baseline", "and"
    elif not comparison["differs"]:
        answer, link = "The model does not beat the trivial baseline by more than chance could explain", "and"
    else:
        answer, link = "The model beats the trivial baseline", "but"
    wrong = round(texts * (1 - comparison["a"] / 100)) if JOBS[evaluation.job].has_one_answer else 0
    if not wrong:
        return f"{answer}."
    return f"{answer}, {link} it is wrong on {wrong:,} of {texts:,} ({wrong / texts:.1%})."
