"""Which words of a corpus are names, and which are function words."""

from collections import Counter

from pgn_fairseq.data.defaults.job import NEARLY_ALL, TextPairs
from pgn_fairseq.settings.jobs import STRICT_SHARE
from pgn_fairseq.settings.model_spec import WordLists
from pgn_fairseq.text.facts import CASED_WORD, find_names, words_held
from pgn_fairseq.text.normalization import caseless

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
