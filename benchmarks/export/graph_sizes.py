"""Operators and load time of one exported call. It uses only the first release's interface, so it runs with any.

python -m benchmarks export graph_sizes [TARGET ...]
"""

import functools
import sys

import onnx_ir as ir
import onnxruntime
from onnxscript import FLOAT, INT64

import scatterfuncs as sf
from benchmarks.timing import best_times, print_table


def calls(n, e, f):
    rows, segments = (FLOAT[n, f], INT64[e, 1], FLOAT[e, f]), (FLOAT[e, f], INT64[e], INT64)
    yield "`scatter_nd`, add", sf.scatter_nd.function(reduction="add"), rows
    yield "`scatter_nd`, max", sf.scatter_nd.function(reduction="max"), rows
    yield "`segment_reduce`, mean", sf.segment_reduce.function(reduction="mean"), segments
    yield "`segment_reduce`, std", sf.segment_reduce.function(reduction="std"), segments
    yield "`segment_softmax`", sf.segment_softmax.function(), segments
    yield "`index_copy`", sf.index_copy.function(dim=0), (rows[0], segments[1], rows[2])
    yield "`tensor_scatter`", sf.tensor_scatter.function(), (FLOAT[2, n, f], FLOAT[2, e, f], INT64[2])


def cell(function, types, target):
    nodes = ir.from_proto(sf.to_model(function, *types, target=target, inline=True)).graph.all_nodes()
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    model = sf.to_model(function, *types, target=target).SerializeToString()
    seconds = best_times(
        {0: functools.partial(onnxruntime.InferenceSession, model, options)}, rounds=3, budget=0
    )
    return f"{sum(node.op_type != 'Constant' for node in nodes)} ({seconds[0] * 1e3:.1f})"


if __name__ == "__main__":
    targets = sys.argv[1:] or ["onnxruntime", "plain", "native", "portable"]
    print("Operators other than Constant, and milliseconds to load\n")
    for label, sizes in (("Fixed: 3 rows into 8 x 4", (8, 3, 4)), ("Symbolic", "NEF")):
        table = [[name, *(cell(*call, target) for target in targets)] for name, *call in calls(*sizes)]
        print_table([label, *targets], table)
