"""CNN/DailyMail, as `.story` files or as the chunks of See et al.'s code."""

import re
from collections.abc import Iterator
from itertools import count

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from pgn_fairseq.data.tables.formats.records import Record, read_records
from pgn_fairseq.data.tables.selection import Selection
from pgn_fairseq.data.tables.streams import Input, too_long
from pgn_fairseq.data.tables.table import Table
from pgn_fairseq.errors import PgnError
from pgn_fairseq.limits import MAX_RECORD_CHARACTERS

_SENTENCE_TAGS = re.compile(r" *</?s> *")
_LENGTH_DELIMITED = 2  # The wire type of strings and of inner messages.


def read(file: Input, selection: Selection) -> Table:
    if file.suffix == ".story":
        return read_records(file, "cnn_dailymail", lambda: _story(file), selection, ["article", "highlights"])
    return read_records(file, "cnn_dailymail", lambda: _examples(file), selection)


def _story(file: Input) -> Iterator[Record]:
    """A story is the article's paragraphs, then `@highlight` above each sentence of the summary."""
    if len(text := file.start(MAX_RECORD_CHARACTERS + 1)) > MAX_RECORD_CHARACTERS:
        raise too_long(str(file))
    lines = [*filter(None, map(str.strip, re.split("[\r\n]", text))), "@highlight"]
    end = lines.index("@highlight")
    highlights = [line for line in lines[end:] if line != "@highlight"]
    yield Record(str(file), {"article": "\n".join(lines[:end]), "highlights": "\n".join(highlights)})


def _examples(file: Input) -> Iterator[Record]:
    """In a chunk, each `tf.Example` message comes after its eight-byte length."""
    with file.open() as stream:
        for number in count(1):
            if not (prefix := stream.read(8)):
                return
            place = f"{file}, example {number}"
            try:
                length = int.from_bytes(prefix, "little")
                if length > MAX_RECORD_CHARACTERS:
                    raise ValueError(f"its length is past the limit of {MAX_RECORD_CHARACTERS:,} bytes")
                message = stream.read(length)
                if len(prefix) < 8 or len(message) < length:
                    raise ValueError("the file ends within it")
                features = sorted(_features(message).items())
                record = {name: _text(strings, file.encoding) for name, strings in features}
            except UnicodeError:
                raise PgnError(
                    f"{place} is not {file.encoding} text. Name its encoding with --encoding."
                ) from None
            except (ValueError, DecodeError) as error:
                raise PgnError(
                    f"{place} is not a tf.Example as make_datafiles.py writes them: {error}. "
                    "Copy or write it again."
                ) from None
            yield Record(place, record)


def _text(strings: list[bytes], encoding: str) -> str:
    text = "\n".join(string.decode(encoding) for string in strings)
    if text.startswith("<s>") and text.rstrip().endswith("</s>"):
        return "\n".join(filter(None, _SENTENCE_TAGS.split(text)))
    return text


def _features(example: bytes) -> dict[str, list[bytes]]:
    """Example{1: Features{1: entry{1: name, 2: Feature{1: BytesList{1: value}}}}}, as in feature.proto."""
    return {
        b"".join(_nested(entry, 1)).decode(errors="replace"): list(_nested(entry, 2, 1, 1))
        for entry in _nested(example, 1, 1)
    }


def _nested(message: bytes, *path: int) -> Iterator[bytes]:
    """Yield the bytes at a path of field numbers. Parsing as `Empty` spares us the message's schema."""
    if not path:
        yield message
        return
    for field in UnknownFieldSet(Empty.FromString(message)):
        if field.field_number == path[0] and field.wire_type == _LENGTH_DELIMITED:
            yield from _nested(bytes(field.data), *path[1:])
