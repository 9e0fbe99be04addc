"""Literals: parts of a text that are copied whole or not at all, such as a date, an address or `%s`.

Stored tokenizers cut their texts by these patterns, so changing one changes how stored models read.
"""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import regex

from pgn_fairseq.errors import PgnError
from pgn_fairseq.text.segmentation import UNSPACED

# A network has a vector for each kind, in this order.
KINDS = (
    "number", "measure", "date", "time", "address", "url", "path", "id", "placeholder", "tag", "emoji",
    "symbol",
)  # fmt: skip
KIND_IDS = {kind: index for index, kind in enumerate((None, *KINDS))}  # 0 is for all other tokens.
NUMERIC_KINDS = frozenset({"number", "measure", "date", "time"})
# These kinds attach to their neighbours as punctuation does. The others stand in a sentence as words do.
PUNCTUATION_KINDS = frozenset({"tag", "emoji", "symbol"})
# A literal of these kinds states a fact, so one that the source lacks counts as invented.
FACT_KINDS = NUMERIC_KINDS | {"address", "url", "path", "id"}
# A translation may write "2" for "two", but a literal of these kinds can only come from its source.
COPIED_ONLY_KINDS = frozenset({"address", "url", "placeholder", "tag"})

_LETTER = rf"[[\p{{L}}\p{{M}}]--[{UNSPACED}]]"
_ALNUM = rf"[{_LETTER}\d]"
_NAME = rf"[{_ALNUM}_]"
_START, _END = rf"(?<!{_NAME})", rf"(?!{_NAME})"
_NUMBER_END = rf"(?!{_NAME}|[.,:/-]\d)"
_IN_URL = rf"""[{_NAME}\-.~:/?\#@!$&*+,;=%|]"""
_IN_PATH = rf"[{_NAME}\-.~+@]"
_EXTENSION = r"\.[a-z][a-z0-9]{1,3}"
_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?"
_SIGN = r"(?:(?<![^\s(\[=])[-+−])?"
_AMOUNT = r"""
    (?: [1-9]\d{0,2} (?:[ ']\d{3}(?!\d))++ (?:[.,]\d++)?
      | (?:(?<![^\s(\[=])\.)? \d++ (?:[.,:/٫٬–-]\d++)*+ )"""
# A word after a hyphen makes a compound, as in "UTF-8-Kodierung", and is no part of the id.
_PLAIN_WORD = rf"(?:\p{{L}}\p{{Ll}}+{_END}(?![-/.]{_ALNUM}{{0,40}}\d))"
_PICTOGRAPH = r"[\p{Emoji_Presentation}[\p{Extended_Pictographic}--[\x00-\u25ff]]]"

# At each place the first pattern that matches wins. Repeats that could be tried again from each of their
# characters are bounded, so that the time stays linear in the length of a text.
_PATTERNS = {
    "url": rf"""
        {_START} (?:[a-zA-Z][a-zA-Z0-9+]{{1,15}}:// | www\. | mailto:
                   | (?:[a-z0-9-]{{1,63}}\.){{1,8}}[a-z]{{2,12}}(?::\d+)?/(?={_NAME}))
        (?:{_IN_URL} | \({_IN_URL}*+\) | \{{{_NAME}*+\}})+ (?<![.,;:!?*])""",
    "address": rf"""
        {_START} {_NAME}[{_NAME}.+'-]{{0,63}}+ @ {_ALNUM}[{_ALNUM}-]*+ (?:\.{_ALNUM}[{_ALNUM}-]*+)*+
        | {_START} @{_NAME}++
        | {_START} (?:\d{{1,3}}\.){{3}}\d{{1,3}} (?:[:/]\d++)? {_NUMBER_END}
        | {_START} (?:[0-9a-fA-F]{{1,4}}::?){{3,7}} [0-9a-fA-F]{{1,4}} {_END}""",
    "placeholder": r"""
        (?<!\d)% (?:\d+\$|\(\w+\))? [-+\#0']{0,4} (?:\d{1,4}|\*)? (?:\.(?:\d{1,4}|\*))?
            (?:<PRI\w+> | (?:hh|ll|[hlzjL])? [a-zA-Z@]) (?![A-Z_]{1,40}%)
        | %% | %[A-Z_]{2,40}% | (?<![\d%])%[1-9](?!\d)
        | \{\{ [ ]? [\w.|-]{1,60} [ ]? \}\} | [$%\#]? \{ [\w.\[\]-]{0,60} (?:[:!][\w.,:%!\#<>^-]{1,20})? \}
        | \$[A-Z_][A-Z0-9_]++ | \$[a-z_][a-zA-Z0-9_]++ | \\[nrt](?![a-z]*+[\\.]\w)""",
    "tag": r"""
        </? [a-zA-Z][\w:.-]{0,40} (?:[ ][\w:-]{1,40} = (?:"[^"<>￭▁]{0,300}"|'[^'<>￭▁]{0,300}'|[\w-]{1,40}))*+
            [ ]?/?>
        | </?\d{1,3}/?> | &(?:[a-zA-Z]{2,8}|\#\d{1,7}|\#x[0-9a-fA-F]{1,6}); | \*{1,3} | ~~""",
    "path": rf"""
        (?<![{_NAME}/.<)\]-]) (?:~|\.\.?)? (?:/{_IN_PATH}++)++ /? (?<!\.)
        | (?<![{_NAME}/.<)\]-]) (?:~|\.\.?)? (?:/{_IN_PATH}+)+? (?<!\.) (?=\.+(?!{_IN_PATH}|/))
        | {_START} (?:[A-Za-z]:|\\) (?:\\{_IN_PATH}+)+ (?<!\.)
        | {_START} (?!\d++\.) {_NAME}[{_NAME}-]{{0,60}}+ (?:[./\\][{_NAME}-]{{1,60}}+){{0,12}}
            {_EXTENSION} {_END}""",
    "date": rf"""
        {_START} (?: \d{{4}}-\d\d-\d\d T{_CLOCK} (?:Z|[+-]\d\d:?\d\d)?
                   | \d{{4}}(?P<mark>[-/.])\d{{1,2}}(?P=mark)\d{{1,2}}
                   | \d{{1,2}}(?P<mark>[-/.])(?:\d{{1,2}}|[A-Z][A-Za-z]{{2}})(?P=mark)(?:\d\d){{1,2}}
                 ) {_NUMBER_END}""",
    "time": rf"{_START} {_CLOCK} (?:[-–]{_CLOCK})? (?i:[ap]m|h)? {_NUMBER_END}",
    "number": rf"""
        {_START} (?: \+\d{{1,3}} (?:[ ]?\(\d{{1,4}}\))? (?:[ .-]\d{{1,8}}+){{2,5}}
                   | \(\d{{2,5}}\)[ ]?\d{{3,4}}[ -]?\d{{3,4}}
                   | 0\d{{1,4}} (?:[ ]\d{{2,8}}+){{1,4}}
                   | \d{{4}} (?:[ ]\d{{4}}){{3}}
                   | \d{{3}}[ ]\d{{3}}[ ]\d{{4}}
                   | {_SIGN} {_AMOUNT} (?!-(?!{_PLAIN_WORD}){_ALNUM}) ) {_NUMBER_END}""",
    "measure": rf"{_START} {_SIGN} {_AMOUNT} {_LETTER}++ [²³]? (?!{_NAME}|[-/.]{_ALNUM}{{0,40}}\d)",
    "id": rf"""
        {_START} [A-Z]{{2}}\d\d (?:[ ](?=[A-Z]{{0,4}}[ ]?\d)[A-Z\d]{{4}}){{2,7}} (?:[ ]\d{{1,3}})? {_END}
        | {_START} [0-9a-fA-F]{{8}} (?:-[0-9a-fA-F]{{4}}){{3}} -[0-9a-fA-F]{{12}} {_END}
        | {_START} \#? (?=[{_LETTER}-]{{0,40}}+[\d_]) _*+ {_ALNUM}{_NAME}*+
            (?:[-/](?!{_PLAIN_WORD}){_NAME}++ | [.:](?=\d){_NAME}++)*+
        | {_START} \#{_LETTER}{_NAME}*+
        | (?<![{_NAME}:;-]) (?:--[a-z][a-z0-9]*+(?:-[a-z0-9]++)*+ | -[a-zA-Z]) {_END}
        | `[^\s`'￭▁<>%{{][^`'￭▁<>%{{\n]{{0,80}}`""",
    "emoji": rf"(?={_PICTOGRAPH}|[\#*0-9]\ufe0f\u20e3)\X",
    "symbol": r"[\p{Sc}%‰©®™°§№]\ufe0f?",
}
# A keycap starts with a digit, so emoji are tried before numbers.
_ORDER = ("emoji", *(kind for kind in _PATTERNS if kind != "emoji"))
_LITERAL = regex.compile(
    "|".join(f"(?P<{kind}>{_PATTERNS[kind]})" for kind in _ORDER), regex.VERSION1 | regex.VERBOSE
)
# No literal is made of only letters and the commonest punctuation, so most words need no closer look.
_HINT_OF_LITERAL = regex.compile(
    r"""[^\p{L}\p{M}\s,;:!?'"().\-“”„。，、]|\.[a-z]|:[a-f]|(?<!\p{L})-[-a-zA-Z]"""
)
_PART = regex.compile(r"\d+|\p{L}[\p{L}\p{M}]*")
_FORMAT_MARK = regex.compile(r"%(?![%({]|\d+\$|\d$|[A-Z_]+%).+|\{(?:[:!].*)?\}")


class Literal(NamedTuple):
    kind: str
    text: str
    start: int
    end: int


def find_literals(text: str) -> Iterator[Literal]:
    """The literals of a text in its normalized form, from left to right."""
    position = 0
    while hint := _HINT_OF_LITERAL.search(text, position):
        # Even a literal with spaces has a hint before its first space, so it starts in the hint's word.
        position = max(text.rfind(" ", position, hint.start()) + 1, position)
        word_end = text.find(" ", hint.start())
        if word_end == -1:
            word_end = len(text)
        while position < word_end:
            match = _LITERAL.match(text, position)
            # The match must also be a literal when it stands alone, since a token is read without context.
            if match and (kind := kind_of(match[0])):
                yield Literal(kind, match[0], *match.span())
                position = match.end()
            else:
                position += 1


@lru_cache(2**16)
def kind_of(text: str) -> str | None:
    """The kind of a text that is one literal and nothing else."""
    match = _HINT_OF_LITERAL.search(text) and _LITERAL.match(text)
    return match.lastgroup if match and match.end() == len(text) else None


def parts_of(text: str) -> list[str]:
    """The runs of digits and the runs of letters in a text."""
    return _PART.findall(text)


def sequence_of(kind: str, text: str) -> str | None:
    """The name of the sequence in which this literal must keep its place, if there is one.

    `%s` and `{}` take their values by their order, and a tag must close after it opens.
    """
    return kind if kind == "tag" or (kind == "placeholder" and _FORMAT_MARK.fullmatch(text)) else None


def unkept_kinds(source: str, output: str) -> set[str]:
    """The kinds of which the output drops, repeats, reorders or makes up a literal, in normalized texts."""
    read = [(literal.kind, literal.text) for literal in find_literals(source)]
    written = [(literal.kind, literal.text) for literal in find_literals(output)]
    times_read, times_written = Counter(read), Counter(written)
    unkept = {kind for kind, text in read if times_written[kind, text] != times_read[kind, text]}
    unkept |= COPIED_ONLY_KINDS & {kind for kind, _ in times_written.keys() - times_read.keys()}
    for kind in {kind for kind, _ in read}:
        order_read = [literal for literal in read if sequence_of(*literal) == kind]
        order_written = [literal for literal in written if sequence_of(*literal) == kind]
        if order_read != order_written:
            unkept.add(kind)
    return unkept


def parse_kinds(names: str) -> tuple[str, ...]:
    """The value of `--literals`: "none", or kinds in the singular or the plural."""
    given = names.lower().replace(",", " ").split()
    if given == ["none"]:
        return ()
    spellings = {spelling: kind for kind in KINDS for spelling in (kind, f"{kind}s", f"{kind}es")}
    if not given or not spellings.keys() >= set(given):
        raise PgnError(f"--literals is {names!r}, but must be none, or some of {','.join(KINDS)}.")
    chosen = {spellings[name] for name in given}
    return tuple(kind for kind in KINDS if kind in chosen)
