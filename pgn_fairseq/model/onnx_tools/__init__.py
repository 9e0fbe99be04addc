"""Opening a graph in ONNX Runtime."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from pgn_fairseq.errors import PgnError

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

# A tensor that lies in another file has the key "location". Protobuf puts a string's length before it, so the
# byte before this key is 8, or 0 if the length is padded. That tells it from a name that holds the word.
_KEY_OF_A_FILE = re.compile(rb"location(?<=[\x08\x00]location)")


def open_session(graph: bytes, axes: Mapping[str, int] | None = None) -> "InferenceSession":
    """It runs in the caller's thread, so it is safe in threads and after a fork, and waits for no core.

    `axes` fixes the lengths of named axes.
    """
    import onnxruntime

    # A program that imported onnxruntime before pgn_fairseq has its telemetry running. This keeps our graphs
    # out of the reports. It is also the only switch for the builds that report through Windows.
    onnxruntime.disable_telemetry_events()
    _refuse_other_files(graph)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    options.enable_mem_pattern = False  # It would keep a plan for each length of source.
    # The next level only rearranges convolutions, and on 1.24 to 1.30 it crashes on the decoder's step.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    for name, length in (axes or {}).items():
        options.add_free_dimension_override_by_name(name, length)
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def _refuse_other_files(graph: bytes) -> None:
    """A graph may take its weights from any file. Ours never do, and a stranger's must not.

    ONNX Runtime can confine such files to a folder, but up to 1.26 an absolute path gets past that.
    """
    if key := _KEY_OF_A_FILE.search(graph):
        # The file's name follows the key, after one byte for its tag and one for its length.
        length = int.from_bytes(graph[key.end() + 1 : key.end() + 2], "little")
        name = graph[key.end() + 2 : key.end() + 2 + length].decode(errors="replace")
        raise PgnError(
            f"this model would read the file {name!r}, so pgn_fairseq did not write it. "
            "Get the model again, from a source that you trust."
        )
