"""The page at /, where one types a text."""

from pgn_fairseq.viewer.document import asset, render_document
from pgn_fairseq.viewer.page import render_controls

_FORM = """<form>
<label for="text">Type or paste a text</label>
<textarea id="text" rows="5" lang="" required autofocus></textarea>
<p><button>Generate</button> <span class="note wide">or <kbd>Ctrl</kbd> <kbd>Enter</kbd></span>
<a href="docs">Call it from a program</a></p>
<p id="problem" role="alert"></p>
</form>"""


def render_home() -> str:
    return render_document(
        "Try the model",
        "\n".join([_FORM, '<div id="answer" hidden>', render_controls(1), "<main></main>", "</div>"]),
        styles=[asset(__package__, "home.css")],
        scripts=[asset(__package__, "home.js")],
        calls_home=True,
    )
