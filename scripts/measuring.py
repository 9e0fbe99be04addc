"""Running a command of this environment, and taking its time and memory."""

import os
import shlex
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple


class Finished(NamedTuple):
    lines: list[tuple[float, str]]  # Each with the seconds since the start.
    peak_mb: float

    @property
    def text(self) -> str:
        return "".join(line for _, line in self.lines)


def run(command: str, folder: Path, threads: int = 1) -> Finished:
    print(command, file=sys.stderr)
    program, *arguments = shlex.split(command)
    start = time.perf_counter()
    with subprocess.Popen(
        [Path(sys.executable).with_name(program), *arguments],
        cwd=folder,
        env={**os.environ, "OMP_NUM_THREADS": str(threads), "PYTHONUNBUFFERED": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    ) as process:
        lines = [(time.perf_counter() - start, line) for line in process.stdout or ()]
        _, status, usage = os.wait4(process.pid, 0)
    finished = Finished(lines, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
    if status:
        sys.exit(f"{finished.text[-3000:]}\n{program} failed.")
    return finished
