"""Wrote `format_3.tar.xz`. It is kept to say what the archive holds, and must be run with commit 11e0532 installed.

For each model `NAME.onnx`, `NAME.npz` has inputs by name and the outputs `output_0`, ... that 11e0532 gave.
The inlined models have notes in their nodes' doc strings.
"""

import io
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxscript import DOUBLE, FLOAT, INT64
from write_format_2 import TARGETS, add_rows, every_family, export_functions, foreign, network, rng, values

import scatterfuncs as sf


@sf.script()
def in_numpy(x: DOUBLE["N", 4], keys: INT64["N"], grid: FLOAT[30, 30], cells: INT64["E", 2]):
    """The primitives that sort, group and number rows, and a loop."""
    groups, inverse = np.unique(keys, return_inverse=True)
    sums = np.zeros((len(groups), 4))
    np.add.at(sums, inverse, x)
    for _ in range(len(groups)):
        sums = sums / 2 + 1
    return sums, np.argsort(x, 0, kind="stable"), grid.at[cells[:, 0], cells[:, 1]].add(1)


def models():
    """Each name, model and inputs. 5,000 rows of 32 reach the sorted strategy."""
    edges = rng.integers(0, 50, (2, 5000))
    rows = [values(50, 32), edges[0][:, None], values(5000, 32)]
    table = [values(9, 4, dtype=float), values(9, dtype=int), values(30, 30), rng.integers(0, 30, (400, 2))]
    for function, arrays, targets in [
        (network, [values(50, 32), *edges], (*TARGETS, "kernels")),
        (every_family, [values(6, 4), np.array([1, 4, 1, 0, 1]), values(5, 4)], ["kernels"]),
        (in_numpy, table, ["onnxruntime", "kernels"]),
    ]:
        for target in targets:
            yield f"{function.name}_{target}", sf.to_model(function, target=target), arrays
            yield (
                f"{function.name}_{target}_inlined",
                sf.to_model(function, target=target, inline=True),
                arrays,
            )
    yield "variant_native", sf.to_model(add_rows, *rows, target="native"), rows
    yield "rewritten", sf.rewrite(foreign()), rows


def main(archive):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        export_functions(folder / "functions.onnx", "scatter_nd(reduction=add)")
        for name, model, arrays in models():
            onnx.save(model, folder / f"{name}.onnx")
            feeds = {value.name: array for value, array in zip(model.graph.input, arrays, strict=True)}
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = 1
            outputs = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)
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
    main(Path(__file__).with_name("format_3.tar.xz"))
