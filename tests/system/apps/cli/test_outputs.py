"""No --output replaces a file of another kind."""

import gzip
import io
import os
from pathlib import Path

import pytest
import torch
from places import FIXTURES
from saving import parquet, xlsx

from pgn_fairseq.apps.cli import main
from pgn_fairseq.files import Kind, check_output

pytestmark = pytest.mark.usefixtures("scratch")

STORED = FIXTURES / "v2"
CHECKPOINT = STORED / "checkpoint.pt"


def weights_of_another_program():
    torch.save({"weight": torch.zeros(1)}, content := io.BytesIO())
    return content.getvalue()


FILES = {
    "checkpoint": CHECKPOINT.read_bytes(),
    "text": "id,text\n1,Zoë\n".encode(),
    "packed text": gzip.compress(b"mine\n"),
    "page": b"<!DOCTYPE html><p>Mine",
    "workbook": xlsx(Sheet=[["mine"]]),
    "parquet": parquet([{"text": "mine"}]),
    "graph": (STORED / "exported/step.onnx").read_bytes(),
    "prepared data": (STORED / "prepared/train.src-tgt.src.bin").read_bytes(),
    "other weights": weights_of_another_program(),
    "cut archive": gzip.compress(b"mine\n")[:12],
}
DECODING = [STORED / "exported", "--input", "in.txt"]


@pytest.mark.parametrize(
    ("command", "output", "replaces"),
    [
        (["tune", CHECKPOINT, STORED / "prepared"], "mine.csv", {"checkpoint"}),
        (["average", CHECKPOINT, CHECKPOINT], "mine.pt", {"checkpoint"}),
        (["export", CHECKPOINT], "mine", set()),
        (["generate", *DECODING], "mine.pt", {"text", "packed text"}),
        (["generate", *DECODING], "mine.csv", {"text", "packed text"}),
        (["generate", *DECODING], "mine.xlsx", {"workbook"}),
        (["generate", *DECODING], "mine.parquet", {"parquet"}),
        (["view", *DECODING], "mine.txt", {"page"}),
    ],
    ids=["tune", "average", "export", "text", "csv", "xlsx", "parquet", "view"],
)
def test_a_command_replaces_only_what_it_could_have_written(command, output, replaces, capsys):
    Path("in.txt").write_text("Bo sat.\n")
    replaced = set()
    for kind, content in FILES.items():
        Path(output).write_bytes(content)
        if main([*map(str, command), "--output", output]) == 0:
            replaced.add(kind)
        else:
            assert f"--output {output}" in capsys.readouterr().err
            assert Path(output).read_bytes() == content
    assert replaced == replaces


def test_a_command_can_be_run_again_and_may_fill_an_empty_file():
    Path("in.txt").write_text("Bo sat.\n")
    for command, output in ("view", "out.html"), ("generate", "out.txt.gz"), ("generate", "out.xlsx"):
        Path(output).touch()
        for _ in range(2):
            assert main([command, *map(str, DECODING), "--output", output]) == 0


def test_a_stream_may_lead_to_any_file_since_that_is_not_replaced():
    Path("log").write_text("earlier\n")
    with open("log", "a") as log:
        check_output(f"/dev/fd/{log.fileno()}", Kind.PAGE)
    check_output(os.devnull, Kind.PAGE)
