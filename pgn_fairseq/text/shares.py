"""How much of a text a model knows."""

from collections.abc import Container, Iterable


def unknown_share(words: Iterable[str], vocabulary: Container[str]) -> float:
    """Of the tokens that end in a letter. Numbers are new in most texts, and punctuation never is."""
    unknown = [word not in vocabulary for word in words if word[-1].isalpha()]
    return sum(unknown) / max(len(unknown), 1)
