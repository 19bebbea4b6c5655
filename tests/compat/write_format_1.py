"""Wrote `format_1.tar.xz`. It is kept to say what the archive holds, and must be run with commit 57b593e installed.

For each model `NAME.onnx`, `NAME.npz` has inputs by name and the outputs `output_0`, ... that 57b593e gave.
"""

import io
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import onnxscript
from onnxscript import FLOAT, INT16, INT64, opset15, opset18 as op

import scatterfuncs as sf

TARGETS = ("onnxruntime", "native", "portable")
add_rows = sf.scatter_nd.function(reduction="add")
strongest = sf.segment_reduce.function(reduction="max")
rng = np.random.default_rng(0)


def values(*shape, dtype=np.float32):
    return rng.integers(-4, 5, shape).astype(dtype)


@sf.script()
def network(x: FLOAT["N", 32], source: INT64["E"], target: INT64["E"]):
    """Two calls that share a sort and fuse their Gathers, and one with a constant index."""
    mean = sf.segment_reduce(op.Gather(x, source), target, op.Shape(x, end=1), reduction="mean")
    total = sf.scatter_nd(x, op.Unsqueeze(target, [1]), op.Gather(x, source), reduction="add")
    return mean, total, sf.index_add(x, [2, 0, 2], x[:3], dim=0)


@onnxscript.script()
def unprepared(data: FLOAT["N", 32], index: INT64["E"], rows: FLOAT["E", 32]) -> FLOAT["N", 32]:
    return add_rows(strongest(rows, index, op.Shape(data, end=1)), op.Unsqueeze(index, [1]), rows)


@onnxscript.script(default_opset=opset15)
def unprepared_int16(data: INT16[10], index: INT64["E", 1], steps: INT16["E"]) -> INT16[10]:
    return add_rows(data, index, steps)


@sf.script()
def every_family(x: FLOAT[6, 4], index: INT64[5], rows: FLOAT[5, 4]):
    wide = op.Expand(op.Unsqueeze(index, [1]), [5, 4])
    return (
        sf.scatter_elements(x, wide, rows, reduction="min"),
        sf.tensor_scatter(op.Unsqueeze(x, [0]), op.Unsqueeze(rows, [0]), [3], mode="circular"),
        sf.segment_softmax(rows, index, 6),
        sf.segment_argmax(rows, index, 6),
        sf.xla_scatter(x, index, rows, dims=sf.ScatterDims((1,), (0,), (0,), 1), reduction="mul"),
        sf.index_put(x, (index,), rows, accumulate=True),
        sf.index_copy(x, index, rows, dim=0),
        sf.slice_scatter(x, rows, start=1),
        sf.full_like(x, value=0.1),
    )


def foreign():
    return onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 18]>
        foreign (float[N, 32] data, int64[E, 1] index, float[E, 32] rows) => (float[N, 32] out) {
            out = ScatterND <reduction = "add"> (data, index, rows)
        }""")


def models():
    """Each name, model and inputs. 5,000 rows of 32 reach the sorted strategy."""
    edges = rng.integers(0, 50, (2, 5000))
    graph = [values(50, 32), *edges]
    rows = [values(50, 32), edges[0][:, None], values(5000, 32)]
    for target in TARGETS:
        yield f"network_{target}", sf.to_model(network, target=target), graph
        yield f"network_{target}_inlined", sf.to_model(network, target=target, inline=True), graph
    yield "network_opset_13", sf.to_model(network, opset=13), graph
    yield "network_unprepared", network.to_model_proto(), graph
    yield "unprepared", unprepared.to_model_proto(), [rows[0], edges[0], rows[2]]
    steps = [values(10, dtype=np.int16), edges[0][:9, None] % 10, values(9, dtype=np.int16)]
    yield "unprepared_int16", unprepared_int16.to_model_proto(), steps
    halves = [rows[0].astype(np.float16), rows[1][:40], rows[2][:40].astype(np.float16)]
    yield "variant_float16", sf.to_model(add_rows, *halves), halves
    yield "variant_native", sf.to_model(add_rows, *rows, target="native"), rows
    yield "every_family", sf.to_model(every_family), [values(6, 4), np.array([1, 4, 1, 0, 1]), values(5, 4)]
    yield "rewritten", sf.rewrite(foreign()), rows


def main(archive):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, model, arrays in models():
            onnx.save(model, folder / f"{name}.onnx")
            feeds = {value.name: array for value, array in zip(model.graph.input, arrays, strict=True)}
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = 1
            runnable = sf.prepare(model) if "unprepared" in name else model
            outputs = onnxruntime.InferenceSession(runnable.SerializeToString(), options).run(None, feeds)
            np.savez(folder / f"{name}.npz", **feeds, **{f"output_{i}": x for i, x in enumerate(outputs)})
        names = ["scatter_nd(reduction=add)", "segment_reduce(reduction=max)"]
        command = [sys.executable, "-m", "scatterfuncs", "export", "--functions", *names]
        subprocess.run([*command, "-o", folder / "functions.onnx"], check=True)
        overwriting = foreign()
        del overwriting.graph.node[0].attribute[:]
        sf.compare(foreign(), overwriting).counterexample.save(folder / "counterexample.npz")
        with tarfile.open(archive, "w:xz", preset=9) as tar:
            for path in sorted(folder.iterdir()):
                entry = tarfile.TarInfo(path.name)
                entry.size = path.stat().st_size
                tar.addfile(entry, io.BytesIO(path.read_bytes()))


if __name__ == "__main__":
    main(Path(__file__).with_name("format_1.tar.xz"))
