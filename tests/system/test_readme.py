"""The README's first run, as written."""

import os
import re
import subprocess
import sys
from pathlib import Path

from places import ROOT


def test_the_first_run_prints_what_the_readme_shows(tmp_path):
    section = (ROOT / "README.md").read_text(encoding="utf-8").split("## A first run")[1].split("\n## ")[0]
    blocks = re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL)
    assert [language for language, _ in blocks] == ["sh", "text", "sh", "python"]
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    settings = {
        **os.environ,
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "OMP_NUM_THREADS": "1",
    }
    printed = ""
    for language, code in blocks:
        if language == "text":
            assert printed.endswith(code)
            continue
        command = ["bash", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
        printed = subprocess.check_output(command, cwd=tmp_path, env=settings, encoding="utf-8")
    assert "Zsófia" in (tmp_path / "trace.html").read_text(encoding="utf-8")
