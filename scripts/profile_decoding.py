"""Where an exported model's time goes, on the texts and settings of benchmark_serving.py.

    python scripts/profile_decoding.py SAMSUM_FOLDER/test.json.gz EXPORTED_FOLDER [--operators]

Times are CPU times of one thread. --operators also lists the step's operators, by ONNX Runtime's profiler.
"""

import argparse
import json
import os
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import wraps
from itertools import islice
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmark_serving import SEARCH

import pgn_fairseq
from pgn_fairseq.data.tables.reading import read_texts
from pgn_fairseq.decoding import token_search
from pgn_fairseq.decoding.backends import onnx_backend
from pgn_fairseq.decoding.model import Model

ROUNDS = 5


class Stopwatch:
    """Each stage's own time, without that of the stages inside it."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self._inner = 0.0

    def timed(self, name: Callable[..., str] | str, function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def call(*arguments: Any, **options: Any) -> Any:
            outer, self._inner, start = self._inner, 0.0, time.thread_time()
            result = function(*arguments, **options)
            spent, stage = time.thread_time() - start, name if isinstance(name, str) else name(*arguments)
            self.seconds[stage] = self.seconds.get(stage, 0.0) + spent - self._inner
            self._inner = outer + spent
            return result

        return call


def stages(model: Model, calls: list[list[str]]) -> dict[str, float]:
    """The seconds of each stage in the fastest round."""
    import onnxruntime

    def graph_name(session: Any, names: list[str], inputs: dict[str, Any]) -> str:
        return "The step's graph" if "parents" in inputs else "The encoder's graph"

    places: list[tuple[object, str, Callable[..., str] | str]] = [
        (onnxruntime.InferenceSession, "run", graph_name),
        (onnxruntime.InferenceSession, "run_with_iobinding", "The step's graph"),
        (onnx_backend.OnnxBackend, "start", "Feeding the graphs"),
        (onnx_backend._OnnxDecoder, "step", "Feeding the graphs"),
        (token_search, "search", "The search and its rules"),
        (Model, "generate", "Tokenizing, spelling and warnings"),
    ]
    rounds = []
    for _ in range(ROUNDS):
        watch = Stopwatch()
        for owner, attribute, name in places:
            patch.object(owner, attribute, watch.timed(name, getattr(owner, attribute))).start()
        for texts in calls:
            model.generate(texts, **SEARCH)
        patch.stopall()
        rounds.append(watch.seconds)
    return min(rounds, key=lambda seconds: sum(seconds.values()))


def operators(folder: Path, calls: list[list[str]]) -> Counter[str]:
    """The microseconds of each of the step's operators."""
    import onnxruntime

    sessions: list[Any] = []
    open_session = onnxruntime.InferenceSession
    with tempfile.TemporaryDirectory() as scratch:

        def profiled(graph: bytes, options: Any, **others: Any) -> Any:
            options.enable_profiling, options.profile_file_prefix = True, f"{scratch}/{len(sessions)}"
            sessions.append(open_session(graph, options, **others))
            return sessions[-1]

        with patch.object(onnxruntime, "InferenceSession", profiled):
            model = pgn_fairseq.load(folder)
            for texts in calls:
                model.generate(texts, **SEARCH)
        files = [session.end_profiling() for session in sessions]
        events = json.loads(Path(files[-1]).read_text(encoding="utf-8"))
    spent: Counter[str] = Counter()
    for event in events:
        if event["cat"] == "Node":
            spent[f"{event['args']['op_name']} {event['args']['node_index']}"] += event["dur"]
    return spent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", help="SAMSum's test file")
    parser.add_argument("model", type=Path)
    parser.add_argument("--texts", type=int, default=64)
    parser.add_argument("--operators", action="store_true")
    args = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    texts = list(islice(read_texts(args.table, "dialogue"), args.texts))
    model = pgn_fairseq.load(args.model)
    alone, batched = stages(model, [[text] for text in texts]), stages(model, [texts])
    print("| Ms a text | One text at a time | In batches |\n|---|---|---|")
    for stage in sorted(alone, key=alone.__getitem__, reverse=True):
        print(
            f"| {stage} | {1000 * alone[stage] / len(texts):.2f} | {1000 * batched[stage] / len(texts):.2f} |"
        )
    print(
        "| All | "
        + " | ".join(f"{1000 * sum(times.values()) / len(texts):.2f}" for times in (alone, batched))
        + " |"
    )
    if args.operators:
        print("\n| Operator | Microseconds a text, in batches |\n|---|---|")
        for name, microseconds in operators(args.model, [texts]).most_common(25):
            print(f"| {name} | {microseconds / len(texts):.0f} |")


if __name__ == "__main__":
    main()
