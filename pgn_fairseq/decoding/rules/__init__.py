"""What an output may not hold.

A rule says in plain Python whether one word may follow one hypothesis. Its screen tests the likeliest words
of a whole batch in arrays, and settles nearly all of them. The search asks the rule about a word only if a
screen doubts it, and only if it would otherwise take that word.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from pgn_fairseq.decoding.backends import Ids

# Whether this word may follow the words written so far. All are extended ids, and `</s>` asks to end.
Rule = Callable[[tuple[int, ...], int], bool]

# A screen may also return booleans, of which true means doubtful.
ALLOWED, DOUBTFUL, REFUSED = range(3)
Verdicts = NDArray[np.int8] | NDArray[np.bool_]

# A screen takes each row's query id (R,), what its hypotheses have written (R, K, T), and the words that
# could follow them (R, K, C). It returns a verdict on each of those words, or None to allow them all.
Screen = Callable[[Ids, Ids, Ids], Verdicts | None]


def doubt_all(query_ids: Ids, written: Ids, words: Ids) -> Verdicts:
    """The screen that fits any rule. It leaves all the work to the rules."""
    return np.ones(words.shape, bool)
