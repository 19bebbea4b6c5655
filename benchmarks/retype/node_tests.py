"""Convert each float model of the onnx package's node tests, and count those that still load and stay close.

python -m benchmarks retype node_tests
"""

import collections
import copy
import warnings

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

import scatterfuncs as sf
from benchmarks.literals.node_tests import as_feed
from benchmarks.timing import print_table
from scatterfuncs.runtime.session import Session

ROUNDING = {"float16": 1e-2, "bfloat16": 5e-2, "float32": 1e-4, "float64": 1e-4}
TOLERANCES = {to: ROUNDING[to] for to in ("float16", "bfloat16", "float64")}
FLOATS = {onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE, onnx.TensorProto.FLOAT16}


def run(model, feeds):
    onnx.checker.check_model(model, full_check=True)
    return Session(model, threads=1).run(copy.deepcopy(feeds))  # BatchNormalization writes to its inputs


def is_close(actual, expected, tolerance):
    if isinstance(expected, list):
        return len(actual) == len(expected) and all(
            is_close(*pair, tolerance) for pair in zip(actual, expected, strict=True)
        )
    if not isinstance(expected, np.ndarray) or expected.dtype.name not in ROUNDING:
        return np.array_equal(actual, expected)
    tolerance = max(tolerance, ROUNDING[expected.dtype.name])
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    return actual.shape == expected.shape and np.allclose(actual, expected, 0, tolerance * scale, True)


def main():
    counts = {to: collections.Counter() for to in TOLERANCES}
    for case in collect_testcases(None):
        ends = (*case.model.graph.input, *case.model.graph.output)
        if FLOATS.isdisjoint(value.type.tensor_type.elem_type for value in ends):
            continue
        feeds = {
            v.name: as_feed(x) for v, x in zip(case.model.graph.input, case.data_sets[0][0], strict=True)
        }
        try:
            expected = run(case.model, feeds)
        except Exception:
            continue
        for to, tolerance in TOLERANCES.items():
            counts[to]["models"] += 1
            try:
                actual = run(sf.retype(case.model, to, keep_io_types=True), feeds)
            except Exception as error:
                print(f"{case.name}, {to}: {type(error).__name__}: {' '.join(str(error).split())[:200]}")
                continue
            counts[to]["run"] += 1
            if is_close(actual, expected, tolerance):
                counts[to]["close"] += 1
            else:
                print(f"{case.name}, {to}: not close")
    print_table(["To", "Models", "Valid and run", "Close"], [[to, *c.values()] for to, c in counts.items()])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
