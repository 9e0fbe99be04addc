"""Which changes the training targets make to the spelling of what they copy."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise

from pgn_fairseq.data.defaults import affordable, holds_by_majority
from pgn_fairseq.data.defaults.profile import TokenPair
from pgn_fairseq.settings.jobs import STRICT_SHARE, JobTraits
from pgn_fairseq.text.case import UNCASED
from pgn_fairseq.text.copying import TypedWord, case_change, starts_sentence, typed_words
from pgn_fairseq.text.escapes import ESCAPE_START, as_text, split_space
from pgn_fairseq.text.normalization import FULL_WIDTH, differing_variants, variants
from pgn_fairseq.text.vocabulary import SpellingStyle, Vocabulary

Places = dict[str, list[TypedWord]]  # The occurrences of each word in one source.


def spelling_style(pairs: Sequence[TokenPair], vocabulary: Vocabulary, job: JobTraits) -> SpellingStyle:
    tokenizer, read = vocabulary.tokenizer, vocabulary.read
    written = [list(typed_words(target, tokenizer)) for _, target in pairs]
    places = [_places(words, source, vocabulary) for words, (source, _) in zip(written, pairs, strict=True)]
    # A spelling is unprompted where a target has it and its source does not.
    unprompted: Counter[str] = Counter()
    for in_source, words in zip(places, written, strict=True):
        for typed in words:
            if all(place.form != typed.form for place in in_source.get(read(typed.form).word, ())):
                unprompted[typed.form] += 1
    unprompted_words = {read(form)[:2] for form in unprompted}
    usual: dict[tuple[str, int], str] = {}
    # The copies count too, or one slip such as "AIrport" would decide for a word that is otherwise copied.
    for form, _ in Counter(typed.form for words in written for typed in words).most_common():
        word, case, kind = read(form)
        if (
            (word, case) in unprompted_words
            and not kind
            and (word in vocabulary.ids or tokenizer.splits_words)
        ):
            usual.setdefault((word, case), form)
    # A word without case needs no entry, unless the targets prefer another spelling to its normalized one.
    spellings = [form for (word, case), form in usual.items() if case != UNCASED or form != word]
    respelled = _respelled(pairs, places, written, vocabulary)
    if job.narrows_digits and not any(FULL_WIDTH in variants(" ".join(target)) for _, target in pairs):
        respelled.add(FULL_WIDTH)
    case_changes = _case_changes(pairs, places, written, unprompted, vocabulary)
    return SpellingStyle(sorted(spellings), case_changes, sorted(respelled))


def _places(written: list[TypedWord], source: list[str], vocabulary: Vocabulary) -> Places:
    """Where the source has each word of its target."""
    wanted = {vocabulary.read(typed.form).word for typed in written}
    places = defaultdict(list)
    for typed in typed_words(source, vocabulary.tokenizer):
        if (word := vocabulary.read(typed.form).word) in wanted:
            places[word].append(typed)
    return places


def _case_changes(
    pairs: Sequence[TokenPair],
    places: list[Places],
    written: list[list[TypedWord]],
    unprompted: Counter[str],
    vocabulary: Vocabulary,
) -> list[str]:
    """The kinds of change that a model may make to the case of a word that it copies.

    Only rare words are counted, since they show what happens to a word that has no stored spelling.
    """
    made: dict[str, set[int]] = defaultdict(set)  # The pairs that make each kind of change.
    kept: Counter[tuple[str, str]] = Counter()  # How often a word stays unchanged, by `_situation`.
    counts = Counter(vocabulary.read(typed.form).word for words in written for typed in words)
    for index, ((source, target), in_source, words) in enumerate(zip(pairs, places, written, strict=True)):
        for typed in words:
            word, case, kind = vocabulary.read(typed.form)
            if case == UNCASED or kind or word not in in_source:
                continue
            at_start = starts_sentence(target, typed.start)
            changes = {
                case_change(place.form, starts_sentence(source, place.start), typed.form, at_start)
                for place in in_source[word]
            }
            normalized_form = vocabulary.tokenizer.normalized_token(typed.form)
            if normalized_form in (
                vocabulary.tokenizer.normalized_token(place.form) for place in in_source[word]
            ):
                if counts[word] == 1:
                    kept.update(map(_situation, changes))
            elif unprompted[typed.form] == 1:
                for change in changes:
                    made[change].add(index)
    rarest_first = sorted(made.items(), key=lambda item: (len(item[1]), item[0]))
    exceptions = [
        (change, indices)
        for change, indices in rarest_first
        if not holds_by_majority(len(indices), kept[_situation(change)])
    ]
    # A wrong case is an error, not another wording, so even a summary gets the strict tolerance here.
    forbidden = set(affordable(exceptions, len(pairs)))
    # The network cannot choose between two spellings of one case, so an exception would become the rule.
    forbidden.update(change for change, _ in exceptions if _stays_in_its_case(change))
    return sorted(made.keys() - forbidden)


def _stays_in_its_case(change: str) -> bool:
    """Whether the network sees both sides as one case, as it does "McKay" and "Mckay"."""
    return all(side.startswith(("title", "mixed")) for side in change.split(" to "))


def _situation(change: str) -> tuple[str, str]:
    """The situation in which a change can happen: the word's old case, and its place in the target."""
    old, new = change.split(" to ")
    return old, new.partition(" ")[2]


def _respelled(
    pairs: Sequence[TokenPair], places: list[Places], written: list[list[TypedWord]], vocabulary: Vocabulary
) -> set[str]:
    """The Unicode variants that the targets change more often than not, and in too many pairs to ignore."""
    normalized_token = vocabulary.tokenizer.normalized_token
    kept: Counter[str] = Counter()  # For each variant, the number of pairs that keep it.
    changed: Counter[str] = Counter()
    for (source, target), in_source, words in zip(pairs, places, written, strict=True):
        if all(token.isascii() and ESCAPE_START not in token for token in (*source, *target)):
            continue
        kept_here, changed_here = set(), set()
        for typed in words:
            forms = {place.form for place in in_source.get(vocabulary.read(typed.form).word, ())}
            equal = {form for form in forms if normalized_token(form) == normalized_token(typed.form)}
            if typed.form in equal:
                kept_here |= variants(as_text(typed.form))
            elif equal:
                changed_here |= differing_variants(as_text(typed.form), as_text(min(equal)))
        for before, following in pairwise(source):
            space, token = split_space(following)
            if not space:
                continue
            if (before, token) in pairwise(target):
                changed_here |= variants(space)
            elif (before, token) in zip(target, target[2:], strict=False):  # The space stands between them.
                kept_here |= variants(space)
        kept.update(kept_here)
        changed.update(changed_here)
    common = {name for name, count in changed.items() if count > STRICT_SHARE * len(pairs)}
    return {name for name in common if holds_by_majority(changed[name], kept[name])}
