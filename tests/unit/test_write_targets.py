"""examples/write_targets.py, with a teacher that shouts its prompt back."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
import write_targets
from filelock import FileLock

from pgn_fairseq.errors import PgnError

TEXTS = ['a "b"', "", "zoë {x}", "d", "e"]


@pytest.fixture
def asked(scratch, monkeypatch):
    prompts = []

    class Shouter:
        def __init__(self, name, threads):
            self.is_cut = lambda text: False

        def generate(self, texts, batch_size, **search):
            prompts.extend(texts)
            return [text.upper() for text in texts]

    monkeypatch.setattr(write_targets, "Seq2Seq", SimpleNamespace(load=Shouter))
    monkeypatch.setattr(write_targets, "SAVED_TOGETHER", 2)
    Path("in.txt").write_text("".join(f"{text}\n" for text in TEXTS), encoding="utf-8")
    return prompts


def write(*flags):
    flags = ["in.txt", "--output", "pairs.jsonl", "--prompt", "say {text}", *flags]
    write_targets.run(write_targets.parse_arguments(flags))
    return Path("pairs.jsonl").read_bytes()


def test_a_run_stopped_at_any_byte_carries_on_with_the_missing_texts(asked):
    whole = write()
    assert [json.loads(line) for line in whole.splitlines()] == [
        {"source": text, "target": text and f"SAY {text.upper()}"} for text in TEXTS
    ]
    for size in [*range(0, len(whole), 7), len(whole) - 1, len(whole)]:
        Path("pairs.jsonl").write_bytes(whole[:size])
        asked.clear()
        assert write() == whole
        assert asked == [f"say {text}" for text in TEXTS[whole[:size].count(b"\n") :]]


def test_a_lower_limit_keeps_what_is_written(asked):
    assert write("--limit", "2").count(b"\n") == 2
    assert write() == write("--limit", "1")


@pytest.mark.parametrize("other", [b"my notes", b'{"source": "z", "target": "Z"}\n'])
def test_a_file_of_other_texts_is_refused_and_kept(asked, other):
    Path("pairs.jsonl").write_bytes(other)
    with pytest.raises(PgnError, match="line 1"):
        write()
    assert Path("pairs.jsonl").read_bytes() == other


def test_a_second_run_on_one_file_is_refused(asked):
    with FileLock(".pairs.jsonl.lock"), pytest.raises(PgnError, match="another run"):
        write()


def test_a_prompt_without_the_text_is_refused(asked):
    with pytest.raises(PgnError, match="where the text goes"):
        write("--prompt", "Summarize:")
