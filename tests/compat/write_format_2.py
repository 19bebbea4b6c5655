"""Wrote `format_2.tar.xz`. It is kept to say what the archive holds, and must be run with commit 0cfe69e installed.

For each model `NAME.onnx`, `NAME.npz` has inputs by name and the outputs `output_0`, ... that 0cfe69e gave.
The models named `marked_*` hold scripts whose types and ranks were still open, with the marks that say so.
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
from onnxscript import BOOL, DOUBLE, FLOAT, INT8, INT32, INT64, opset18 as op

import scatterfuncs as sf

TARGETS = ("onnxruntime", "plain", "native", "portable")
add_rows = sf.scatter_nd.function(reduction="add")
strongest = sf.segment_reduce.function(reduction="max")
rng = np.random.default_rng(0)


def values(*shape, dtype=np.float32):
    return rng.integers(-4, 5, shape).astype(dtype)


WEIGHTS = values(4, 32)


@sf.script()
def network(x: FLOAT["N", 32], source: INT64["E"], target: INT64["E"]):
    """Two calls that share a sort and fuse their Gathers, and one with a constant index."""
    mean = sf.segment_reduce(x[source], target, x.shape[0], reduction="mean")
    return mean, x.at[target].add(x[source]), sf.index_add(x, [2, 0, 2], x[:3], dim=0)


@onnxscript.script()
def unprepared(data: FLOAT["N", 32], index: INT64["E"], rows: FLOAT["E", 32]) -> FLOAT["N", 32]:
    return add_rows(strongest(rows, index, op.Shape(data, end=1)), op.Unsqueeze(index, [1]), rows)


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


@sf.script()
def masks(x, mask):
    return x * mask + (x > 0), x * (x > 1) - 1, 1 - mask


@sf.script()
def by_rank(x):
    if x.ndim == 2:
        y = op.Transpose(x, perm=[1, 0]) + 1
    else:
        y = x - 1
    return y


@sf.script()
def by_text(x, mode: str = "double"):
    if mode == "double":
        y = x * 2
    else:
        y = x + 100
    return y


@sf.script()
def choice(x, y):
    return x if x > y else y * 2


@sf.script()
def sizes(x):
    return x * (x.shape[0] / x.shape[1]), x + x.shape[0]


@sf.script()
def remainder(x, y):
    return x % y, x // y, x % 3


@sf.script()
def scaled(x, factor: float = 0.1):
    return x * factor


@sf.script()
def truthy(x, count):
    if count:
        y = x + 1
    else:
        y = x - 1
    return y


@sf.script()
def subscripts(x, index):
    y = x[index, 1:] * 2
    z = x.at[index].add(1)
    z[0, ::2] = 7
    z[x > 2] = -1
    return y, z, x[::-1, None, 0], x.at[index, index % 4].max(3)


@sf.script()
def weighted(x):
    return op.MatMul(x, WEIGHTS) + 1


@sf.script()
def nested(x, mask):
    total = by_rank(x)
    for _ in range(3):
        total = total + by_rank(x * mask)
    return total


@onnxscript.script()
def marked_masks(
    x: FLOAT[6, 4], n: INT32[6, 4], mask: BOOL[6, 4]
) -> tuple[FLOAT[6, 4], FLOAT[6, 4], INT64[6, 4], INT32[6, 4], INT32[6, 4], INT64[6, 4]]:
    a, b, c = masks(x, mask)
    d, e, f = masks(n, mask)
    return a, b, c, d, e, f


@onnxscript.script()
def marked_branches(
    x: FLOAT[6, 4], v: FLOAT[5], w: FLOAT[5], count: INT64
) -> tuple[FLOAT[4, 6], FLOAT[5], FLOAT[5], FLOAT[5], FLOAT[5], FLOAT[5]]:
    return by_rank(x), by_rank(v), by_text(v), by_text(v, mode="shift"), choice(v, w), truthy(v, count)


@onnxscript.script()
def marked_sizes(
    x: FLOAT["N", 4], n: INT64["N", 4], s: INT8["N", 4]
) -> tuple[FLOAT["N", 4], FLOAT["N", 4], INT64["N", 4], INT64["N", 4], INT8["N", 4], INT8["N", 4]]:
    a, b = sizes(x)
    c, d = sizes(n)
    e, f = sizes(s)
    return a, b, c, d, e, f


@onnxscript.script()
def marked_numbers(
    x: DOUBLE[5], y: DOUBLE[5], n: INT64[5], m: INT64[5]
) -> tuple[DOUBLE[5], DOUBLE[5], DOUBLE[5], DOUBLE[5], DOUBLE[5], INT64[5], INT64[5], INT64[5]]:
    a, b, c = remainder(x, y)
    d, e, f = remainder(n, m)
    return a, b, c, scaled(x), scaled(x, factor=0.3), d, e, f


@onnxscript.script()
def marked_subscripts(
    x: FLOAT[6, 4], index: INT64[5]
) -> tuple[FLOAT[5, 3], FLOAT[6, 4], FLOAT[6, 1], FLOAT[6, 4]]:
    a, b, c, d = subscripts(x, index)
    return a, b, c, d


@onnxscript.script()
def marked_nested(x: FLOAT[6, 4], mask: BOOL[6, 4]) -> tuple[FLOAT[4, 6], FLOAT[6, 32]]:
    return nested(x, mask), weighted(x)


def foreign():
    return onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 18]>
        foreign (float[N, 32] data, int64[E, 1] index, float[E, 32] rows) => (float[N, 32] out) {
            out = ScatterND <reduction = "add"> (data, index, rows)
        }""")


def marked():
    """Each plain onnxscript function that calls scripts, and its inputs."""
    x, mask, index = values(6, 4), values(6, 4) > 0, np.array([1, 4, 1, 0, 1])
    whole, divisors = np.array([-7, 7, -1, 5, 0]), np.array([2, -2, 3, -3, 4])
    yield marked_masks, [x, x.astype(np.int32), mask]
    yield marked_branches, [x, values(5), values(5), np.array(2)]
    yield marked_sizes, [x, x.astype(np.int64), x.astype(np.int8)]
    yield marked_numbers, [whole + 0.5, divisors * 1.0, whole, divisors]
    yield marked_subscripts, [x, index]
    yield marked_nested, [x, mask]


def models(functions):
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
    halves = [rows[0].astype(np.float16), rows[1][:40], rows[2][:40].astype(np.float16)]
    yield "variant_float16", sf.to_model(add_rows, *halves), halves
    yield "variant_native", sf.to_model(add_rows, *rows, target="native"), rows
    yield "every_family", sf.to_model(every_family), [values(6, 4), np.array([1, 4, 1, 0, 1]), values(5, 4)]
    yield "rewritten", sf.rewrite(foreign()), rows
    for function, arrays in marked():
        model = function.to_model_proto()
        yield function.name, model, arrays
        # The same graph, with the functions copied from the file as another tool would.
        del model.functions[:]
        model.functions.extend(functions.functions)
        imported = {entry.domain for entry in model.opset_import}
        model.opset_import.extend(entry for entry in functions.opset_import if entry.domain not in imported)
        yield f"{function.name}_from_file", model, arrays


def export_functions(path, *names):
    subprocess.run(
        [sys.executable, "-m", "scatterfuncs", "export", "--functions", *names, "-o", path], check=True
    )
    return onnx.load(path)


def main(archive):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        export_functions(
            folder / "functions.onnx", "scatter_nd(reduction=add)", "segment_reduce(reduction=max)"
        )
        scripts = [
            masks,
            by_rank,
            by_text,
            choice,
            sizes,
            remainder,
            scaled,
            truthy,
            subscripts,
            weighted,
            nested,
        ]
        functions = export_functions(folder / "scripts.onnx", *(f"{__file__}:{s.name}" for s in scripts))
        for name, model, arrays in models(functions):
            onnx.save(model, folder / f"{name}.onnx")
            feeds = {value.name: array for value, array in zip(model.graph.input, arrays, strict=True)}
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = 1
            runnable = sf.prepare(model) if "unprepared" in name or "marked" in name else model
            outputs = onnxruntime.InferenceSession(runnable.SerializeToString(), options).run(None, feeds)
            np.savez(folder / f"{name}.npz", **feeds, **{f"output_{i}": x for i, x in enumerate(outputs)})
        overwriting = foreign()
        del overwriting.graph.node[0].attribute[:]
        sf.compare(foreign(), overwriting).counterexample.save(folder / "counterexample.npz")
        with tarfile.open(archive, "w:xz", preset=9) as tar:
            for path in sorted(folder.iterdir()):
                entry = tarfile.TarInfo(path.name)
                entry.size = path.stat().st_size
                tar.addfile(entry, io.BytesIO(path.read_bytes()))


if __name__ == "__main__":
    main(Path(__file__).with_name("format_2.tar.xz"))
