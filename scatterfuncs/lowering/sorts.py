"""Rules for `sort_order`, whose definition counts on a TopK that keeps ties in order and takes an empty batch."""

from __future__ import annotations

import onnx_ir as ir
from onnx_ir import DataType

from scatterfuncs.lowering.builder import Call, FoldingBuilder
from scatterfuncs.lowering.rows import count_to, identity

_EXACT_COUNT = 2**24


def sort_any_batch(build: FoldingBuilder, call: Call) -> ir.Value | None:
    """onnxruntime 1.23 divides by zero if there is nothing to sort along an axis that is not itself empty."""
    (values,) = call.inputs
    if build[values].size == 0:
        return build.Expand(0, build.Shape(values))
    order = build.inline(call.definition, [_emptied(build, values, call.options["axis"])])[0]
    return build.Reshape(order, build.Shape(values), allowzero=1)


def _emptied(build: FoldingBuilder, values: ir.Value, axis: int) -> ir.Value:
    """`values`, with no length along `axis` if they have no elements."""
    shape = build[values].shape
    if shape and all(isinstance(n, int) and n for at, n in enumerate(shape) if at != axis % len(shape)):
        return values
    return build.Slice(values, [0], build.Reshape(build.Size(values), [1]), [axis])


def sort_without_ties(build: FoldingBuilder, call: Call) -> ir.Value | None:
    """For back ends whose TopK gives ties in any order. A second sort, of distinct keys, orders each run of ties.

    Those keys reach the square of the length. Where 32 bits overflow, the first sort stands: the values rise, and
    ties are in the back end's order.
    """
    (values,), axis = call.inputs, call.options["axis"]
    dtype, rank = build[values].dtype, build[values].rank
    if dtype is None or not rank or build[values].size == 0:
        return sort_any_batch(build, call)
    axis %= rank
    keys = _emptied(build, values, axis)
    if dtype.bitwidth < 32:
        dtype = DataType.FLOAT if dtype.is_floating_point() else DataType.INT32
        keys = build.Cast(keys, to=int(dtype))
    count, is_number = build.Shape(keys, start=axis, end=axis + 1), None
    if dtype.is_floating_point():  # TopK has no place for NaN, so it is sorted as infinity at first
        is_number = build.Equal(keys, keys)
        keys = build.Where(is_number, keys, identity(build, "min", dtype))
    rising = {"axis": axis, "largest": 0}
    ordered, rough = build.node("TopK", [keys, count], rising, outputs=2)
    before = build.Gather(ordered, build.Max(build.Sub(count_to(build, count), 1), 0), axis=axis)
    # Some back ends compare integers as floats, but subtract them exactly.
    pair = (ordered, before) if is_number else (build.Sub(ordered, before), build.constant(0, dtype))
    length = (build[values].shape or ())[axis]
    counter = DataType.FLOAT if isinstance(length, int) and length <= _EXACT_COUNT else DataType.INT64
    steps = build.Cast(build.Not(build.Equal(*pair)), to=int(counter))  # tract's CumSum takes only floats
    runs = ranks = build.Cast(build.CumSum(steps, axis), to=int(DataType.INT64))
    if is_number:
        is_nan = build.Cast(build.Not(is_number), to=int(DataType.INT64))
        ranks = build.Add(runs, build.GatherElements(is_nan, rough, axis=axis))
    _, moves = build.node("TopK", [build.Add(build.Mul(ranks, count), rough), count], rising, outputs=2)
    order = build.GatherElements(rough, moves, axis=axis)
    if not isinstance(length, int) or (length + 1) * length > 2**31:
        strays = build.Cast(
            build.Abs(build.Sub(build.GatherElements(runs, moves, axis=axis), runs)), to=int(DataType.FLOAT)
        )
        order = build.Where(
            build.Greater(build.ReduceSum(strays, [axis]), build.constant(0, DataType.FLOAT)), rough, order
        )
    return build.Reshape(order, build.Shape(values), allowzero=1)
