"""Why the model wrote each word."""

from dataclasses import dataclass, field

from pgn_fairseq.settings.jobs import SUMMARY


@dataclass
class SourceToken:
    token: str  # The token as the model reads it.
    text: str  # The token as it is shown, with the space before it.
    unknown: bool  # The token is outside the model's vocabulary.


@dataclass
class OutputToken:
    token: str
    text: str
    unknown: bool
    p_gen: float  # The copy gate: the weight of generating, against copying, at this step.
    copy_share: float  # The part of this token's probability that came from copying.
    attention: list[float]  # One weight for each source token.


@dataclass
class Trace:
    source: list[SourceToken]  # Ends with `</s>`, whose text is empty.
    output: list[OutputToken]  # Without the final `</s>`.
    text: str  # The whole output.
    truncated: bool  # The input was longer than the part in `source`.
    confidence: float | None = None  # This is `Result.confidence`.
    warnings: list[str] = field(default_factory=list)
    left_out_before: int = 0  # The input's tokens before `source` that the model did not read.
    left_out_after: int = 0  # The input's tokens after `source` that the model did not read.
    job: str = SUMMARY  # The model's kind of job, which decides what `confidence` means.

    def _repr_html_(self) -> str:
        """Notebooks call this to draw the trace."""
        from pgn_fairseq.viewer.page import render_frame  # That module imports this one.

        return render_frame(self)
