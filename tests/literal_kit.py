"""Literals of every kind, and texts in equal spellings, for property tests."""

import unicodedata

from hypothesis import strategies as st


def _matching(pattern):
    return st.from_regex(pattern, fullmatch=True)


_WORD = "[a-z]{2,7}"
BY_KIND = {
    "number": _matching(
        r"[1-9][0-9]{0,5}([.,][0-9]{1,2})?|[0-9]{3}-[0-9]{3}-[0-9]{4}"
        r"|[1-9][0-9]{0,2}(( [0-9]{3}){1,2}|('[0-9]{3}){1,2}|(,[0-9]{3}){1,2})"
    ),
    "measure": _matching(r"[1-9][0-9]?(\.[0-9])?(kg|km|MB|th)"),
    "date": _matching(
        r"20[0-9]{2}-0[1-9]-[12][0-9]|[12][0-9]/0[1-9]/20[0-9]{2}|[12][0-9]\.0[1-9]\.20[0-9]{2}"
    ),
    "time": _matching(r"1[0-9]:[0-5][0-9](:[0-5][0-9])?"),
    "address": _matching(rf"{_WORD}(\.[A-Z]{_WORD})?@{_WORD}\.example"),
    "url": _matching(rf"https?://{_WORD}\.example(/[A-Z]?{_WORD}){{0,2}}(\?{_WORD}=[0-9]{{1,3}})?"),
    "path": _matching(rf"(/{_WORD}){{2,3}}|{_WORD}\.(txt|csv)"),
    "id": _matching(rf"[A-Z]{{2}}-?[0-9]{{3,5}}|{_WORD}[0-9]{{2,3}}|{_WORD}_{_WORD}"),
    "placeholder": _matching(rf"%[sd]|%[1-3]\$s|\{{({_WORD}|[A-Z]{{3,5}}|[0-9])\}}|\{{\{{{_WORD}\}}\}}"),
    "tag": _matching(r"</?(b|em|s|unk)>"),
    "emoji": st.sampled_from(["🙂", "👩‍🔬", "🇩🇪", "1️⃣", "👍🏽"]),
    "symbol": st.sampled_from(["€", "£", "©"]),
}
kinds_and_literals = st.one_of(
    strategy.map(lambda text, kind=kind: (kind, text)) for kind, strategy in BY_KIND.items()
)


@st.composite
def respelled(draw, text):
    """The text with some characters in another spelling that reads the same."""
    characters = []
    for character, following in zip(text, text[1:] + " ", strict=True):
        spellings = [character, unicodedata.normalize("NFD", character)]
        if character == " ":
            spellings += ["\xa0", "\t", "\u202f", "\u3000"]
        elif character.isdigit():
            spellings.append(chr(ord(character) - ord("0") + 0xFF10))
        elif character.isalpha() and following.isalpha():
            spellings.append(character + "\xad")
        characters.append(draw(st.sampled_from(spellings)))
    return "".join(characters)
