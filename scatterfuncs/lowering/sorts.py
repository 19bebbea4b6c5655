"""Rules for `sort_order`, whose definition counts on a TopK that keeps ties in order and takes an empty batch."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np
import onnx_ir as ir
from onnx_ir import DataType

from scatterfuncs.limits import INT64_MAX
from scatterfuncs.lowering.builder import Call, FoldingBuilder
from scatterfuncs.lowering.rows import count_to

_EXACT_COUNT = 2**24
_INT64, _FLOAT = int(DataType.INT64), int(DataType.FLOAT)


def sort_any_batch(build: FoldingBuilder, call: Call) -> ir.Value:
    return _any_batch(build, call, lambda values: build.inline(call.definition, [values])[0])


def sort_without_ties(build: FoldingBuilder, call: Call) -> ir.Value:
    return _any_batch(build, call, lambda values: _sort_twice(build, values, call.options["axis"]))


def _any_batch(build: FoldingBuilder, call: Call, sort: Callable[[ir.Value], ir.Value]) -> ir.Value:
    """onnxruntime 1.23 divides by zero on no rows, unless they have no length either. So they are cut to none."""
    (values,), axis = call.inputs, call.options["axis"]
    shape = build[values].shape
    if build[values].size == 0:
        return build.Expand(0, build.Shape(values))
    if shape and all(isinstance(size, int) for at, size in enumerate(shape) if at != axis % len(shape)):
        return sort(values)
    end = build.Reshape(build.Size(values), [1])
    rest = build.Cast(build.Slice(values, end, [INT64_MAX], [axis]), to=_INT64)
    return build.Concat(sort(build.Slice(values, [0], end, [axis])), rest, axis=axis)


def _sort_twice(build: FoldingBuilder, values: ir.Value, axis: int) -> ir.Value:
    """For back ends whose TopK gives ties in any order. A second sort, of distinct keys, orders each run of ties.

    Those keys reach the square of the length. Where 32 bits overflow, the first sort stands: the values rise, and
    ties are in the back end's order.
    """
    dtype, shape = build[values].dtype, build[values].shape
    assert dtype is not None
    axis, length = (axis % len(shape), shape[axis]) if shape else (axis, None)
    if dtype.bitwidth < 32:
        dtype = DataType.FLOAT if dtype.is_floating_point() else DataType.INT32
    keys = values = build.Cast(values, to=int(dtype))
    count, rising = build.Gather(build.Shape(keys), [axis]), {"axis": axis, "largest": 0}
    if is_float := dtype.is_floating_point():
        # TopK has no place for NaN, nor WebGPU's for the largest number and beyond. They tie until the second sort.
        largest = np.array(dtype.max, dtype.numpy())
        highest = build.constant(np.array(np.nextafter(largest, -largest)))
        keys = build.Where(build.Less(values, highest), values, highest)
        bounds = highest, build.constant(largest), values  # only NaN is not at most itself
        beyond = [build.Cast(build.Not(build.LessOrEqual(values, bound)), to=_INT64) for bound in bounds]
        places = functools.reduce(build.Add, beyond)
    ordered, rough = build.node("TopK", [keys, count], rising, outputs=2)
    before = build.Gather(ordered, build.Max(build.Sub(count_to(build, count), 1), 0), axis=axis)
    # Some back ends compare integers as floats, but subtract them exactly.
    pair = (ordered, before) if is_float else (build.Sub(ordered, before), build.constant(0, dtype))
    is_short = isinstance(length, int) and length <= _EXACT_COUNT  # tract's CumSum takes only floats
    steps = build.Cast(build.Not(build.Equal(*pair)), to=_FLOAT if is_short else _INT64)
    runs = build.Cast(build.CumSum(steps, axis), to=_INT64)
    ranks = build.Add(runs, build.GatherElements(places, rough, axis=axis)) if is_float else runs
    _, moves = build.node("TopK", [build.Add(build.Mul(ranks, count), rough), count], rising, outputs=2)
    order = build.GatherElements(rough, moves, axis=axis)
    if isinstance(length, int) and (length + 3) * length <= 2**31:
        return order
    strays = build.Not(build.Equal(build.GatherElements(runs, moves, axis=axis), runs))
    overflows = build.Greater(
        build.ReduceSum(build.Cast(strays, to=_FLOAT), [axis]), build.constant(0, DataType.FLOAT)
    )
    return build.Where(overflows, rough, order)
