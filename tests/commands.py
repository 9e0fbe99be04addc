"""The real commands, each in a process of its own.

The processes are forked from one that has imported fairseq but not the plugin. That saves seconds on each,
and `--user-dir` still does the importing.
"""

import atexit
import json
import multiprocessing
import os
import re
import resource
import shlex
import signal
import sys
import tempfile
from importlib.metadata import entry_points
from pathlib import Path
from typing import NamedTuple

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["fairseq", "numba", "rouge_score.rouge_scorer", "torch._dynamo"])

TINY = "--arch pgn_gru --embed-dim 16 --hidden-dim 16 --log-format json"


class Finished(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def log(self):
        return self.out + self.err

    def lines(self, kind, column=-1):
        """fairseq's S-, T-, H-, D-, P- or A- lines, in the order of the input."""
        rows = [line.split("\t") for line in self.out.split("\n") if re.match(rf"{kind}-\d+\t", line)]
        return [row[column] for row in sorted(rows, key=lambda row: int(row[0][2:]))]

    def logged(self, tag, name):
        records = re.findall(rf"(?:\| {tag} \| |:{tag}:)(\{{.*\}})", self.log)
        return [float(json.loads(record)[f"{tag}_{name}".removeprefix("train_inner_")]) for record in records]


def _become(arguments, folder, streams, file_size):
    import torch

    os.chdir(folder)
    for number, mode in enumerate((os.O_RDONLY, os.O_WRONLY | os.O_CREAT, os.O_WRONLY | os.O_CREAT)):
        os.dup2(os.open(f"{streams}/{number}", mode), number)
    if file_size:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_size, file_size))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits it as ignored.
    torch.set_num_threads(1)
    sys.stdin, sys.argv = open(0, encoding="utf-8"), arguments  # noqa: SIM115
    if arguments[0] == "pgn":
        del sys.modules["fairseq"]
    try:
        sys.exit(entry_points(group="console_scripts")[arguments[0]].load()())
    except (Exception, KeyboardInterrupt):  # These two blocks do what the interpreter would.
        sys.excepthook(*sys.exc_info())
        sys.exit(1)
    finally:
        atexit._run_exitfuncs()


def start(command, streams, stdin="", file_size=None):
    arguments = shlex.split(command)
    if arguments[0] not in ("pgn", "fairseq-preprocess"):
        arguments += ["--user-dir", "pgn_fairseq"]
    Path(streams, "0").write_bytes(stdin.encode())
    process = _FORKS.Process(target=_become, args=(arguments, os.getcwd(), str(streams), file_size))
    process.start()
    return process


def run(command, stdin="", check=True, file_size=None):
    with tempfile.TemporaryDirectory() as streams:
        process = start(command, streams, stdin, file_size)
        process.join()
        finished = Finished(process.exitcode, *(Path(streams, n).read_bytes().decode() for n in "12"))
    assert not (check and finished.status), finished.out[-2000:] + finished.err[-4000:]
    return finished


def refusal(command, **options):
    """The message of a command that must fail with one, and without a traceback."""
    finished = run(command, check=False, **options)
    assert finished.status and "Traceback" not in finished.err, finished.err[-4000:]
    return finished.err.splitlines()[-1]
