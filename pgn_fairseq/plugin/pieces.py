"""Joining the pieces of a text that was cut before it was prepared: fairseq's `--remove-bpe`."""

from fairseq.data.data_utils import post_process

from pgn_fairseq.errors import PgnError
from pgn_fairseq.spec.bounds import flag

# Some schemes delete every space, so none may touch a text that lacks its mark.
_MARKS = {
    "subword_nmt": "@@", "@@ ": "@@", "@@": "@@", "sentencepiece": "▁", "wordpiece": "_", "letter": "|",
    "_EOW": "_EOW", "silence": "<SIL>", "none": "",
}  # fmt: skip
_MARKED_SHARE = 0.02  # Of a vocabulary. A stray "@@" in ordinary text stays far below it.


def check_scheme(name: str, scheme: str | None) -> None:
    if scheme is not None and scheme not in _MARKS:
        raise PgnError(f"{flag(name)} is {scheme!r}, but must be one of {', '.join(map(repr, _MARKS))}.")


def join_pieces(line: str, scheme: str | None) -> str:
    return post_process(line, scheme) if scheme and _MARKS[scheme] in line else line


def marked_scheme(vocabulary: list[str]) -> str | None:
    """The scheme that these tokens were cut by, if they show one."""
    least = _MARKED_SHARE * len(vocabulary)
    if sum(token.endswith("@@") for token in vocabulary) > least:
        return "subword_nmt"
    return "sentencepiece" if sum(token.startswith("▁") for token in vocabulary) > least else None
