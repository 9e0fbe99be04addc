"""No n-gram twice."""

from pgn_fairseq.search.rules import Rule


def no_repeats(size: int) -> Rule:
    def allows(written: tuple[int, ...], word: int) -> bool:
        if word not in written:
            return True
        start = written[len(written) - size + 1 :]
        return not any(
            written[end] == word and written[end - size + 1 : end] == start
            for end in range(size - 1, len(written))
        )

    return allows
