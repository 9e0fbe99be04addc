"""Check that an exported model runs in a small environment, without torch, and starts quickly there.

    python scripts/check_light_install.py [CHECKPOINT] [--package WHEEL_OR_URL]

Run it where all of pgn_fairseq is installed. It exports the checkpoint, and makes a new environment from the
folder's requirements.txt and `pip install --no-deps` of this checkout.
"""

import argparse
import os
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from measuring import disk_mb, first_output, run

CHECKOUT = Path(__file__).resolve().parents[1]
MOST_DISK_MB, MOST_MEMORY_MB, MOST_SHARE_OF_TIME = 250, 150, 0.25
HEAVY = ("torch", "numba", "llvmlite", "fairseq")
TEXT = "Initech has hired Noor away from Globex. She starts in Oslo on 3 May."
STARTS = 3  # The quickest counts, since the first may compile and read from a cold disk.


def copy_of_checkout(folder: Path) -> Path:
    """Built in place, a wheel would take along whatever an earlier build left there."""
    shutil.copytree(CHECKOUT / "pgn_fairseq", folder / "pgn_fairseq")
    for file in CHECKOUT.iterdir():
        if file.is_file():
            shutil.copy(file, folder)
    return folder


def check(checkpoint: Path, package: str | None, work: Path) -> list[tuple[bool, str]]:
    (work / "in.txt").write_text(TEXT + "\n", encoding="utf-8")
    shutil.copy(checkpoint, work / "checkpoint.pt")
    run("pgn export checkpoint.pt --output model", work)
    run("pgn generate model --input in.txt --output expected.txt", work)
    full = [first_output("pgn generate checkpoint.pt --input in.txt", work) for _ in range(STARTS)]

    for variable in ("PYTHONPATH", "PIP_COMPILE"):  # The size and the start are to be those that users get.
        os.environ.pop(variable, None)
    python, pgn = (shlex.quote(str(work / "env" / "bin" / name)) for name in ("python", "pgn"))
    run("python -m venv env", work)
    run(f"{python} -m pip install --only-binary :all: -r model/requirements.txt", work)  # So no compiler.
    package = package or str(copy_of_checkout(work / "source"))
    run(f"{python} -m pip install --no-deps {shlex.quote(package)}", work)
    size = disk_mb(work / "env")

    def printed(code: str) -> str:
        return run(f"{python} -c {shlex.quote(code)}", work).text.strip()

    heavy = printed(f"from importlib.util import find_spec; print(*filter(find_spec, {HEAVY}))")
    loaded = printed(f"import pgn_fairseq; print(pgn_fairseq.load('model').generate([{TEXT!r}])[0])")
    run(f"{pgn} generate model --input in.txt --output out.txt", work)
    run(f"{pgn} view model --input in.txt --output trace.html", work)
    expected, out, page = ((work / n).read_text("utf-8") for n in ("expected.txt", "out.txt", "trace.html"))
    light = [first_output(f"{pgn} generate model --input in.txt", work) for _ in range(STARTS)]
    (seconds, memory_mb), (full_seconds, full_mb) = min(light), min(full)
    return [
        (size < MOST_DISK_MB, f"the environment has {size:.0f} MB (limit: {MOST_DISK_MB})"),
        (not heavy, f"it has {heavy or 'none of ' + ', '.join(HEAVY)}"),
        (
            out == expected and bool(out.strip()),
            "pgn generate writes as the full install does",
        ),
        (loaded.replace("\n", " <n> ").endswith(expected.strip()), "load gives that too"),
        ("Initech" in page, "pgn view writes a page with the text"),
        (
            seconds < MOST_SHARE_OF_TIME * full_seconds,
            f"the first output takes {seconds:.2f} s, {seconds / full_seconds:.2f} of the checkpoint's "
            f"{full_seconds:.2f} (limit: {MOST_SHARE_OF_TIME})",
        ),
        (
            memory_mb < MOST_MEMORY_MB,
            f"it takes {memory_mb:.0f} MB, and the checkpoint {full_mb:.0f} (limit: {MOST_MEMORY_MB})",
        ),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    tiny = CHECKOUT / "tests" / "fixtures" / "v1" / "checkpoint.pt"
    parser.add_argument("checkpoint", nargs="?", type=Path, default=tiny, help="default: a tiny one")
    parser.add_argument("--package", help="an absolute path or a URL for pip (default: this checkout)")
    args = parser.parse_args()
    if not args.checkpoint.is_file():
        parser.error(f"{args.checkpoint} is not a file")
    with tempfile.TemporaryDirectory() as work:
        findings = check(args.checkpoint, args.package, Path(work))
    for holds, finding in findings:
        print(f"{'ok' if holds else 'FAILED':<8}{finding}")
    sys.exit(0 if all(holds for holds, _ in findings) else 1)


if __name__ == "__main__":
    main()
