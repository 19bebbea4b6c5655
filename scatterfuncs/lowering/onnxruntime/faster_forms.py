"""Rules for the front end's functions that onnxruntime runs much faster in a form that others may get wrong."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np
import onnx_ir as ir
from onnx_ir import DataType

from scatterfuncs.limits import INT64_MAX
from scatterfuncs.lowering.builder import Call, FoldingBuilder, Rule
from scatterfuncs.runtime.installed import fills_empty_products

_INT64, _DOUBLE = int(DataType.INT64), int(DataType.DOUBLE)
_SHORT = 4  # the longest head, as a part of the whole


def _count(build: FoldingBuilder, call: Call) -> ir.Value:
    terms, axes = build.Cast(call.inputs[0], to=_DOUBLE), call.inputs[1]
    return build.Cast(build.ReduceSum(terms, axes, keepdims=int(call.options["keepdims"])), to=_INT64)


def _sum_rows(build: FoldingBuilder, call: Call) -> ir.Value | None:
    """Its MatMul is exact on integers, and wraps."""
    ones = build.Expand(1, build.Concat(build.Shape(call.inputs[0], start=1), [1], axis=0))
    return build.MatMul(call.inputs[0], ones) if fills_empty_products() else None


def convolve(build: FoldingBuilder, call: Call, *, any_length: bool) -> list[ir.Value] | None:
    """By Conv, which is for float32 alone. Other back ends need the number of taps when they load it."""
    signal, taps = call.inputs
    if build[taps].dtype != DataType.FLOAT or not (any_length or isinstance(build[taps].size, int)):
        return None

    def by_conv() -> list[ir.Value]:
        last = build.Sub(build.Shape(taps), 1)
        operands = build.Pad(signal, build.Concat(last, last, axis=0)), _reversed(build, taps, 0)
        return [build.Squeeze(build.Conv(*(build.Unsqueeze(x, [0, 1]) for x in operands)), [0, 1])]

    # The padding would meet an infinite tap as 0 * inf.
    if (known := build[taps].array) is not None:
        return by_conv() if np.isfinite(known).all() else None
    is_finite = build.Less(build.ReduceL1(taps, keepdims=0), build.constant(math.inf, DataType.FLOAT))
    return build.branch(is_finite, by_conv, lambda: build.inline(call.definition, call.inputs))


def _order_head(build: FoldingBuilder, call: Call) -> list[ir.Value]:
    """Its TopK takes the first of equal elements, so the last of them is the first in the reversed values."""
    (values, count), axis, falling = call.inputs, call.options["axis"], call.options["falling"]
    length = build.Gather(build.Shape(values), axis)

    def select() -> ir.Value:
        if not falling:
            return _top(build, values, count, axis=axis, largest=0)[1]
        last = build.Sub(length, 1)
        return build.Sub(last, _top(build, _reversed(build, values, axis), count, axis=axis)[1])

    # A long head is sorted sooner by the kernel of the whole sort.
    is_short = build.LessOrEqual(build.Mul(build.Squeeze(count, [0]), _SHORT), length)
    return _unless_nan(build, call, select, is_short)


def _sorted_part(build: FoldingBuilder, call: Call) -> list[ir.Value]:
    (values, start, stop), axis = call.inputs, call.options["axis"]

    def select() -> ir.Value:
        least = _top(build, values, stop, axis=axis, largest=0, sorted=0)[0]
        return _reversed(build, _top(build, least, build.Sub(stop, start), axis=axis)[0], axis)

    return _unless_nan(build, call, select)


def _top(build: FoldingBuilder, values: ir.Value, count: ir.Value, **attributes: int) -> list[ir.Value]:
    return build.node("TopK", [values, count], attributes, outputs=2)


def _reversed(build: FoldingBuilder, values: ir.Value, axis: int) -> ir.Value:
    return build.Slice(values, [-1], [-INT64_MAX], [axis], [-1])


def _unless_nan(
    build: FoldingBuilder, call: Call, select: Callable[[], ir.Value], *conditions: ir.Value
) -> list[ir.Value]:
    """TopK has no place for NaN, so that is left to the whole sort. So are no rows, on which release 1.23 crashes."""
    values = call.inputs[0]
    if build[values].size == 0 or (build[call.inputs[-1]].numbers or [1])[0] == 0:
        return build.inline(call.definition, call.inputs)
    is_fit, dtype = build.Greater(build.Size(values), 0), build[values].dtype
    if dtype is not None and dtype.is_floating_point():
        wide = build.Cast(values, to=int(DataType.FLOAT)) if dtype.bitwidth < 32 else values
        magnitude = build.ReduceL1(wide, keepdims=0)
        is_fit = build.And(is_fit, build.Equal(magnitude, magnitude))
    is_fit = functools.reduce(build.And, conditions, is_fit)
    return build.branch(is_fit, lambda: [select()], lambda: build.inline(call.definition, call.inputs))


RULES: dict[str, Rule] = {
    "numpy_count": _count,
    "numpy_sum_rows": _sum_rows,
    "numpy_order_head": _order_head,
    "numpy_sorted_part": _sorted_part,
}
