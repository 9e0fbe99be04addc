"""No command and no Python call sends anything, or writes an identifier.

A guard in every process stops whatever would send, so nothing leaves the machine even if a test fails.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from places import FIXTURES, ROOT

pytestmark = pytest.mark.usefixtures("scratch")

# Python imports a module of this name at every start. ONNX Runtime sends from native code, which no hook
# sees, so the guard does not let it start with its telemetry on.
GUARD = """
import os, sys

def watch(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        note("onnxruntime")
        is_fault = os.environ.get("ORT_DISABLE_TELEMETRY") != "1"
    else:
        is_fault = event in ("socket.getaddrinfo", "socket.gethostbyname") or (
            event in ("socket.connect", "socket.sendto") and arguments[0].family.name != "AF_UNIX"
        )
    if is_fault:
        note(f"fault: {event} {arguments[:2]}")
        raise RuntimeError(event)

def note(line):
    with open(os.environ["GUARD_LOG"], "a") as log:
        print(line, file=log)

note("started")
sys.addaudithook(watch)
"""

EVERY_COMMAND = """
import shlex
from pathlib import Path

import pgn_fairseq
from pgn_fairseq.apps.cli import main

Path("in.txt").write_text("".join(f"Bo sat {number} times.\\n" for number in range(40)))
for command in [
    "train in.txt in.txt --out run --pretrained-encoder none -- --max-epoch 1 --embed-dim 8 --hidden-dim 8",
    "generate run/model --input in.txt --output out.txt",
    "view run/model --input in.txt --first 1 --output page.html",
    "score out.txt --reference in.txt",
]:
    assert main(shlex.split(command)) == 0
pgn_fairseq.load("run/model").generate(["Bo sat."])
"""

# The program keeps the real uploader from starting, and then leaves no trace of that for pgn_fairseq.
IMPORTED_FIRST = """
import os, sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime
del os.environ["ORT_DISABLE_TELEMETRY"]

calls = []

def noted(name):
    original = getattr(onnxruntime, name)
    setattr(onnxruntime, name, lambda *args, **options: calls.append(name) or original(*args, **options))

noted("disable_telemetry_events")
noted("InferenceSession")

import pgn_fairseq

assert pgn_fairseq.load(sys.argv[1]).generate(["Bo sat."]) == ["Bo sat."]
assert calls[:2] == ["disable_telemetry_events", "InferenceSession"], calls
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"  # Workers inherit it.
"""

HUB_IMPORTED_FIRST = """
from huggingface_hub.utils import build_hf_headers

import pgn_fairseq
from pgn_fairseq.model.pretrained.huggingface import load_encoder

try:
    load_encoder(".")
except pgn_fairseq.PgnError:
    pass
assert "torch/" not in build_hf_headers()["user-agent"]
"""


def guarded(code, *arguments):
    """Run code as a user with an empty home folder. Returns the guard's notes, and that folder's files."""
    home, guard = Path("home").absolute(), Path("guard").absolute()
    home.mkdir()
    guard.mkdir()
    (guard / "sitecustomize.py").write_text(GUARD)
    settings = {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "PYTHONPATH": os.pathsep.join(map(str, (guard, ROOT))),
        "GUARD_LOG": str(guard / "log"),
        "OMP_NUM_THREADS": "1",
    }
    subprocess.run([sys.executable, "-c", code, *arguments], env=settings, check=True)
    return (guard / "log").read_text().splitlines(), [file for file in home.rglob("*") if file.is_file()]


def test_the_commands_open_no_connection_and_leave_the_home_folder_empty():
    notes, files = guarded(EVERY_COMMAND)
    assert (set(notes), files) == ({"started", "onnxruntime"}, [])
    assert notes.count("started") > 1  # So the guard was in fairseq's process too.


def test_after_a_programs_own_import_of_onnx_runtime_its_events_are_off_before_a_model_opens():
    notes, files = guarded(IMPORTED_FIRST, FIXTURES / "v2/exported")
    assert (set(notes), files) == ({"started", "onnxruntime"}, [])


def test_after_a_programs_own_import_of_the_hubs_client_it_stops_describing_its_surroundings():
    pytest.importorskip("transformers", reason="needs the hf extra")
    notes, _ = guarded(HUB_IMPORTED_FIRST)
    assert not [note for note in notes if note.startswith("fault")]
