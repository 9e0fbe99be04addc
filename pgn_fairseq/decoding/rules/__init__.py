"""What an output may not hold. The search asks the rules about a word only if it would take that word."""

from collections.abc import Callable

Written = tuple[int, ...]
# Whether this word may follow the words written so far. All are extended ids, and `</s>` asks to end.
Rule = Callable[[Written, int], bool]
