"""A CNN/DailyMail story: the article's paragraphs, then `@highlight` above each sentence of the summary."""

from collections.abc import Iterator

from pgn_fairseq.corpus.fields import Selection
from pgn_fairseq.corpus.records import Record, too_long
from pgn_fairseq.corpus.streams import Input
from pgn_fairseq.spec.limits import MAX_RECORD_CHARACTERS


def read(file: Input, selection: Selection) -> Iterator[Record]:
    article: list[str] = []
    highlights: list[str] = []
    part, length = article, 0
    for line in file.lines(newline=""):
        length += len(line)
        if length > MAX_RECORD_CHARACTERS:
            raise too_long(str(file))
        if line.strip() == "@highlight":
            part = highlights
        else:
            part.append(line)
    # The highlights are one summary, not several references.
    texts = ["\n".join(filter(None, map(str.strip, lines))) for lines in (article, highlights)]
    yield Record(
        str(file), [texts[index] for index in selection.choose(str(file), ["article", "highlights"], "field")]
    )
