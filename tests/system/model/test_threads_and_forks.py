"""A loaded model in threads and after `fork`."""

import json
import os
import subprocess
import sys

import pytest
from places import FIXTURES

DECODE = """
import json, multiprocessing, sys
from concurrent.futures import ThreadPoolExecutor
import torch
import pgn_fairseq

def decode(text):
    torch.ones(1 << 20).exp()  # A tiny model alone might never start torch's threads.
    return model.generate([text] * 3), torch.get_num_threads()

def forked():
    with multiprocessing.get_context("fork").Pool(2) as pool:
        return pool.map_async(decode, texts).get(200)

model, texts = pgn_fairseq.load(sys.argv[1]), ["Anna meets Bob in Oslo.", "Who paid 12 euros?"]
found = {}
with ThreadPoolExecutor(4) as threads:
    found["threads"] = list(threads.map(decode, texts * 4))[-2:]
found["serial"] = list(map(decode, texts))
found["forked"] = forked()
found["after the fork"] = list(map(decode, texts))
print(json.dumps(found))
"""


def python(script, *arguments, **variables):
    environment = {k: v for k, v in os.environ.items() if "OMP_" not in k} | variables
    command = [sys.executable, "-c", script, *map(str, arguments)]
    finished = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=400)
    assert finished.returncode == 0, finished.stderr[-3000:]
    return json.loads(finished.stdout)


@pytest.mark.parametrize("layer", ["default", "workqueue"])
def test_threads_and_forked_workers_give_the_serial_outputs(layer):
    variables = {"NUMBA_THREADING_LAYER": layer, "OMP_NUM_THREADS": "2"}
    found = python(DECODE, FIXTURES / "v1" / "checkpoint.pt", **variables)
    assert all(outputs[0] and threads == 2 for outputs, threads in found["serial"])
    assert found == dict.fromkeys(found, found["serial"])
