"""What an output may not hold. The search asks only about the words that it would otherwise take."""

from collections.abc import Callable

# Whether this word may follow the words written so far. All are extended ids, and `</s>` asks to end.
Rule = Callable[[tuple[int, ...], int], bool]
