"""One module for each format, with `read(input, selection) -> Table`."""

from pgn_fairseq.data.tables.streams import Input
from pgn_fairseq.errors import PgnError

# Maps a file's suffix to the module that reads it.
FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".tab"), "delimited"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json_values"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".xlsx", ".xlsm"), "workbook"),
    ".story": "story",
    ".bin": "tf_example",
    ".tmx": "tmx",
}
ARCHIVES = (".zip", ".tar", ".tgz", ".7z", ".rar")
OTHER_FORMATS = (".xls", ".ods", ".numbers", ".doc", ".docx", ".pdf", ".xlf", ".xliff")
SUBTITLES, MARKUP = "subtitles with time codes", "markup (SGML or HTML)"
# These are valid text, so their tags and time codes would pass for sentences.
_NOT_LINES = {
    **dict.fromkeys((".srt", ".vtt", ".sbv", ".ass", ".ssa", ".ttml"), SUBTITLES),
    **dict.fromkeys((".sgm", ".sgml"), MARKUP),
}


def not_lines(file: Input, content: str) -> PgnError:
    return PgnError(
        f"{file} holds {content}, which would be read as sentences. "
        "Extract the texts, and save them one a line or as a table."
    )


def refuse_unread_format(file: Input) -> None:
    if file.suffix in ARCHIVES:
        raise PgnError(f"{file}: of archives, only a whole zip of one file is read. Unpack it.")
    if file.suffix in OTHER_FORMATS:
        raise PgnError(f"{file}: {file.suffix} files are not read. Save it as text, CSV, xlsx or TMX.")
    if file.suffix in _NOT_LINES:
        raise not_lines(file, _NOT_LINES[file.suffix])
