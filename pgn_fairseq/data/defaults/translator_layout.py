"""What the training pairs of a translator show about sentences, lines and language tags."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from pgn_fairseq.data.defaults import holds_by_majority
from pgn_fairseq.data.defaults.job import NEARLY_ALL, TextPairs
from pgn_fairseq.settings.jobs import STRICT_SHARE
from pgn_fairseq.text.layout import TASK_PREFIX, Layout, has_words, line_marks, word_before_dot

_SAMPLE_TEXTS = 500
_PASSAGE_CHARACTERS = 300
_MOST_TASK_PREFIXES = 300


def languages(texts: Sequence[str]) -> Counter[str]:
    """Count passages by language. Short texts are joined into passages, since a few words tell little."""
    import py3langid

    passages = [""]
    for text in texts[:: 1 + len(texts) // _SAMPLE_TEXTS]:
        if len(passages[-1]) >= _PASSAGE_CHARACTERS:
            passages.append("")
        passages[-1] += f"{text[: 2 * _PASSAGE_CHARACTERS]} "
    return Counter(py3langid.classify(passage.lower())[0] for passage in passages)


def derive_layout(pairs: TextPairs) -> Layout:
    sources, targets = zip(*pairs, strict=True)
    layout = replace(_bare_layout(sources), leads=_task_prefixes(pairs))
    of_targets = _bare_layout(targets)
    pairs = [(source.removeprefix(layout.task_prefix(source)), target) for source, target in pairs]
    return replace(layout, inner_dots=_inner_dots(pairs, layout, of_targets), keeps_lines=_keeps_lines(pairs))


def _bare_layout(texts: Sequence[str]) -> Layout:
    language, _ = languages(texts).most_common(1)[0]
    return Layout(language, inner_dots=[], leads=[], keeps_lines=True)


def _task_prefixes(pairs: TextPairs) -> list[str]:
    """The prefixes that name the task. Nearly every source must have one, which its target lacks."""
    matches = ((TASK_PREFIX.match(source), target) for source, target in pairs)
    prefixes = Counter(
        match["prefix"] for match, target in matches if match and match["prefix"] not in target
    )
    commonest = {prefix: count for prefix, count in prefixes.most_common(_MOST_TASK_PREFIXES) if count > 1}
    return sorted(commonest) if sum(commonest.values()) >= NEARLY_ALL * len(pairs) else []


def _inner_dots(pairs: TextPairs, of_sources: Layout, of_targets: Layout) -> list[str]:
    """The words whose dot ends no sentence: the source is split there, but its target is one sentence."""
    inner: Counter[str | None] = Counter()
    final: Counter[str | None] = Counter()
    for source, target in pairs:
        sentences = of_sources.sentences(source) or [""]
        *others, last = [word_before_dot(sentence.rstrip()) for sentence in sentences]
        if others:
            if len(of_targets.sentences(target)) == 1:
                inner.update(others)
            else:
                final.update(others)
        # A text's last dot ends a sentence. Numbers are not counted: in mid-text, they are mostly ordinals.
        if last and last.isalpha():
            final[last] += 1
    words = []
    for word, count in inner.items():
        # One target may just have joined two sentences, so a word needs a margin of two, a number of one.
        if word and count - final[word] >= (2 if word.isalpha() else 1):
            words.append(word)
    return sorted(words)


def _keeps_lines(pairs: TextPairs) -> bool:
    kept = changed = 0
    for source, target in pairs:
        if not has_words(source):
            same = source.split() == target.split()
        elif (marks := line_marks(source)) != [""]:
            same = marks == line_marks(target)
        else:
            continue
        if same:
            kept += 1
        else:
            changed += 1
    return not (holds_by_majority(changed, kept) and changed > STRICT_SHARE * len(pairs))
