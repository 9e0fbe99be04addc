"""What a text has made of each word of its source, in jobs whose output keeps most of its input."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from pgn_fairseq.text.json_tokens import values_text
from pgn_fairseq.text.lines import split_fields
from pgn_fairseq.text.segmentation import words_of

# A model that keeps its source's words can read this many times its longest training source.
MOST_TIMES_LONGER = 3
_KEPT_SHARE = 2 / 3  # Correctors keep about nine words in ten, and free rewordings under half.
_SAMPLE_PAIRS = 500


def replacements(source: Sequence[str], output: Sequence[str]) -> list[list[str]]:
    """The output's words for each word of the source. An inserted word goes with the one before it.

    From "idk u um ok" to "i don't know you ok", they are [i, don't, know], [you], [] and [ok].
    """
    from rapidfuzz.distance import LCSseq  # An exported model needs this library only for such a job.

    replaced: list[list[str]] = [[] for _ in source]
    read = written = 0
    for match in LCSseq.editops(source, output).as_matching_blocks() if source else ():
        old, new = source[read : match.a], output[written : match.b]
        for word, owner in zip(new, _owners(old, new), strict=True):
            replaced[max(read + owner, 0)].append(word)
        read, written = match.a + match.size, match.b + match.size
        for place in range(match.a, read):
            replaced[place].append(source[place])
    return replaced


def _owners(old: Sequence[str], new: Sequence[str]) -> list[int]:
    """For each new word, the place of the old one whose letters it shares. -1 is the place before all."""
    from rapidfuzz.distance import LCSseq

    if len(old) == len(new):
        return list(range(len(new)))
    old_at, new_at = ([n for n, word in enumerate(words) for _ in word] for words in (old, new))
    shared: list[Counter[int]] = [Counter() for _ in new]
    for match in LCSseq.editops("".join(old), "".join(new)).as_matching_blocks():
        for offset in range(match.size):
            shared[new_at[match.b + offset]][old_at[match.a + offset]] += 1
    owners = [0 if old else -1]
    for letters in shared:
        owners.append(letters.most_common(1)[0][0] if letters else owners[-1])
    return owners[1:]


def field_of(source: str, field: int) -> str:
    fields = split_fields(source)
    return fields[min(field, len(fields) - 1)]


def edited_field(pairs: Sequence[tuple[str, str]]) -> int | None:
    """The field of the sources of which the targets are edited copies, if any. A plain source is field 0."""
    from rapidfuzz.distance import LCSseq

    sample, shares = pairs[:: 1 + len(pairs) // _SAMPLE_PAIRS], []
    for field in range(max(len(split_fields(source)) for source, _ in sample)):
        words = [(words_of(field_of(source, field)), words_of(target)) for source, target in sample]
        in_both = sum(LCSseq.similarity(*pair) for pair in words)
        longer_side = max(sum(map(len, side)) for side in zip(*words, strict=True))
        shares.append(in_both / max(longer_side, 1))
    return shares.index(max(shares)) if max(shares) >= _KEPT_SHARE else None


@dataclass(frozen=True)
class KeptWords:
    """The training targets keep their source's words, so an output that loses one is probably wrong."""

    field: int | None  # The field that they keep in its order. None if they keep the words as JSON values.
    droppable: list[str]  # The words that they do leave out, such as "um".

    def lost(self, source: str, output: str) -> list[str]:
        """The words of the source that the output neither holds nor replaces, and may not drop."""
        if self.field is None:
            missing = Counter(words_of(source)) - Counter(words_of(values_text(output)))
            return [word for word in missing if word not in self.droppable]
        words = words_of(field_of(source, self.field))
        replaced = replacements(words, words_of(output))
        lost = []
        for place, word in enumerate(words):
            if not replaced[place] and word not in self.droppable:
                # "some" is not lost in "someone".
                neighbours = chain.from_iterable(replaced[max(place - 1, 0) : place + 2])
                if not any(word in other and other not in words for other in neighbours):
                    lost.append(word)
        return lost
