"""Translation memories: a record for each unit, a field for each language."""

from collections.abc import Iterator
from itertools import islice
from xml.etree.ElementTree import Element, ParseError, XMLPullParser

from pgn_fairseq.errors import PgnError
from pgn_fairseq.spec.limits import MAX_RECORD_CHARACTERS
from pgn_fairseq.tables.cells import too_long
from pgn_fairseq.tables.fields import Selection
from pgn_fairseq.tables.formats.records import Record, read_records
from pgn_fairseq.tables.streams import Input
from pgn_fairseq.tables.table import Table

_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
_MARKUP = ("bpt", "ept", "it", "ph", "ut")  # They hold the original document's formatting codes.
_UNITS_FOR_LANGUAGES = 1000


def read(file: Input, selection: Selection) -> Table:
    # `de` stands for `de-DE`, unless a flag names the region or a unit has two regions.
    asked = {name.lower().replace("_", "-") for name in selection.given}
    languages: dict[str, None] = {}

    def records() -> Iterator[Record]:
        for number, unit in enumerate(_units(file), 1):
            texts = {
                (variant.get(_LANG) or variant.get("lang", "")).lower().replace("_", "-"): _text(variant)
                for variant in unit.iterfind("{*}tuv")
            }
            short = [tag.partition("-")[0] for tag in texts]
            names = [
                tag if tag in asked or short.count(s) > 1 else s for tag, s in zip(texts, short, strict=True)
            ]
            yield f"{file}, unit {number}", dict(zip(names, texts.values(), strict=True))

    for _, record in islice(records(), _UNITS_FOR_LANGUAGES):
        languages |= dict.fromkeys(record)
    source = next(_units(file, "header"), Element("header")).get("srclang", "").lower().replace("_", "-")
    columns = sorted(languages, key=lambda name: name not in (source, source.partition("-")[0]))
    return read_records(file, "tmx", records, selection, columns)


def _text(variant: Element) -> str:
    segment = variant.find("{*}seg")
    for code in variant.iter():
        if code.tag.rpartition("}")[2] in _MARKUP:
            code.text = None
            del code[:]
    return "" if segment is None else "".join(segment.itertext())


def _units(file: Input, tag: str = "tu") -> Iterator[Element]:
    """Each is dropped from the tree once it is read, so that memory stays flat."""
    parser: XMLPullParser = XMLPullParser(("start", "end"))
    parents: list[Element] = []
    length = 0
    with file.open() as stream:
        try:
            while block := stream.read(2**16):
                if (length := length + len(block)) > MAX_RECORD_CHARACTERS + 2**16:
                    raise too_long(f"{file}: a translation unit")
                parser.feed(block)
                for event, element in parser.read_events():  # type: ignore[misc]
                    assert isinstance(element, Element)
                    if event == "start":
                        parents.append(element)
                    elif (name := parents.pop().tag.rpartition("}")[2]) in ("tu", "header") and parents:
                        parents[-1].remove(element)
                        length = 0
                        yield from [element] * (name == tag)
            parser.close()
        except (ParseError, ValueError, LookupError) as error:
            raise PgnError(f"{file} is not valid XML ({error}). Export it again as TMX, in UTF-8.") from None
