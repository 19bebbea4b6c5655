"""How long exports and rewrites of many like calls take, beside another checkout of this project.

python -m benchmarks export durations OTHER_CHECKOUT [--layers 20] [--scatters 30] [--many 1000]

Each time is the best of three fresh processes. A process first does the job for one call of other sizes, so that
imports and scripting the library are not counted, but nothing that it derived from shapes can be reused.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
from onnxscript import FLOAT, INT64

import scatterfuncs as sf


def export_layers(count, width):
    weights = [np.random.default_rng(seed).random((width, width), np.float32) for seed in range(count)]

    @sf.script()
    def layers(x: FLOAT["N", width], source: INT64["E"], target: INT64["E"]):
        for weight in weights:
            x = x + sf.segment_reduce(x[source], target, x.shape[0], reduction="mean") @ weight
        return x

    sf.to_model(layers)


def rewrite_scatters(count, width):
    nodes = "\n".join(f'x{i + 1} = ScatterND <reduction = "add"> (x{i}, index, rows)' for i in range(count))
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["" : 18]>
        chain (float[N, {width}] x0, int64[E, 1] index, float[E, {width}] rows) => (float[N, {width}] x{count})
        {{ {nodes} }}""")
    assert sf.rewrite(model) != model


JOBS = {job.__name__: job for job in (export_layers, rewrite_scatters)}


def measure(name, count):
    JOBS[name](1, 48)
    start = time.perf_counter()
    JOBS[name](count, 64)
    print(time.perf_counter() - start)


def seconds(checkout, name, count, repeats=3):
    code = f"import durations; durations.measure({name!r}, {count})"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(checkout), str(Path(__file__).parent)])}
    command = [sys.executable, "-P", "-c", code]
    return min(float(subprocess.check_output(command, env=environment)) for _ in range(repeats))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("other", type=Path, help="the root of the checkout to compare with")
    parser.add_argument("--layers", type=int, default=20)
    parser.add_argument("--scatters", type=int, default=30)
    parser.add_argument("--many", type=int, default=1000, help="scatters in a run of this checkout alone")
    arguments, here = parser.parse_args(), Path(__file__).parents[2]
    if not (arguments.other / "scatterfuncs").is_dir():
        parser.error(f"other must be a checkout of scatterfuncs; got {arguments.other}")
    for name, count in (("export_layers", arguments.layers), ("rewrite_scatters", arguments.scatters)):
        ours, theirs = (seconds(checkout, name, count) for checkout in (here, arguments.other))
        print(f"{name}, {count}: {ours:.2f} s against {theirs:.2f} s, {theirs / ours:.1f} times as fast")
    print(f"rewrite_scatters, {arguments.many}: {seconds(here, 'rewrite_scatters', arguments.many, 1):.1f} s")


if __name__ == "__main__":
    main()
