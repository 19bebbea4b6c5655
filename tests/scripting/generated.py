"""Scripts from generated text, for the tests that compare them with NumPy."""

import linecache
import math
import warnings

import numpy as np
import onnx
import pytest
from onnxscript import opset18 as op

import scatterfuncs as sf
from tests.support import FLOATS, runner, symbolic

needs_numpy_2 = pytest.mark.skipif(np.__version__ < "2", reason="the oracle is NumPy 2")


def define(parameters, lines, **names):
    """A Python function whose source `inspect` finds."""
    text = f"def generated({', '.join(parameters)}):\n" + "".join(f"    {line}\n" for line in lines)
    file = f"<generated {hash(text):x}>"
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    names |= {"np": np, "op": op, "sf": sf, "math": math}
    exec(compile(text, file, "exec"), names)
    return names["generated"]


def run(lines, arrays, *, fixed=True, annotated=False, **options):
    """The outputs of the exported script, with fixed or symbolic sizes, typed by annotations or at export."""
    types = symbolic(*arrays.values())
    parameters = [f"{name}: types[{i}]" if annotated else name for i, name in enumerate(arrays)]
    script = sf.script()(define(parameters, lines, types=types))
    model = sf.to_model(script, *(arrays.values() if fixed else types), **options)
    onnx.checker.check_model(model)
    results = runner(model)(*arrays.values())
    return results if isinstance(results, list) else [results]


def flattened(value):
    if isinstance(value, dict | list | tuple):
        return [
            leaf
            for item in (value.values() if isinstance(value, dict) else value)
            for leaf in flattened(item)
        ]
    return [] if value is None else [np.asarray(value)]


def in_numpy(function, *arrays):
    """The oracle: what the undecorated function gives for copies of the arrays."""
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return flattened(function(*(array.copy() for array in arrays)))


def assert_like_numpy(results, expected, labels=None, ulps=16):
    """The same types and shapes, the same integers, and floats within a few units in the last place."""
    for position, (actual, wanted) in enumerate(zip(flattened(results), expected, strict=True)):
        label = labels[position] if labels else f"output {position}"
        assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape), label
        if wanted.dtype in FLOATS:
            step = ulps * float(np.finfo(wanted.dtype).eps)
            np.testing.assert_allclose(actual.astype(float), wanted.astype(float), step, step, err_msg=label)
        else:
            np.testing.assert_array_equal(actual, wanted, err_msg=label)


def exported(function, *arrays, fixed=False, **options):
    model = sf.to_model(sf.script()(function), *(arrays if fixed else symbolic(*arrays)), **options)
    onnx.checker.check_model(model, full_check=True)
    return model


def check(function, *calls, ulps=16, **options):
    """One export gives NumPy's results for the arrays of each of `calls`. Returns the model."""
    model = exported(function, *calls[0], **options)
    run = runner(model)
    for arrays in calls:
        assert_like_numpy(run(*arrays), in_numpy(function, *arrays), ulps=ulps)
    return model


def operators(model):
    """The operators of an export's main graph, other than Constant."""
    return [node.op_type for node in model.graph.node if node.op_type != "Constant"]
