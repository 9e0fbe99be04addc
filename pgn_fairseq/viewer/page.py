"""Traces as one HTML page that needs no other file and no network."""

import base64
import hashlib
from collections.abc import Iterable
from html import escape
from importlib.resources import files

from pgn_fairseq.text.symbols import EOS, LINE_BREAK, SPECIAL_WORDS
from pgn_fairseq.viewer.trace import OutputToken, SourceToken, Trace

ATTENTION_SCALE = 10_000  # Weights are written as whole parts of this, which keeps long pages small.

_HEADER = """<header>
<span><span class="key copied"></span> generated to copied</span>
<span><span class="key attention"></span> attention</span>
<span><span class="unknown">word</span> outside the vocabulary</span>
<label><input type="checkbox" id="coverage"> <span class="key coverage"></span> show coverage</label>
</header>"""


def render_page(traces: Iterable[Trace]) -> str:
    style, script = (files(__package__).joinpath(name).read_text("utf-8") for name in ("page.css", "page.js"))
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    # All text is escaped below. As a second guard, the browser may run this one script and fetch nothing.
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{script_hash}'"
    examples = "\n".join(_example(number, trace) for number, trace in enumerate(traces, 1))
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Where each word came from</title>
<style>{style}</style>
</head>
<body>
{_HEADER}
<main data-attention-scale="{ATTENTION_SCALE}">
{examples}
</main>
<script>{script}</script>
</body>
</html>
"""


def render_frame(trace: Trace) -> str:
    """The page inside a frame, so that it and a notebook's own styles and scripts leave each other alone."""
    # A sandboxed frame cannot size itself to its content: guess, and let the reader drag its corner.
    lines = sum(len(line) // 50 + 1 for line in "".join(token.text for token in trace.source).split("\n"))
    height = min(max(170 + 30 * lines, 300), 700)
    return (
        f'<div style="height:{height}px;resize:vertical;overflow:hidden;padding-bottom:12px">'
        '<iframe title="Where each word came from" sandbox="allow-scripts" '
        f'style="width:100%;height:100%;border:0" srcdoc="{escape(render_page([trace]))}"></iframe></div>'
    )


def _example(number: int, trace: Trace) -> str:
    source = "".join(_word(token) for token in trace.source)
    output = "".join(_word(token, _figures(token)) for token in trace.output)
    cut = '<p class="note">The input goes on, but the model reads only this much.</p>' * trace.truncated
    hint = "Point at a word, or reach it with Tab or the arrow keys." if output else "The output is empty."
    return f"""<article>
<section><h2>Source {number}</h2><p class="source" dir="auto" lang="">{source}</p>{cut}</section>
<section class="beside"><h2>Output</h2><p class="output" dir="auto" lang="">{output}</p>
<p class="note readout" role="status" data-hint="{hint}">{hint}</p></section>
</article>"""


def _figures(token: OutputToken) -> str:
    attention = ",".join(str(round(weight * ATTENTION_SCALE)) for weight in token.attention)
    return (
        f' tabindex="0" style="--copied:{token.copy_share:.4f}" data-copy-share="{token.copy_share:.4f}"'
        f' data-p-gen="{token.p_gen:.4f}" data-attention="{attention}"'
    )


def _word(token: SourceToken | OutputToken, attributes: str = "") -> str:
    """A token's span, with its spaces outside. One that shows no text gets a mark to point at."""
    shown = token.text.strip()
    space = token.text.removesuffix(token.text.lstrip())
    after = token.text.removeprefix(space + shown)
    classes = "word unknown" if token.unknown else "word"
    if token.token == LINE_BREAK:
        space, shown, after, classes = "", "↵", "\n", f"{classes} mark"
    elif not shown:
        shown, classes = "end" if token.token == SPECIAL_WORDS[EOS] else "␣", f"{classes} mark"
    return f'{space}<span class="{classes}"{attributes}>{escape(shown)}</span>{after}'
