"""Translation memories: a record for each unit, a field for each language."""

import html
import re
from collections.abc import Collection, Iterator
from itertools import chain, islice
from xml.etree.ElementTree import Element, ParseError, XMLPullParser

from pgn_fairseq.data.tables.formats.records import Record, read_records
from pgn_fairseq.data.tables.selection import Selection
from pgn_fairseq.data.tables.streams import Input, too_long
from pgn_fairseq.data.tables.table import Table, Variants
from pgn_fairseq.errors import PgnError
from pgn_fairseq.limits import MAX_RECORD_CHARACTERS

_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
_UNITS_FOR_LANGUAGES = 1000

# These elements hold the original document's own codes. The paired ones open or close a format.
_PAIRED_CODES, _SINGLE_CODES = ("bpt", "ept", "it"), ("ph", "ut")
_BREAK_TYPES = ("lb", "pb", "cb")  # TMX's names for a line, page and column break.
_BREAK = re.compile(r"</?(br|hr|p|div|li|tr|td|th|h[1-6])\b|\\(n|r|t|line|par|tab)\b|\s+\Z", re.IGNORECASE)
_MARKUP = re.compile(r"\s*(<|\{?\\|\}|\Z)")  # XML and HTML, RTF, or a code that the memory left out.
# These characters, which XML cannot hold, mark dropped codes until the neighbouring text is known.
# _SPACE always becomes a space, and _GAP becomes one only between two letters or digits.
_SPACE, _GAP = "\0", "\1"


def read(file: Input, selection: Selection) -> Table:
    asked = set(map(_language_tag, selection.given))
    asked |= {name for name in chain(*selection.settled) if "-" in name}

    def records() -> Iterator[Record]:
        for number, unit in enumerate(_units(file), 1):
            texts = _texts_by_language(unit, asked)
            cells = {"tuid": unit.get("tuid"), **texts} if "tuid" in unit.attrib else texts
            yield Record(f"{file}, unit {number}", texts, cells)

    languages = dict.fromkeys(
        name for record in islice(records(), _UNITS_FOR_LANGUAGES) for name in record.fields
    )
    source = _language_tag(next(_units(file, "header"), Element("header")).get("srclang", ""))
    columns = sorted(languages, key=lambda name: name not in (source, _without_region(source)))
    return read_records(file, "tmx", records, selection, columns)


def _language_tag(name: str) -> str:
    return name.lower().replace("_", "-")


def _without_region(tag: str) -> str:
    return tag.partition("-")[0]


def _texts_by_language(unit: Element, asked: Collection[str]) -> dict[str, str | Variants]:
    """Return the unit's texts by language, with a tag such as `de-DE` shortened to `de`.

    The region stays if it was asked for, or if the unit has two regions and plain `de` was not asked for.
    """
    variants = unit.findall("{*}tuv")
    tags = [_language_tag(variant.get(_LANG) or variant.get("lang", "")) for variant in variants]
    languages = [_without_region(tag) for tag in set(tags)]
    by_language: dict[str, Variants] = {}
    for tag, variant in zip(tags, variants, strict=True):
        language = _without_region(tag)
        keeps_region = tag in asked or (language not in asked and languages.count(language) > 1)
        by_language.setdefault(tag if keeps_region else language, Variants()).append(_text(variant))
    return {name: texts if len(texts) > 1 else texts[0] for name, texts in by_language.items()}


def _text(variant: Element) -> str:
    segment = variant.find("{*}seg")
    if segment is None:
        return ""
    for element in list(segment.iter()):
        if _name(element) in (*_PAIRED_CODES, *_SINGLE_CODES):
            element.text = _in_place_of(element)
            del element[:]  # A footnote inside a code is no part of the sentence.
    text = "".join(segment.itertext())
    text = re.sub(rf"(?<=[^\W_]){_GAP}+(?=[^\W_])", " ", text).replace(_GAP, "")
    return re.sub(f"(?<! ) *{_SPACE}[ {_SPACE}]*", " ", text)


def _in_place_of(code: Element) -> str:
    """Return what replaces a code: a space for a break, a placeholder's text, or a gap for lone markup."""
    content = code.text or ""
    if code.get("type") in _BREAK_TYPES or _BREAK.match(content):
        return _SPACE
    if _name(code) in _PAIRED_CODES:
        return ""
    return _GAP if _MARKUP.match(content) else html.unescape(content)


def _name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _units(file: Input, tag: str = "tu") -> Iterator[Element]:
    """Yield the elements called `tag`. Each is dropped from the tree once read, so memory stays flat."""
    parser: XMLPullParser = XMLPullParser(("start", "end"))
    parents: list[Element] = []
    length = 0
    with file.open() as stream:
        try:
            while block := stream.read(2**16):
                length += len(block)
                if length > MAX_RECORD_CHARACTERS + 2**16:
                    raise too_long(f"{file}: a translation unit")
                parser.feed(block)
                for event, element in parser.read_events():  # type: ignore[misc]
                    assert isinstance(element, Element)
                    if event == "start":
                        parents.append(element)
                    elif _name(parents.pop()) in ("tu", "header") and parents:
                        parents[-1].remove(element)
                        length = 0
                        if _name(element) == tag:
                            yield element
            parser.close()
        except (ParseError, ValueError, LookupError) as error:
            raise PgnError(f"{file} is not valid XML ({error}). Export it again as TMX, in UTF-8.") from None
