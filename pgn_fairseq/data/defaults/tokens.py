"""A new model's tokens: how `pgn prepare` cuts the texts, and which words enter the vocabulary."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from statistics import fmean, median

import numpy as np

from pgn_fairseq.data.defaults import holds_by_majority
from pgn_fairseq.data.defaults.job import NEARLY_ALL, TextPairs
from pgn_fairseq.settings.jobs import JOBS, STRICT_SHARE
from pgn_fairseq.text.json_tokens import is_structure
from pgn_fairseq.text.lines import split_fields
from pgn_fairseq.text.literals import KINDS, Literal, find_literals, parts_of
from pgn_fairseq.text.normalization import caseless, normalize
from pgn_fairseq.text.segmentation import words_of
from pgn_fairseq.text.symbols import SPECIAL_WORDS
from pgn_fairseq.text.tokenizers import Tokenizer

# A target word is out of reach if its source lacks it and no other target has it.
_OUT_OF_REACH_SHARE = 1 / 3
# With fewer pairs, most words are new in any corpus. Sentences need more pairs than single words to tell.
_FEWEST_SHORT_PAIRS = 100
_FEWEST_LONG_PAIRS = 2000
_SHORT_TARGET_WORDS = 4
_MOST_CHARACTERS = 300


def needs_characters(pairs: TextPairs) -> bool:
    """Whether many target words could be neither copied nor learnt, in texts short enough to spell out."""
    if median(len(source) for source, _ in pairs) > _MOST_CHARACTERS:
        return False
    targets = [words_of(target) for _, target in pairs]
    are_short = median(map(len, targets)) <= _SHORT_TARGET_WORDS
    if len(pairs) < (_FEWEST_SHORT_PAIRS if are_short else _FEWEST_LONG_PAIRS):
        return False
    counts = Counter(word for words in targets for word in set(words))
    out_of_reach = 0
    for (source, _), words in zip(pairs, targets, strict=True):
        # Numbers are left out: where the targets take them apart, their parts are tokens anyway.
        rare = {word for word in words if counts[word] == 1 and not word.isdigit()}
        if rare:
            out_of_reach += len(rare.difference(words_of(source)))
    return out_of_reach > _OUT_OF_REACH_SHARE * counts.total()


def label_fields(pairs: TextPairs, count: int) -> list[int]:
    """The indices of the fields that hold a small set of labels, such as "ACC", which are not spelled out."""
    rows = [fields for source, _ in pairs if len(fields := split_fields(source)) == count]
    labels = []
    for number, texts in enumerate(zip(*rows, strict=True)):
        counts = Counter(word for text in texts for word in words_of(text))
        if counts and len(counts) <= (1 - NEARLY_ALL) ** 2 * counts.total():
            labels.append(number)
    return labels if len(labels) < count else []


def whole_literals(pairs: TextPairs, job: str) -> tuple[str, ...]:
    """The kinds of literal that the targets copy whole, and neither take apart nor put together."""
    of_sources = [list(find_literals(normalize(source))) for source, _ in pairs]
    of_targets = [list(find_literals(normalize(target))) for _, target in pairs]
    written = Counter(literal.text for in_target in of_targets for literal in in_target)
    whole: Counter[str] = Counter()
    apart: Counter[str] = Counter()
    for (source, target), in_source, in_target in zip(pairs, of_sources, of_targets, strict=True):
        read = {literal.text for literal in in_source}
        kept = {literal.text for literal in in_target}
        whole.update({literal.kind for literal in in_source if literal.text in kept})
        changed = _taken_apart([literal for literal in in_source if literal.text not in kept], source, target)
        if not JOBS[job].has_outside_facts:
            for literal in in_target:
                is_new = literal.text not in read and written[literal.text] == 1
                if is_new and len(parts_of(literal.text)) > 1:
                    changed.add(literal.kind)
        apart.update(changed)

    def stays_in_pieces(kind: str) -> bool:
        if apart[kind] <= max(STRICT_SHARE * len(pairs), 1):
            return False
        return not JOBS[job].has_outside_facts or holds_by_majority(apart[kind], whole[kind])

    return tuple(kind for kind in KINDS if not stays_in_pieces(kind))


def _taken_apart(literals: list[Literal], source: str, target: str) -> set[str]:
    """The kinds of the literals that have at least half of their parts in the target.

    A part counts only if it stands nowhere else in the source.
    """
    compound = [literal for literal in literals if len(parts_of(literal.text)) > 1]
    if not compound:
        return set()
    in_literals = _parts(literal.text for literal in compound)
    only_in_literals = {part for part, count in _parts([source]).items() if count <= in_literals[part]}
    taken = only_in_literals.intersection(_parts([target]))
    return {
        literal.kind for literal in compound if fmean(part in taken for part in _parts([literal.text])) >= 0.5
    }


def _parts(texts: Iterable[str]) -> Counter[str]:
    return Counter(part.lstrip("0") for text in texts for part in parts_of(caseless(text)))


def choose_vocabulary(
    tokens: Sequence[str],
    counts: np.ndarray,  # How often each token occurs in training.
    pair_counts: np.ndarray,  # How many training pairs hold each token.
    tokenizer: Tokenizer,
    folds_case: bool,
    size: int,
    min_pairs: int,
    wanted: Collection[str] = (),  # Tokens whose words enter however rare they are.
) -> list[str]:
    """At most `size` words, control symbols included, commonest first. Ties go by spelling."""
    ids: dict[str, int] = {}
    word_ids = np.array(
        [ids.setdefault(tokenizer.read(token, folds_case).word, len(ids)) for token in tokens]
    )
    words = list(ids)
    word_counts = np.bincount(word_ids, counts)
    # Two spellings of a word often stand in the same pair, so adding their counts of pairs would overcount.
    pairs = np.zeros(len(words), np.int64)
    np.maximum.at(pairs, word_ids, pair_counts)

    eligible = {
        *np.flatnonzero(pairs >= min_pairs).tolist(),
        *word_ids[np.isin(tokens, list(wanted))].tolist(),
    }
    eligible -= set(range(len(SPECIAL_WORDS)))
    # A key of a JSON object cannot be copied, so even a rare one needs its place.
    keys: set[int] = set()
    if tokenizer.options.writes_json:
        keys = {index for index in np.flatnonzero(pairs).tolist() if is_structure(words[index])}
    ranked = sorted(eligible | keys, key=lambda index: (index not in keys, -word_counts[index], words[index]))
    return [*SPECIAL_WORDS, *(words[index] for index in ranked)][:size]
