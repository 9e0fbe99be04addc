"""Fuzz the parsers of users' files and of prepared folders. Needs `pip install atheris`.

    python scripts/fuzz_readers.py json -max_total_time=60

Any exception but PgnError is a finding, and so is a text that a tokenizer does not give back.
The arguments after the target go to libFuzzer.
"""

import contextlib
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["pgn_fairseq"]):
    from pgn_fairseq.data.corpus.folder import PreparedFolder
    from pgn_fairseq.data.preparing.pairs import read_pairs
    from pgn_fairseq.data.tables.column_names import SOURCE, TARGET
    from pgn_fairseq.data.tables.formats import cnn_dailymail, delimited, json_values, tmx  # noqa: F401
    from pgn_fairseq.data.tables.reading import read_references, read_texts
    from pgn_fairseq.data.tables.selection import Field, Selection
    from pgn_fairseq.data.tables.streams import Input
    from pgn_fairseq.errors import PgnError
    from pgn_fairseq.text.tokenizers.word import WordTokenizer

PREPARED = Path(__file__).parents[1] / "tests/fixtures/v2/prepared"
EXAMPLE = b"\n,\n\x13\n\x07article\x12\x08\n\x06\n\x04text\n\x15\n\x08abstract\x12\t\n\x07\n\x05short"
SEEDS = {
    "csv": [b'Title\n\nid,source,target\n1,"a ""b""\nc",d\n', b"A long one.;Short.\nMore;Less\n"],
    "tsv": [b'de\ten\n"Hallo," sagte er.\t"Hello," he said.\n', b'source\ttarget\n"a\tb"\tc\n'],
    "json": [
        b'[{"source": ["a", 1], "target": {"x": null}}]',
        b'{"data": [{"a": "\\u00e9", "b": true}]}',
        b'{"columns": ["a", "b"], "data": [["c", 1.5]]}',
        b'{"source": {"0": "a"}, "target": {"0": "b"}}',
    ],
    "jsonl": [
        b'{"source": "a", "target": "b"}\n{"source": "c", "target": ["d"]}\n',
        b'["a", "b"]\n["c", 2]\n',
        b'{"messages": [{"role": "user", "content": "a"},'
        b' {"role": "assistant", "content": [{"text": "b"}]}]}\n',
    ],
    "tmx": [
        b'<tmx><header srclang="de"/><body><tu><tuv xml:lang="de-AT"><seg>a<ph>x</ph></seg></tuv>'
        b'<tuv lang="en"><seg>b</seg></tuv></tu></body></tmx>'
    ],
    "story": [b"One.\n\nTwo.\n\n@highlight\n\nOne\n"],
    "bin": [len(EXAMPLE).to_bytes(8, "little") + EXAMPLE],
    "word": ["(Zoë's 3.5km) 用 GPU算 👩‍🔬 नमस्ते\xa0￭ <s>\n".encode()],
}


def read_file(path: Path, content: bytes) -> None:
    path.write_bytes(content)
    numbered = Selection((Field.of(SOURCE, "2", "--source-field"), Field.of(TARGET, None, "--target-field")))
    obvious = Selection((Field.of(SOURCE, None, "--source-field"), Field.of(TARGET, None, "--target-field")))
    pairs = [read_pairs([Input(str(path))], selection) for selection in (numbered, obvious)]
    for reader in (read_texts(path), read_references(path, "target"), *pairs):
        with contextlib.suppress(PgnError):
            list(reader)


def read_folder(folder: Path, content: bytes) -> None:
    """The first byte picks the file that the others replace, and whether the folder passes for fairseq's."""
    if not content:
        return
    shutil.copytree(PREPARED, folder, dirs_exist_ok=True)
    files = sorted(folder.iterdir())
    files[content[0] // 2 % len(files)].write_bytes(content[1:])
    if content[0] % 2:  # No checksum then stands between the damage and the parser.
        (folder / "pgn.json").unlink()
        (folder / "pair_counts.bin").unlink()
    with contextlib.suppress(PgnError):
        prepared = PreparedFolder(folder)
        prepared.pair_counts()
        prepared.examples("test")
        for side in prepared.split("test"):
            assert side is not None
            assert all(side[index].max() < len(prepared.words) for index in range(len(side)))


def round_trip(content: bytes) -> None:
    text, tokenizer = content.decode(errors="ignore"), WordTokenizer()
    tokens = tokenizer.encode(text)
    assert " ".join(tokens).split() == tokens
    lines = text.replace("\r\n", "\n").split("\n")
    assert tokenizer.decode(tokens) == "\n".join(re.sub(" +", " ", line).strip(" ") for line in lines)


def main() -> None:
    folder_seeds = [
        bytes([2 * number + foreign]) + file.read_bytes()
        for number, file in enumerate(sorted(PREPARED.iterdir()))
        for foreign in (0, 1)
    ]
    seeds = {**SEEDS, "folder": folder_seeds}
    if len(sys.argv) < 2 or sys.argv[1] not in seeds:
        sys.exit(f"{__doc__}\nTargets: {', '.join(seeds)}")
    name = sys.argv[1]
    # libFuzzer ends the process itself, so nothing could remove this folder. It keeps the inputs found.
    scratch = Path(tempfile.mkdtemp(prefix="pgn-fuzz-"))
    (scratch / "inputs").mkdir()
    for number, seed in enumerate(seeds[name]):
        (scratch / "inputs" / str(number)).write_bytes(seed)
    targets: dict[str, Callable[[bytes], None]] = {
        "word": round_trip,
        "folder": partial(read_folder, scratch / "prepared"),
    }
    target = targets.get(name, partial(read_file, scratch / f"input.{name}"))
    atheris.Setup(
        [sys.argv[0], str(scratch / "inputs"), f"-artifact_prefix={scratch}/", *sys.argv[2:]], target
    )
    atheris.Fuzz()


if __name__ == "__main__":
    main()
