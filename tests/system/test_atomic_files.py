"""Files that appear whole or not at all, also on streams and when a signal ends the writer."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from pgn_fairseq.files import atomic_file

pytestmark = pytest.mark.usefixtures("scratch")

WRITER = """
import sys
from pgn_fairseq.files import atomic_file
with atomic_file(sys.argv[1]) as scratch:
    scratch.write_text("new\\n")
    print("begun", file=sys.stderr, flush=True)
    sys.stdin.read()
"""


def start_writer(path, **streams):
    command = [sys.executable, "-c", WRITER, path]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, **streams)
    assert process.stderr.readline() == b"begun\n"
    return process


def write(path, text):
    with atomic_file(path) as scratch:
        scratch.write_text(text)


@pytest.mark.parametrize("mode", ["a", "w"])
@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "link"])
def test_standard_output_in_a_file_is_written_where_it_stands(name, mode):
    Path("link").symlink_to("/dev/stdout")
    with open("log", mode) as log:
        print("earlier", file=log, flush=True)
        start_writer(name, stdout=log).communicate()
        print("later", file=log)
    assert Path("log").read_text() == "earlier\nnew\nlater\n"


def test_standard_output_in_a_pipe_is_written():
    assert start_writer("/dev/stdout", stdout=subprocess.PIPE).communicate()[0] == b"new\n"


def test_sigterm_keeps_the_old_file_and_leaves_no_other():
    Path("out").write_text("old\n")
    with start_writer("out") as writer:
        writer.terminate()
        assert writer.wait() == -signal.SIGTERM
    assert (os.listdir(), Path("out").read_text()) == (["out"], "old\n")


def test_the_next_run_removes_a_killed_ones_file_but_not_a_living_ones():
    with start_writer("out [1]") as living, start_writer("out [1]") as killed:
        killed.kill()
        killed.wait()
        assert len(os.listdir()) == 2
        write("out [1]", "mine\n")
        assert sorted(os.listdir()) == [f".out [1].{living.pid}.partial", "out [1]"]
    assert (os.listdir(), Path("out [1]").read_text()) == (["out [1]"], "new\n")


@pytest.mark.parametrize("handler", [signal.SIG_DFL, signal.SIG_IGN, print])
def test_a_programs_own_handling_of_sigterm_is_kept(handler):
    previous = signal.signal(signal.SIGTERM, handler)
    write("out", "text")
    assert signal.signal(signal.SIGTERM, previous) == handler
