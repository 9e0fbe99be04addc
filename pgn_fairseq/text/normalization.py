"""The normalized form: the one form to which all ways of typing the same text are reduced.

It is NFC, with ordinary spaces, hyphens, apostrophes, letters and digits in place of their variants, and
without invisible characters. A model reads the normalized form, and what it copies stays as typed.
A Unicode variant is one way in which a text differs from its normalized form, such as "full width".
"""

import re
import unicodedata
from bisect import bisect_left, bisect_right

import regex

# `str.split`, and so fairseq, splits words at these characters, besides the space and the newline.
ODD_SPACES = (
    "\t\v\f\r\x1c\x1d\x1e\x1f\x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000"
)
# The soft hyphen, spaces of no width, and marks of direction. Joiners are not here: they change a word.
INVISIBLE = "\xad\u200b\u2060\ufeff\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"

# NFKC is applied only to these. Elsewhere it goes too far: it turns ² into 2, and a Chinese comma into ",".
_FULL_WIDTH_AND_LIGATURES = [
    *range(0xFF10, 0xFF1A), *range(0xFF21, 0xFF3B), *range(0xFF41, 0xFF5B), *range(0xFB00, 0xFB07),
]  # fmt: skip
_PLAIN = {
    **dict.fromkeys(ODD_SPACES, " "),
    **dict.fromkeys(INVISIBLE, ""),
    **{chr(code): unicodedata.normalize("NFKC", chr(code)) for code in _FULL_WIDTH_AND_LIGATURES},
    "\u2010": "-",
    "\u2011": "-",
    "\u2019": "'",
}
FULL_WIDTH = "full width"
_VARIANTS = {
    **dict.fromkeys(ODD_SPACES, "space"),
    **dict.fromkeys(INVISIBLE, "invisible"),
    **dict.fromkeys("\u2010\u2011", "hyphen"),
    "\u2019": "apostrophe",
}
_UNUSUAL = re.compile(f"[{re.escape(''.join(_PLAIN))}]")
# A cluster is a character with the marks, Hangul vowels and finals, and invisible characters that follow it.
# A whole run of characters that `normalize` leaves as they are is taken at once.
_FOLLOWER = rf"[\p{{M}}\u1160-\u11ff{INVISIBLE}]"
_UNCHANGED = rf"[^{_FOLLOWER}{_UNUSUAL.pattern}\p{{NFC_Quick_Check=No}}]"
_CLUSTER = regex.compile(
    rf"(?:[ -~]+|{_UNCHANGED}+)(?!{_FOLLOWER})|[\s{ODD_SPACES}]|.{_FOLLOWER}*", regex.VERSION1 | regex.DOTALL
)


def normalize(text: str) -> str:
    if text.isascii() and text.isprintable():
        return text
    return unicodedata.normalize("NFC", _UNUSUAL.sub(lambda match: _PLAIN[match[0]], text))


def variants(text: str) -> set[str]:
    """The names of a text's variants. Stored models list these names."""
    if text.isascii() and text.isprintable():
        return set()
    names = {_VARIANTS.get(character, FULL_WIDTH) for character in _UNUSUAL.findall(text)}
    if not unicodedata.is_normalized("NFC", text):
        names.add("decomposed")
    return names


def differing_variants(first: str, second: str) -> set[str]:
    """The variants that only one of the two texts has."""
    return variants(first).symmetric_difference(variants(second))


def caseless(text: str) -> str:
    """A form that all cases of a text share. It is upper-cased first, so that "ışık" matches "IŞIK"."""
    if text.isascii():
        return text.lower()
    return normalize(normalize(text).upper().casefold().replace("i\u0307", "i"))


class Alignment:
    """Finds the part of a typed text that a part of its normalized form came from."""

    def __init__(self, typed: str) -> None:
        self._typed = typed
        # The offsets between clusters, in the normalized form and in the typed text.
        self._normalized_cuts, self._typed_cuts = [0], [0]
        self._changed: set[int] = set()  # The numbers of the clusters that `normalize` changes.
        for number, cluster in enumerate(_CLUSTER.findall(typed)):
            written = normalize(cluster)
            if written != cluster:
                self._changed.add(number)
            self._normalized_cuts.append(self._normalized_cuts[-1] + len(written))
            self._typed_cuts.append(self._typed_cuts[-1] + len(cluster))

    @property
    def changes(self) -> list[tuple[int, int]]:
        """The start and the end, in the normalized form, of each part that was typed in another way."""
        return [(self._normalized_cuts[n], self._normalized_cuts[n + 1]) for n in sorted(self._changed)]

    def text(self, start: int, end: int) -> str | None:
        """What was typed for a normalized span, without invisible characters that stand alone around it."""
        return self._between(self._offset(start, after_invisible=True), self._offset(end))

    def space(self, start: int, end: int) -> str | None:
        """The same, but with those characters."""
        return self._between(self._offset(start), self._offset(end, after_invisible=True))

    def _between(self, start: int | None, end: int | None) -> str | None:
        return None if start is None or end is None else self._typed[start:end]

    def _offset(self, normalized_offset: int, after_invisible: bool = False) -> int | None:
        """The offset in the typed text, or None inside a changed cluster, which cannot be cut."""
        cut = bisect_right(self._normalized_cuts, normalized_offset) - 1
        inside = normalized_offset - self._normalized_cuts[cut]
        if inside:
            return None if cut in self._changed else self._typed_cuts[cut] + inside
        return self._typed_cuts[
            cut if after_invisible else bisect_left(self._normalized_cuts, normalized_offset)
        ]
