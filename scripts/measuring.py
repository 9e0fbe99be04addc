"""Running a command of this environment, and taking its time and memory."""

import os
import shlex
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

# A process starts with its parent's peak as its own, so a small one stands in between.
_GO_BETWEEN = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
print()
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
sys.exit(status)
"""


class Finished(NamedTuple):
    lines: list[tuple[float, str]]  # Each with the seconds since the start.
    peak_mb: float  # Of the largest process.

    @property
    def text(self) -> str:
        return "".join(line for _, line in self.lines)


def run(command: str, folder: Path, threads: int = 1) -> Finished:
    """The program is one of this environment, unless its path is absolute."""
    print(command.partition("\n")[0], file=sys.stderr)
    program, *arguments = shlex.split(command)
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-c", _GO_BETWEEN, Path(sys.executable).parent / program, *arguments],
        cwd=folder,
        env={**os.environ, "OMP_NUM_THREADS": str(threads), "PYTHONUNBUFFERED": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    ) as process:
        lines = [(time.perf_counter() - start, line) for line in process.stdout or ()]
    finished = Finished(lines[:-1], float(lines[-1][1]))
    if process.returncode:
        sys.exit(f"{finished.text[-3000:]}\n{program} failed.")
    return finished


def disk_mb(path: Path) -> float:
    """Of a file, or of all in a folder."""
    return sum(file.lstat().st_size for file in (path.rglob("*") if path.is_dir() else [path])) / 1e6


def first_output(command: str, folder: Path) -> tuple[float, float]:
    """For a command that decodes one text: the seconds until it has printed that, and its peak MB."""
    finished = run(command, folder)
    return max(seconds for seconds, line in finished.lines if line.strip()), finished.peak_mb
