"""The best that can be had with no model: a part of the source, a word list, or a target that is known."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from statistics import median
from typing import NamedTuple

from pgn_fairseq.scoring.edits import WordList, field_to_edit
from pgn_fairseq.scoring.measures import JobMetric
from pgn_fairseq.scoring.rouge import rouge_f1
from pgn_fairseq.scoring.units import first_words, given_references, split_words
from pgn_fairseq.text.edits import field_of
from pgn_fairseq.text.lines import from_line, split_fields
from pgn_fairseq.text.segmentation import split_sentences

_SENTENCE_COUNTS = range(1, 11)
_TIMES_THE_REFERENCE = (0.5, 0.75, 1, 1.25, 1.5, 2, 3)
_MOST_EXAMPLES = 1000  # Enough to choose among so few candidates.


class Baseline(NamedTuple):
    name: str
    output: Callable[[str], str]  # Makes the output for a source.


class Training(NamedTuple):
    """What a baseline may know from the training pairs."""

    commonest_target: str
    known_targets: Mapping[str, str]  # The commonest target of each scored source that is in training too.
    field_names: Sequence[str] = ()
    pairs: Sequence[tuple[str, str]] = ()  # Those from which a word list is made.


def _first_sentences(count: int) -> Baseline:
    name = "the first sentence" if count == 1 else f"the first {count} sentences"
    return Baseline(name, lambda source: "\n".join(split_sentences(source)[:count]))


LEAD3 = _first_sentences(3)  # The usual baseline for news.


def best_baseline(
    sources: list[str], references: list[list[str]], metric: JobMetric, training: Training | None = None
) -> Baseline:
    step = math.ceil(len(sources) / _MOST_EXAMPLES)
    candidates = [
        *_parts_of_the_source(references[::step]),
        *_fields(sources, training.field_names if training else ()),
        *_constants(references, training),
        *_word_lists(sources, references, training),
    ]
    # The best candidate on the sample may still lose to lead-3 on all examples.
    finalists = [_best(candidates, sources[::step], references[::step], metric), LEAD3]
    if training and training.known_targets:
        finalists.append(_looking_up(training.known_targets, finalists[0]))
    return _best(finalists, sources, references, metric)


def _best(
    candidates: list[Baseline], sources: list[str], references: list[list[str]], metric: JobMetric
) -> Baseline:
    """The candidate with the best score. ROUGE breaks a tie, as when none is ever exact; then order does."""
    outputs = {baseline: list(map(baseline.output, sources)) for baseline in candidates}
    scores = {baseline: metric.measure(texts, references).value for baseline, texts in outputs.items()}
    tied = [baseline for baseline, score in scores.items() if score == max(scores.values())]

    def total_rouge(baseline: Baseline) -> float:
        return sum(sum(rouge) for rouge in map(rouge_f1, outputs[baseline], references))

    return max(tied, key=total_rouge) if len(tied) > 1 else tied[0]


def _parts_of_the_source(references: list[list[str]]) -> list[Baseline]:
    length = median(len(split_words(text)) for group in references for text in given_references(group))
    word_counts = sorted({max(round(times * length), 1) for times in _TIMES_THE_REFERENCE})
    return [
        Baseline("the whole source", lambda source: source),
        *map(_first_sentences, _SENTENCE_COUNTS),
        Baseline("the last line", _last_line),
        *map(_first_words, word_counts),
    ]


def _first_words(count: int) -> Baseline:
    name = "the first word" if count == 1 else f"the first {count} words"
    return Baseline(name, partial(first_words, count=count))


def _last_line(source: str) -> str:
    return from_line(source).strip().rpartition("\n")[2]


def _fields(sources: list[str], names: Sequence[str]) -> list[Baseline]:
    count = min((len(split_fields(source)) for source in sources if source.strip()), default=0)
    if count < 2:
        return []
    labels = [f'the field "{name}"' for name in names] or [f"field {n + 1}" for n in range(count)]
    return [Baseline(label, partial(_field, place)) for place, label in enumerate(labels)]


def _field(place: int, source: str) -> str:
    fields = split_fields(source)
    return fields[place] if place < len(fields) else ""


def _constants(references: list[list[str]], training: Training | None) -> list[Baseline]:
    if training:
        return [Baseline("the commonest training target", lambda source: training.commonest_target)]
    counts = Counter(text for group in references for text in dict.fromkeys(given_references(group)))
    commonest, times = counts.most_common(1)[0]
    # A reference that stands once would only be scored against itself.
    return [Baseline("the commonest reference", lambda source: commonest)] if times > 1 else []


def _word_lists(sources: list[str], references: list[list[str]], training: Training | None) -> list[Baseline]:
    if (field := field_to_edit(sources, references)) is None:
        return []
    origin, pairs = "the training pairs", training.pairs if training else ()
    is_scored_on_them = not pairs
    if is_scored_on_them:
        origin = "the other references"
        pairs = [
            (source, given_references(group)[0]) for source, group in zip(sources, references, strict=True)
        ]
    words = WordList(((field_of(source, field), target) for source, target in pairs), is_scored_on_them)
    return [Baseline(f"a word list made from {origin}", partial(words.corrected, field=field))]


def _looking_up(known_targets: Mapping[str, str], otherwise: Baseline) -> Baseline:
    return Baseline(
        f"the source's target in the training pairs (or else {otherwise.name})",
        lambda source: known_targets.get(source) or otherwise.output(source),
    )
