"""The twins of `functions/promotion.py`, for any rank. Each `value` is 2."""

import ml_dtypes
import numpy as np
from onnx.numpy_helper import from_array
from onnxscript import DOUBLE, INT64, opset18 as op, script

# A float type is told by how many of the steps above 1 it resolves. Plain onnxscript would round these to float32.
TYPES = [ml_dtypes.finfo(dtype) for dtype in (ml_dtypes.bfloat16, np.float16, np.float32, np.float64)]
ABOVE_ONE = from_array(np.array([1 + float(info.eps) for info in TYPES]))
EPSILONS = from_array(np.array([0, *(float(info.eps) for info in TYPES)]))
HIGHEST = from_array(np.array([0, *(float(info.max) for info in TYPES)]))
LOWEST = from_array(np.array([0, *(float(info.min) for info in TYPES)]))
MINUS_INFINITY = -np.inf


@script()
def full_like(x):
    return op.Expand(op.CastLike(2, x), op.Shape(x))


@script()
def zeros_like(x):
    return op.Expand(op.CastLike(0, x), op.Shape(x))


@script()
def ones_like(x):
    return op.Expand(op.CastLike(1, x), op.Shape(x))


@script()
def lowest_like(x):
    """For a float type."""
    held = op.Cast(op.CastLike(op.Constant(value=ABOVE_ONE), x), to=DOUBLE.dtype)
    kind = op.ReduceSum(op.Cast(held > op.CastLike(1, held), to=INT64.dtype), keepdims=0)
    return op.CastLike(op.Gather(op.Constant(value=LOWEST), kind), x)


@script()
def highest_like(x):
    """For a float type."""
    held = op.Cast(op.CastLike(op.Constant(value=ABOVE_ONE), x), to=DOUBLE.dtype)
    kind = op.ReduceSum(op.Cast(held > op.CastLike(1, held), to=INT64.dtype), keepdims=0)
    return op.CastLike(op.Gather(op.Constant(value=HIGHEST), kind), x)


@script()
def epsilon_like(x):
    held = op.Cast(op.CastLike(op.Constant(value=ABOVE_ONE), x), to=DOUBLE.dtype)
    kind = op.ReduceSum(op.Cast(held > op.CastLike(1, held), to=INT64.dtype), keepdims=0)
    return op.CastLike(op.Gather(op.Constant(value=EPSILONS), kind), x)


@script()
def identity_like(x):
    """For `max` and a float type."""
    return op.CastLike(MINUS_INFINITY, x)


@script()
def add_scalar(x):
    return x + op.CastLike(2, x)


@script()
def mul_scalar(x):
    return x * op.CastLike(2, x)


@script()
def div_scalar(x):
    return x / op.CastLike(2, x)


@script()
def equal_scalar(x):
    return x == op.CastLike(2, x)


@script()
def fill_where(condition, x):
    return op.Where(condition, op.CastLike(2, x), x)
