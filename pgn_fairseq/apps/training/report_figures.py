"""The report's figures as HTML: line charts, and an output with its differences from the reference."""

import math
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from html import escape
from typing import NamedTuple

import regex

from pgn_fairseq.text.segmentation import SPACED_LETTER

_WIDTH, _HEIGHT = 400, 250
_LEFT, _RIGHT, _TOP, _BOTTOM = 50, 388, 28, 208
_MOST_STEPS = 6


class _Axis(NamedTuple):
    ticks: list[float]
    start: float  # The SVG coordinate of the first tick.
    end: float

    def place(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self.start + share * (self.end - self.start), 1)


def ticks(values: Sequence[float], least_step: float = 0.001) -> list[float]:
    """Round numbers from 0 to the largest value or just past it. Starting at 0 keeps small changes small."""
    top = max(*values, least_step)
    rough = max(top / _MOST_STEPS, least_step)
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    return [round(n * step, 10) for n in range(math.ceil(top / step) + 1)]


def line_chart(lines: Mapping[str, Sequence[tuple[float, float]]], x_name: str, y_name: str) -> str:
    """Up to two named lines of (x, y) points. The ticks of x are whole numbers."""
    points = [point for line in lines.values() for point in line]
    x = _Axis(ticks([point[0] for point in points], 1), _LEFT, _RIGHT)
    y = _Axis(ticks([point[1] for point in points]), _BOTTOM, _TOP)
    parts = [
        _text((_LEFT + _RIGHT) / 2, _HEIGHT - 6, x_name),
        f'<g transform="rotate(-90)">{_text(-(_TOP + _BOTTOM) / 2, 12, y_name)}</g>',
        *(_text(x.place(tick), _BOTTOM + 16, f"{tick:g}") for tick in x.ticks),
    ]
    for tick in y.ticks:
        parts.append(f'<path class="grid" d="M{_LEFT} {y.place(tick)}H{_RIGHT}"/>')
        parts.append(_text(_LEFT - 6, y.place(tick) + 4, f"{tick:g}", "end"))
    for number, (name, line) in enumerate(lines.items()):
        places = [(x.place(across), y.place(up)) for across, up in line]
        legend_x = _LEFT + 150 * number
        parts += [
            f'<g class="series series-{number}"><path d="M{legend_x} 10h24"/>',
            f'<polyline points="{" ".join(f"{across},{up}" for across, up in places)}"/>',
            *(f'<circle cx="{across}" cy="{up}" r="2.5"/>' for across, up in places),
            f"</g>{_text(legend_x + 30, 14, name, 'start')}",
        ]
    label = escape(f"{y_name} against {x_name}")
    return f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{label}">{"".join(parts)}</svg>'


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'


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
