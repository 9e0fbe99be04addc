"""HTML pages that need no other file and no network: the shell of every page, and the page of traces."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files

from pgn_fairseq.viewer.example import render_example
from pgn_fairseq.viewer.trace import Trace


def asset(package: str, name: str) -> str:
    return files(package).joinpath(name).read_text("utf-8")


def render_document(
    title: str,
    body: str,
    styles: Sequence[str] = (),
    scripts: Sequence[str] = (),
    may_call_server: bool = False,
) -> str:
    """`styles` and `scripts` come after page.css and page.js."""
    style = "\n".join([asset(__package__, "page.css"), *styles])
    script = "\n".join([asset(__package__, "page.js"), *scripts])
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    # Callers escape all text. As a second guard, the browser may run this one script and fetch nothing.
    policy = (
        f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{script_hash}'"
    )
    if may_call_server:
        policy += "; connect-src 'self'"
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{escape(title)}</title>
<style>{style}</style>
</head>
<body>
{body}
<script>{script}</script>
</body>
</html>
"""


TITLE = "Where each word came from"

_LEGEND = """<div class="legend">
<span><span class="key copied">copied</span> from the source</span>
<span><span class="key attention">attention</span>: where the model looked</span>
<span><span class="unknown">unknown</span>: outside its vocabulary</span>
<details><summary>How to read this</summary>
<p>The model writes one word at a time. It either <em>copies</em> the word from the source, or
<em>generates</em> it from its vocabulary, the words that it learned. The stronger an output word is marked,
the more of it came from copying. A word outside the vocabulary can only be copied.</p>
<p><em>Attention</em> is where in the source the model looked while it wrote the chosen word. It adds up to
100%, and words are copied from there.</p>
<p><em>Coverage</em> is all the attention that a source word got before the chosen word, or over the whole
output if none is chosen. It shows what the model used and what it skipped. A frame marks a word that it
came back to.</p>
<p><em>p_gen</em> is how far the model leaned to generating before it picked the word: 0 is copying only, and
1 is generating only.</p>
<p>Keys: <kbd>Tab</kbd>, <kbd>←</kbd> and <kbd>→</kbd> move between words. <kbd>n</kbd> and <kbd>p</kbd> go to
the next and the previous example. <kbd>Esc</kbd> lets go.</p>
</details>
</div>"""


def render_controls(examples: int) -> str:
    """The legend, and the bar that stays at the top of the window."""
    go_to = notice = ""
    if examples > 1:
        go_to = (
            f'<label>go to <input type="number" id="go-to" min="1" max="{examples}"> of {examples:,}</label>'
            '<span class="wide"><kbd>n</kbd> next, <kbd>p</kbd> previous</span>'
        )
        notice = '<div class="notice"><span id="notice" role="alert"></span></div>'
    return f"""{_LEGEND}
<header>
<label><input type="checkbox" id="coverage"> show <span class="key coverage">coverage</span></label>
{go_to}
</header>
{notice}"""


def render_page(traces: Iterable[Trace]) -> str:
    traces = list(traces)
    # One example needs no link, and in a notebook's frame a link would load the notebook.
    examples = [render_example(trace, n if len(traces) > 1 else None) for n, trace in enumerate(traces, 1)]
    return render_document(TITLE, "\n".join([render_controls(len(examples)), "<main>", *examples, "</main>"]))


def render_frame(trace: Trace) -> str:
    """Put the page in an iframe, which keeps its styles and scripts apart from a notebook's."""
    # A sandboxed frame cannot size itself to its content: guess, and let the reader drag its corner.
    source = "".join(token.text for token in trace.source)
    lines = sum(len(line) // 50 + 1 for line in source.split("\n"))
    height = min(max(220 + 30 * lines, 400), 700)
    return (
        f'<div style="height:{height}px;resize:vertical;overflow:hidden;padding-bottom:12px">'
        f'<iframe title="{TITLE}" sandbox="allow-scripts" '
        f'style="width:100%;height:100%;border:0" srcdoc="{escape(render_page([trace]))}"></iframe></div>'
    )
