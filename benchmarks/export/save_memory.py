"""The peak memory of `sf.save`, as a multiple of the weights' size.

python -m benchmarks export save_memory [GB]
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from onnxscript import FLOAT

import scatterfuncs as sf

WIDTH = 4096
count = round(float(sys.argv[1] if len(sys.argv) > 1 else 2.2) * 1e9 / 4 / WIDTH**2)
weights = [np.random.default_rng(seed).random((WIDTH, WIDTH), np.float32) for seed in range(count)]
size, start = sum(weight.nbytes for weight in weights), time.perf_counter()


@sf.script()
def layers(x: FLOAT["N", WIDTH]):
    for weight in weights:
        x = x @ weight
    return x


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sf.save(layers, Path(folder, "layers.onnx"))
        assert Path(folder, "layers.onnx.data").stat().st_size == size
    peak, seconds = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024, time.perf_counter() - start
    print(f"{size / 1e9:.2f} GB in {seconds:.0f} s; peak, with the arrays: {peak / size:.2f} times that")
