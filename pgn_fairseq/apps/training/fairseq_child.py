"""A script that runs fairseq-train until its standard input closes. `fairseq_process` starts it.

The system closes that pipe when `pgn train` ends, so training stops even after a `kill -9`.
This file imports nothing of the package, since fairseq must be the one to import its --user-dir.
"""

import os
import runpy
import threading


def _exit_when_input_closes() -> None:
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_exit_when_input_closes, daemon=True).start()
    runpy.run_module("fairseq_cli.train", run_name="__main__", alter_sys=True)
