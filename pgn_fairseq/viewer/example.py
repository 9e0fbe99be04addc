"""One trace as HTML: the source beside the output, with the figures that page.js reads."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from html import escape

from pgn_fairseq.settings.jobs import JOBS
from pgn_fairseq.text.normalization import caseless
from pgn_fairseq.text.symbols import EOS, LINE_BREAK, SPECIAL_WORDS
from pgn_fairseq.viewer.trace import OutputToken, SourceToken, Trace

ATTENTION_SCALE = 100_000  # Weights are multiplied by this and rounded, which keeps long pages small.

WARNINGS = {
    "truncated": "The input is longer than the model reads, so some of it was left out.",
    "short_input": "The input is much shorter than those the model was trained on.",
    "long_input": "The input is much longer than those the model was trained on.",
    "unknown_words": "Unusually many of the input's words are new to the model.",
    "other_language": "The input seems to be in another language than the model was trained on.",
    "length_cap": "The output reached the length limit, so it may be cut off.",
    "dropped": "The output has lost a word, a number or the like that such an output should keep.",
    "malformed": "The output leaves a bracket or a quotation mark open.",
    "low_confidence": "The confidence is below the least that was asked for, or cannot be told.",
}


def render_example(trace: Trace, number: int | None = None, references: Sequence[str] = ()) -> str:
    """An example with a number gets a link of its own."""
    first_places: dict[str, int] = {}
    for position, token in enumerate(trace.source):
        first_places.setdefault(_word_of(token), position)
    source = _lines((token, f' data-word="{first_places[_word_of(token)]}"') for token in trace.source)
    output = _lines((token, _figures(token, first_places.get(_word_of(token)))) for token in trace.output)
    hint = "Point at a word, tap it, or reach it with Tab." if trace.output else "The output is empty."
    cut_before, cut_after = _truncation_notes(trace)
    heading = f'<a href="#example-{number}">Source {number}</a>' if number else "Source"
    return f"""<article id="example-{number or 1}" tabindex="-1" data-attention-scale="{ATTENTION_SCALE}">
<section><h2>{heading}</h2>{cut_before}<div class="source" lang="">{source}</div>{cut_after}</section>
<section><h2>Output</h2><div class="output" lang="">{output}</div>
<p class="note readout" role="status" data-hint="{hint}">{hint}</p>
<div class="verdict">{_verdict(trace)}{_references(references)}</div></section>
</article>"""


def _truncation_notes(trace: Trace) -> tuple[str, str]:
    """The notes above and below the source, each on the side where tokens were left out."""
    read = sum(token.token != SPECIAL_WORDS[EOS] for token in trace.source)
    total = trace.left_out_before + read + trace.left_out_after
    if trace.truncated and total == read:  # Whoever made this trace gave no counts.
        return "", f'<p class="note">{WARNINGS["truncated"]}</p>'

    def note(side: str, left_out: int) -> str:
        if not left_out:
            return ""
        text = f"The model did not read the {side} {left_out:,} of the input's {total:,} tokens."
        return f'<p class="note">{text}</p>'

    return note("first", trace.left_out_before), note("last", trace.left_out_after)


def _verdict(trace: Trace) -> str:
    notes = [
        f'<p class="warning">{escape(WARNINGS.get(warning, warning))}</p>'
        for warning in trace.warnings
        if not (warning == "truncated" and trace.truncated)  # That warning is shown beside the source.
    ]
    return _confidence(trace) + "".join(notes)


def _confidence(trace: Trace) -> str:
    if trace.confidence is None:
        return '<p class="note">The model cannot tell how good this output is.</p>'
    share = f"{trace.confidence:.0%}"
    if JOBS[trace.job].has_one_answer:
        meaning = f"The chance that it is exactly right is about {share}."
    else:
        meaning = f"Expect it to share about {share} of its wording with a right answer (ROUGE-L)."
    return f'<p class="confidence"><strong>Confidence {trace.confidence:.2f}.</strong> {meaning}</p>'


def _references(texts: Sequence[str]) -> str:
    if not texts:
        return ""
    heading = "Reference" if len(texts) == 1 else "References"
    shown = "".join(f'<p class="reference" lang="">{escape(text)}</p>' for text in texts)
    return f"<h2>{heading}</h2>{shown}"


def _word_of(token: SourceToken | OutputToken) -> str:
    """A key that matches a word in any case, since the model can change the case of what it copies."""
    return caseless(token.text.strip()) or f" {token.token}"


def _figures(token: OutputToken, first_place: int | None) -> str:
    attention = ",".join(str(round(weight * ATTENTION_SCALE)) for weight in token.attention)
    attributes = (
        f' style="--copied:{token.copy_share:.4f}" data-copy-share="{token.copy_share:.4f}"'
        f' data-p-gen="{token.p_gen:.4f}" data-attention="{attention}"'
    )
    if token.text:  # A token that only joins two others has nothing on which to show a focus.
        attributes += ' tabindex="0"'
    if first_place is not None:
        attributes += f' data-word="{first_place}"'
    return attributes


def _lines(tokens: Iterable[tuple[SourceToken | OutputToken, str]]) -> str:
    """Each line is a block, so that it takes its own direction, left to right or right to left."""
    lines: list[list[str]] = [[]]
    for token, attributes in tokens:
        if token.token == LINE_BREAK:
            lines[-1].append(_span(replace(token, text=""), attributes))
            lines.append([])
        else:  # If an input was decoded in parts, a part's first token holds the line breaks before it.
            *breaks, text = token.text.split("\n")
            lines += [[] for _ in breaks]
            lines[-1].append(_span(replace(token, text=text), attributes))
    return "\n".join(f'<div class="line" dir="auto">{"".join(line)}</div>' for line in lines)


def _span(token: SourceToken | OutputToken, attributes: str) -> str:
    """A token's span, with its spaces outside. CSS draws the marks, so they are not part of the text."""
    classes = ["word"]
    if token.token == LINE_BREAK:
        classes.append("break")
    if token.token == SPECIAL_WORDS[EOS]:
        classes.append("end")
    if token.unknown:
        classes.append("unknown")
    if isinstance(token, OutputToken) and token.copy_share >= 0.5:
        classes.append("copied")
    text = token.text
    before, shown, after = text.partition(text.strip()) if text.strip() else ("", text, "")
    return f'{before}<span class="{" ".join(classes)}"{attributes}>{escape(shown)}</span>{after}'
