"""Element types, seeded inputs and ways to run a model, shared by the tests."""

from collections.abc import Mapping

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from onnxscript.onnx_types import tensor_type_registry

from scatterfuncs.opsets.convert import NEWEST_OPSET
from scatterfuncs.runtime.session import Session

# The tests also run on the oldest supported releases. That onnx's evaluator ignores `mul` and mishandles empty tensors.
OLD_RELEASES = NEWEST_OPSET < 28
needs_new_releases = pytest.mark.skipif(OLD_RELEASES, reason="needs opset 28 or a fix of onnx or onnxruntime")

FLOATS = [np.dtype(t) for t in (np.float16, ml_dtypes.bfloat16, np.float32, np.float64)]
INTEGERS = [np.dtype(f"{sign}int{bits}") for bits in (8, 16, 32, 64) for sign in ("", "u")]
ELEMENT_TYPES = [np.dtype(bool), *INTEGERS, *FLOATS]
TARGETS = ["onnxruntime", "plain", "native", "portable"]


def random_values(rng, dtype, shape):
    """Integers from the type's whole range; floats whose small sums and products are exact in any order."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if dtype in INTEGERS:
        return np.asarray(rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True))
    return np.asarray(rng.choice([-2, -1, -0.5, 0.5, 1, 2], shape)).astype(dtype)


def symbolic(*arrays):
    """onnxscript types with the arrays' element types and ranks, and a name for every dimension."""
    types = [tensor_type_registry[onnx.helper.np_dtype_to_tensor_dtype(a.dtype)] for a in arrays]
    return [
        t[tuple(f"d{i}_{j}" for j in range(a.ndim))] if a.ndim else t
        for i, (t, a) in enumerate(zip(types, arrays, strict=True))
    ]


def runner(model, *, reference=False, threads=1, **options):
    """The one way in which tests run a model: on onnxruntime, or on ONNX's `reference` evaluator.

    The result takes arrays by position and gives the model's one output or a list of them. Given a mapping from
    names to arrays, it always gives a list. `options` are those of `Session`, such as `library`.
    """
    if reference and OLD_RELEASES:
        pytest.skip("the reference evaluator of this onnx has faults of its own")
    session = ReferenceEvaluator(model) if reference else Session(model, threads=threads, **options)

    def run(*arrays):
        if len(arrays) == 1 and isinstance(arrays[0], Mapping):
            with np.errstate(all="ignore"):
                return session.run(None, dict(arrays[0])) if reference else session.run(dict(arrays[0]))
        outputs = run({value.name: np.asarray(a) for value, a in zip(model.graph.input, arrays, strict=True)})
        return outputs[0] if len(outputs) == 1 else outputs

    return run


def assert_same(actual, expected):
    """The same type, shape and values, NaN included."""
    expected = np.asarray(expected)
    assert actual.dtype == expected.dtype
    if actual.shape == expected.shape and actual.tobytes() == expected.tobytes():  # ten times as fast
        return
    wide = np.float64 if expected.dtype in FLOATS else expected.dtype
    np.testing.assert_array_equal(actual.astype(wide), expected.astype(wide), strict=True)


def assert_close(actual, expected, **tolerances):
    """The same type and shape, and close values. NumPy 1's own assertion has no `strict`."""
    expected = np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(actual, expected, **tolerances)
