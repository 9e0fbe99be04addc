import subprocess
import sys

from places import ROOT


def test_the_gpu_check_runs_on_a_cpu_and_prints_one_table(tmp_path):
    command = [sys.executable, ROOT / "scripts" / "check_gpu.py", "--device", "cpu"]
    finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert not finished.returncode, finished.stdout + finished.stderr[-4000:]
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in finished.stdout.splitlines()[4:]]
    assert [(name, verdict) for name, _, verdict in rows] == [
        ("device tests", "ok"),
        ("short training, fp32", "ok"),
        ("training, batch 2, fp32", ""),
        ("decoding, batch 2", ""),
    ]
    assert "1 passed" in rows[0][1] and all(figures.endswith(" times") for _, figures, _ in rows[2:])
    assert not list(tmp_path.iterdir())
