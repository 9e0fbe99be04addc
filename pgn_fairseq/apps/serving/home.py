"""The page at /, where one types a text."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path

from pgn_fairseq.errors import PgnError
from pgn_fairseq.viewer.page import asset, render_controls, render_document

# This is made up. A sample from the training data would show that data to everyone who reaches the page.
SAMPLE_TEXT = "Initech has hired Zsófia Nagy away from Globex."


@dataclass(frozen=True)
class Home:
    model_name: str = "the model"
    examples: Sequence[str] = ()  # The texts of --example: one, or one for each of several fields.

    def sample(self, source_fields: Sequence[str]) -> str | dict[str, str]:
        """What "Try a sample" fills in. A model of several fields has no sample without --example."""
        if len(source_fields) <= 1:
            if len(self.examples) > 1:
                raise PgnError("this model reads one text. Give --example once.")
            return self.examples[0] if self.examples else SAMPLE_TEXT
        if not self.examples:
            return dict.fromkeys(source_fields, "")
        if len(self.examples) != len(source_fields):
            raise PgnError(
                f"this model reads the fields {', '.join(source_fields)}. "
                "Give --example once for each, in that order."
            )
        return dict(zip(source_fields, self.examples, strict=True))


def model_name(path: str) -> str:
    """The end of the path, such as `run/model`. Visitors need not learn the folders above it."""
    parts = Path(os.path.abspath(path)).parts[1:]
    start = len(parts) - 1
    while start > 0 and parts[start].startswith(("model", "checkpoint")):  # Every run has these names.
        start -= 1
    return os.fsencode("/".join(parts[start:])).decode(errors="replace")


def render_home(home: Home, source_fields: Sequence[str], most_characters: int) -> str:
    title = f"Try {home.model_name}"
    sample = home.sample(source_fields)
    if isinstance(sample, str):
        boxes = [_box(1, "Type or paste a text", sample, 'rows="5"')]
    else:
        boxes = [
            _box(number, name, text, f'rows="3" data-field="{escape(name)}"')
            for number, (name, text) in enumerate(sample.items(), 1)
        ]
    has_sample = isinstance(sample, str) or any(sample.values())
    body = f"""<form data-most-characters="{most_characters}">
<div class="heading"><h1>{escape(title)}</h1> <a href="docs">Call it from a program</a></div>
{"".join(boxes)}
<p class="actions"><button>Generate</button>
<span class="note wide">or <kbd>Ctrl</kbd> <kbd>Enter</kbd></span>
<button type="button" id="sample"{"" if has_sample else " hidden"}>Try a sample</button>
<span id="progress" aria-live="polite"></span></p>
<p id="problem" role="alert"></p>
</form>
<div id="answer" hidden>
{render_controls(1)}
<main></main>
</div>"""
    return render_document(
        title,
        body,
        styles=[asset(__package__, "home.css")],
        scripts=[asset(__package__, "home.js")],
        may_call_server=True,
    )


def _box(number: int, label: str, sample: str, attributes: str) -> str:
    if number == 1:
        attributes += " autofocus"
    return (
        f'<label for="text-{number}">{escape(label)}</label>'
        f'<textarea id="text-{number}" lang="" data-sample="{escape(sample)}" {attributes}></textarea>'
    )
