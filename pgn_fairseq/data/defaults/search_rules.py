"""The default rules of the search, and the lists of words that they use."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import astuple, replace
from statistics import fmean, median

import numpy as np

from pgn_fairseq.data.defaults import affordable
from pgn_fairseq.data.defaults.job import NEARLY_ALL, SUMMARY_LENGTH, TextPairs
from pgn_fairseq.data.defaults.profile import CorpusProfile
from pgn_fairseq.decoding.rules.repeats import copies_in_a_row, no_repeats
from pgn_fairseq.limits import MAX_SOURCE_TOKENS, MAX_TARGET_TOKENS
from pgn_fairseq.settings.jobs import STRICT_SHARE, JobTraits
from pgn_fairseq.settings.model_spec import WordLists
from pgn_fairseq.settings.search import SearchSettings
from pgn_fairseq.text.edits import MOST_TIMES_LONGER
from pgn_fairseq.text.facts import CASED_WORD, DIGITS, Numbers, find_names, numbers_for, words_held
from pgn_fairseq.text.layout import Layout
from pgn_fairseq.text.literals import FACT_KINDS, find_literals, unkept_kinds
from pgn_fairseq.text.normalization import caseless
from pgn_fairseq.text.tokenizers.characters import CharacterTokenizer
from pgn_fairseq.text.vocabulary import Vocabulary

Log = Callable[[str], None]

_BLOCKED_SIZES = range(1, 7)
_FEWEST_COPIES_IN_A_LOOP = 3
_FEWEST_PAIRS_TO_FORBID_DOUBLING = 1000  # Fewer may lack a doubled word by chance.
_FEWEST_PAIRS_WITH_KIND = 30
_REWORDED_SHARE = 0.25  # Targets reword freely if more than this share of the pairs with literals change one.
# If the kinds cannot all be kept within the tolerance, those whose loss does most harm come first.
_KEPT_FIRST = (
    "placeholder", "url", "address", "number", "date", "time", "tag", "emoji", "symbol", "path", "id",
    "measure",
)  # fmt: skip


def paper_search(corpus: CorpusProfile, job: JobTraits) -> SearchSettings:
    """Settings that follow the lengths of the training targets, and block repeated trigrams in a summary."""
    settings = SearchSettings(
        max_len_b=min(int(1.25 * corpus.target_lengths.max()) + 5, MAX_TARGET_TOKENS),
        end_margin=JobTraits.end_margin,
        most_copies=_most_copies(corpus, job),
    )
    if not job.is_brief:
        return settings
    return replace(
        settings,
        min_len=int(np.percentile(corpus.target_lengths, 5)),
        min_len_share=round(float(np.percentile(corpus.target_lengths / corpus.source_lengths, 5)), 3),
        no_repeat_ngram_size=_blocked_size(corpus, job, [3]),
        repeats_follow_source=True,
    )


def fitted_search(
    corpus: CorpusProfile,
    job: JobTraits,
    lists: WordLists,
    layout: Layout | None,
    keeps_words: bool,
    log: Log,
) -> SearchSettings:
    """The settings of `paper_search`, and also the rules that the training targets obey."""
    from_source = _from_source(corpus, job, lists, log)
    settings = replace(paper_search(corpus, job), from_source=from_source, end_margin=job.end_margin)
    if job.is_brief:
        settings = replace(settings, no_repeat_ngram_size=_blocked_size(corpus, job, _BLOCKED_SIZES))
    elif not corpus.tokenizer.options.writes_json and (kinds := _kept_kinds(corpus, job, layout, log)):
        settings = replace(settings, keep="literals", kept_kinds=kinds)
    if not layout and not keeps_words:
        return replace(settings, truncate_source_at=int(corpus.source_lengths.max()))
    # A text that is longer than any in training must still be written to its end.
    growth = round(float(np.median(corpus.target_lengths / corpus.source_lengths)), 1)
    if not layout:
        longest = MOST_TIMES_LONGER * int(corpus.source_lengths.max())
        return replace(settings, truncate_source_at=min(longest, MAX_SOURCE_TOKENS), max_len_a=growth)
    sentences = median(max(len(layout.sentences(source)), 1) for source, _ in corpus.texts)
    return replace(settings, sentences_at_once=round(sentences), max_len_a=growth)


def truncate_side(corpus: CorpusProfile) -> str:
    """The side to cut off a long source: the half that gives the targets fewer of their words."""
    from_start = from_end = 0
    for source, target in corpus.sample:
        words, wanted = corpus.words(source), set(corpus.words(target))
        half = len(words) // 2
        from_start += len(wanted.intersection(words[:half]))
        from_end += len(wanted.intersection(words[len(words) - half :]))
    # In a near tie the start is kept, since that is where a text usually says what it is about.
    return "start" if from_end > 1.2 * from_start else "end"


def _blocked_size(corpus: CorpusProfile, job: JobTraits, sizes: Iterable[int]) -> int:
    """The smallest n-gram size whose repeats can be blocked within the tolerance, or 0 if there is none."""
    pairs = [(corpus.words(source), tuple(corpus.words(target))) for source, target in corpus.sample]

    def is_impossible(source: list[str], target: tuple[str, ...], size: int) -> bool:
        allows = no_repeats(size, source)
        return not all(allows(target[:end], target[end]) for end in range(len(target)))

    for size in sizes:
        if fmean(is_impossible(*pair, size) for pair in pairs) <= job.tolerance:
            return size
    return 0


def _most_copies(corpus: CorpusProfile, job: JobTraits) -> int:
    """How often a phrase may stand in a row before that is a runaway loop."""
    copies = [copies_in_a_row(corpus.words(target)) for _, target in corpus.tokens]
    in_targets = int(np.quantile(copies, 1 - STRICT_SHARE / 2, method="higher"))
    if job.forbids_doubling and len(copies) >= _FEWEST_PAIRS_TO_FORBID_DOUBLING:
        return in_targets
    return max(in_targets, _FEWEST_COPIES_IN_A_LOOP - 1)


def _from_source(corpus: CorpusProfile, job: JobTraits, lists: WordLists, log: Log) -> str:
    """The default of `--from-source`: which of numbers and names an output may only take from its source."""
    pairs, whole_kinds = corpus.wording, corpus.tokenizer.options.literals
    numbers = numbers_for(whole_kinds)
    shares = {"numbers": fmean(_invents_a_fact(*pair, numbers, whole_kinds) for pair in pairs)}
    # Where the tokens are characters, the job is to make words that the source lacks.
    if corpus.tokenizer.name != CharacterTokenizer.name:
        # A list of names always fits the pairs that it came from, so it is tested on the other half.
        names = set(lists.names if job.has_outside_facts else word_lists(pairs[1::2] or pairs).names)
        invented = ((words_held(target) & names) - words_held(source) for source, target in pairs[::2])
        shares["names"] = fmean(map(bool, invented))

    kinds = []
    for kind, share in shares.items():
        holds = share <= job.tolerance or (job.has_outside_facts and kind == "numbers")
        verdict = "only from the source" if holds else "may be written freely"
        log(f"{kind} {verdict}: {share:.1%} of the targets have one that their source lacks")
        if holds:
            kinds.append(kind)
    return ",".join(kinds) or "none"


def _invents_a_fact(source: str, target: str, numbers: Numbers, whole_kinds: Collection[str]) -> bool:
    """Whether the target has a number, or another fact such as an address, that the source lacks."""
    kinds = FACT_KINDS.intersection(whole_kinds)
    facts = (literal.text for literal in find_literals(target) if literal.kind in kinds)
    if any(text not in source and not DIGITS.search(text) for text in facts):
        return True
    return bool(numbers.invented(target, source))


def _kept_kinds(corpus: CorpusProfile, job: JobTraits, layout: Layout | None, log: Log) -> tuple[str, ...]:
    """The kinds of literal that an output must have exactly as its source has them."""
    whole_kinds = [kind for kind in _KEPT_FIRST if kind in corpus.tokenizer.options.literals]
    pairs = [
        (source.removeprefix(layout.task_prefix(source) if layout else ""), target)
        for source, target in corpus.texts
    ]
    present = defaultdict(set)  # For each kind, the indices of the pairs whose source has it.
    broken = defaultdict(set)  # For each kind, the indices of the pairs whose target does not keep it.
    for index, (source, target) in enumerate(pairs):
        for literal in find_literals(source):
            present[literal.kind].add(index)
        for kind in unkept_kinds(source, target):
            broken[kind].add(index)
    if not job.keeps_any_literal:
        # A short target picks a few facts, so it may drop a number, even if no training target does.
        if np.median(corpus.target_lengths / corpus.source_lengths) < SUMMARY_LENGTH:
            return ()
        whole_kinds = [kind for kind in whole_kinds if len(present[kind]) >= _FEWEST_PAIRS_WITH_KIND]

    # Targets that reword freely, as from facts to text, would also merge or drop a kind that happens to be
    # rare in training. In such a corpus, each kind is judged only by the pairs that have it.
    with_literals = set().union(*present.values())
    changed = set().union(*broken.values())
    candidates = whole_kinds
    if len(changed) > max(_REWORDED_SHARE * len(with_literals), STRICT_SHARE * len(pairs)):
        candidates = [
            kind for kind in whole_kinds if len(broken[kind]) <= 1 + STRICT_SHARE * len(present[kind])
        ]
    kept = affordable(((kind, broken[kind]) for kind in candidates), len(pairs))
    for kind in whole_kinds:
        if kind not in kept:
            share = len(broken[kind]) / len(corpus.texts)
            log(f'literals of the kind "{kind}" may change: {share:.1%} of the targets change one')
    return tuple(kept)


_FUNCTION_WORDS = 100
# A word that this many targets write although their source lacks it is wording, not a name: "Dear".
_WORDING_SHARE = 0.03
_FEWEST_FOR_WORDING = 4
_FEWEST_COPIES = 30


def word_lists(texts: TextPairs) -> WordLists:
    written: Counter[str] = Counter()
    unprompted: Counter[str] = Counter()  # The target has the word, and its source does not.
    in_sources: Counter[str] = Counter()
    for source, target in texts:
        held, words = words_held(source), words_held(target)
        written.update(words)
        unprompted.update(words - held)
        in_sources.update(held)

    capitalized, never_lower = _capitalized(texts)
    mostly_copied = {word for word in never_lower if unprompted[word] <= (1 - NEARLY_ALL) * written[word]}
    wording_threshold = max(_FEWEST_FOR_WORDING, _WORDING_SHARE * len(texts))
    names = {word for word in capitalized | mostly_copied if unprompted[word] < wording_threshold}
    # A word that is only ever copied counts as a name too: "she", in rewriting. A word that most sources
    # hold, such as "the", does not, since it would be in the source whether it was copied or not.
    only_copied = {
        word
        for word, count in written.items()
        if count >= _FEWEST_COPIES
        and unprompted[word] <= STRICT_SHARE * count
        and in_sources[word] <= len(texts) / 2
    }
    ranked = sorted(written.keys() - names, key=lambda word: (-written[word], word))
    return WordLists(sorted(names | only_copied), ranked[:_FUNCTION_WORDS])


def writable(lists: WordLists, corpus: CorpusProfile, vocabulary: Vocabulary) -> WordLists:
    """Only the words that the model could write by itself. The rules need no others, which may be private."""
    if corpus.tokenizer.splits_words:
        known = words_held(" ".join(target for _, target in corpus.wording))
    else:
        known = words_held(" ".join(map(corpus.tokenizer.text_of, vocabulary.words)))
    return WordLists(*([word for word in words if word in known] for words in astuple(lists)))


def _capitalized(texts: TextPairs) -> tuple[set[str], set[str]]:
    """The words mostly capitalized in mid-sentence, and the source words that are never in lower case.

    The second set holds the speakers of a dialogue, but also words such as "We".
    """
    sources, targets = zip(*texts, strict=True)
    in_sources, in_targets = (Counter(CASED_WORD.findall("\n".join(side))) for side in (sources, targets))
    lower_in_targets = sum(count for word, count in in_targets.items() if word.islower())
    if lower_in_targets < in_targets.total() / 2:  # Targets in title case tell nothing about names.
        targets, in_targets = (), Counter()
    lower = {caseless(word) for word in in_sources + in_targets if word.islower()}
    never_lower = {caseless(word) for word in in_sources if len(word) > 1} - lower
    return find_names([*sources, *targets]), never_lower
