"""An output and a reference as HTML, with what differs marked."""

from difflib import SequenceMatcher
from html import escape

import regex

from pgn_fairseq.text.segmentation import SPACED_LETTER

_CHARACTER = regex.compile(r"\X")
_WORD = regex.compile(rf"{SPACED_LETTER}+|\X")
_FEW_WORDS = 2  # A longer reference is compared word by word, since marked letters would be hard to read.


def marked_difference(output: str, reference: str) -> tuple[str, str]:
    """`del` holds what only the output has, and `ins` what only the reference has."""
    unit = _CHARACTER if len(reference.split()) <= _FEW_WORDS else _WORD
    output_units = unit.findall(output)
    reference_units = unit.findall(reference)
    shown_output, shown_reference = "", ""
    matcher = SequenceMatcher(None, output_units, reference_units, autojunk=False)
    for change, output_start, output_end, reference_start, reference_end in matcher.get_opcodes():
        differs = change != "equal"
        shown_output += _as_html(output_units[output_start:output_end], "del", differs)
        shown_reference += _as_html(reference_units[reference_start:reference_end], "ins", differs)
    return shown_output, shown_reference


def _as_html(units: list[str], tag: str, differs: bool) -> str:
    text = escape("".join(units))
    return f"<{tag}>{text}</{tag}>" if text and differs else text
