"""One module for each format, with `read(file, selection) -> Table`.

Those that can be written have `write(path, name, extended)` too.
"""

import importlib
from types import ModuleType

from pgn_fairseq.data.tables.streams import Input
from pgn_fairseq.errors import PgnError

# Maps a file's suffix to the module that reads it.
FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".tab"), "delimited"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json_values"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".xlsx", ".xlsm"), "workbook"),
    **dict.fromkeys((".story", ".bin"), "cnn_dailymail"),
    ".tmx": "tmx",
}
_OPTIONAL_LIBRARIES = {"parquet": "pyarrow", "workbook": "openpyxl"}
ARCHIVES = (".zip", ".tar", ".tgz", ".7z", ".rar")
OTHER_FORMATS = (".xls", ".ods", ".numbers", ".doc", ".docx", ".pdf", ".xlf", ".xliff")
# Subtitles and SGML are valid text, so their time codes and tags would pass for sentences.
_NOT_LINES = (".srt", ".vtt", ".sbv", ".ass", ".ssa", ".ttml", ".sgm", ".sgml")


def format_module(format: str, file_name: str) -> ModuleType:
    """Import a format's module only when a file needs it, since its library may be slow or missing."""
    try:
        return importlib.import_module(f"{__name__}.{format}")
    except ImportError:
        if library := _OPTIONAL_LIBRARIES.get(format):
            raise PgnError(
                f"{file_name}: this format needs {library}. Run `pip install {library}`."
            ) from None
        raise


def refuse_unread_format(file: Input) -> None:
    if file.suffix in ARCHIVES:
        raise PgnError(f"{file}: of archives, only a whole zip of one file is read. Unpack it.")
    if file.suffix in (*OTHER_FORMATS, *_NOT_LINES):
        raise PgnError(
            f"{file}: {file.suffix} files are not read. Save its texts one a line, or as CSV, xlsx or TMX."
        )
