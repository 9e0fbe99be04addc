"""A kernel runs whatever has become of its cache."""

import runpy
import shutil

import numba
import pytest
import torch

from pgn_fairseq.model.kernels.jit import kernel


@pytest.fixture
def fresh_kernel(tmp_path, monkeypatch):
    """Makes the same kernel anew, as a new process would."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    source = tmp_path / "counting.py"
    source.write_text(
        "from numba import prange\ndef count(out):\n    for n in prange(3):\n        out[n] = n\n"
    )
    return lambda: kernel(runpy.run_path(str(source), run_name=__name__)["count"])


def counts(run):
    run(out := torch.zeros(3))
    return out.tolist() == [0, 1, 2]


def test_an_emptied_cache_file_is_written_anew(fresh_kernel, tmp_path):
    assert counts(fresh_kernel())
    for pattern in ("*.nbi", "*.nbc"):
        (file,) = tmp_path.rglob(pattern)
        file.write_bytes(b"")
        assert counts(fresh_kernel())
        assert file.stat().st_size
    written = file.stat().st_ino
    assert counts(fresh_kernel())
    assert file.stat().st_ino == written  # It was used, and not compiled once more.


def test_a_cache_that_cannot_be_written_is_done_without(fresh_kernel, tmp_path):
    run = fresh_kernel()
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "cache").touch()  # Permissions would not stop root.
    assert counts(run)
