"""What the installed onnxruntime can do, where it does not say so itself and must be tried."""

from __future__ import annotations

import functools

import numpy as np
import onnx
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as errors

from scatterfuncs.runtime.session import Session


def newest_opset() -> int:
    """The newest that onnx defines and onnxruntime loads."""
    return next(opset for opset in range(onnx.defs.onnx_opset_version(), 0, -1) if _loads(opset))


@functools.cache
def orders_int64() -> bool:
    """Whether Max is right on large int64. Release 1.23 on x86-64 takes 2**31 to be less than 0."""
    maximum = _trial(18, "(int64[8] a, int64[8] b) => (int64[8] y) { y = Max(a, b) }")
    return bool(maximum.run({"a": np.full(8, 2**31, np.int64), "b": np.zeros(8, np.int64)})[0].all())


@functools.cache
def fuses_doubles() -> bool:
    """Whether the product with a transposed float64 matrix loads. Release 1.23 fuses the two, and has no kernel."""
    return _loads(
        18, "(double[N, M] x) => (double[N, N] y) { t = Transpose<perm = [1, 0]>(x) y = MatMul(x, t) }"
    )


def fills_empty_products() -> bool:
    """Whether a batch of sums of no terms is all zeros. Unset memory may hold zeros, so no trial can tell."""
    return tuple(map(int, onnxruntime.__version__.split(".")[:2])) >= (1, 32)


def _loads(opset: int, graph: str = "(float x) => (float y) { y = Identity(x) }") -> bool:
    try:
        _trial(opset, graph)
    except (errors.Fail, errors.NotImplemented):
        return False
    return True


def _trial(opset: int, graph: str) -> Session:
    return Session(
        onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> g {graph}'), threads=1
    )
