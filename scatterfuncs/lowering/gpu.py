"""The target `plain`: ScatterElements only in the forms that TensorRT and onnxruntime's CUDA provider get right.

- TensorRT's plug-in for a reduction neither wraps nor checks an index, and takes a row's length from the updates.
- Without a reduction, TensorRT refuses an index that is longer than the data.
- The CUDA kernel reduces integers as the floats that have the same bits.
"""

from __future__ import annotations

import onnx_ir as ir

from scatterfuncs.analysis.bounds import LARGEST_SIZE, bounds_of
from scatterfuncs.analysis.facts import Fact
from scatterfuncs.functions.reductions import SELECTING
from scatterfuncs.limits import INT64_MAX
from scatterfuncs.lowering import portable
from scatterfuncs.lowering.builder import IN_RANGE, Call, FoldingBuilder, Rule
from scatterfuncs.lowering.rows import count_to, shape_with, wrapped_constant
from scatterfuncs.lowering.sorts import sort_without_ties

_EVENLY_SPACED = 2**53  # up to here, the float64 with an integer's bits is proportional to it


def is_integer(fact: Fact) -> bool:
    return fact.dtype is not None and not fact.dtype.is_floating_point()


def reduces_like_float64(data: Fact, updates: Fact, reduction: str) -> bool:
    """Whether the integers are known to be so small, and not negative, that their int64 bits reduce rightly."""
    (data_low, data_high), (low, high) = bounds_of(data), bounds_of(updates)
    count = updates.size if isinstance(updates.size, int) else LARGEST_SIZE
    largest = data_high + count * high if reduction == "add" else max(data_high, high)
    return reduction in ("add", *SELECTING) and min(data_low, low) >= 0 and largest < _EVENLY_SPACED


def is_longer(index: Fact, data: Fact, axis: int) -> bool:
    count, size = ((fact.shape or ())[axis] if fact.shape else None for fact in (index, data))
    return isinstance(count, int) and isinstance(size, int) and count > size


def loose_axes(index: Fact, data: Fact, axis: int) -> list[int]:
    """The other axes than `axis` on which the index is not known to have the size of the data."""
    sizes = list(zip(index.shape or (), data.shape or (), strict=False))
    return [other for other, (a, b) in enumerate(sizes) if a != b and other != axis % len(sizes)]


def _reduce(build: FoldingBuilder, call: Call) -> ir.Value | list[ir.Value] | None:
    (data, index, updates), reduction = call.inputs, call.options["reduction"]
    if reduction == "none":
        return None
    integers, has_rank = is_integer(build[data]), None not in (build[data].rank, build[index].rank)
    misread = integers and not reduces_like_float64(build[data], build[updates], reduction)
    if misread or not (has_rank or call.options["broadcast"]):  # narrow updates are cut axis by axis
        return portable.REDUCING["reduce_at"](build, call)
    if not integers:
        return None
    wide, many = (build.Cast(value, to=int(ir.DataType.INT64)) for value in (data, updates))
    return build.CastLike(build.inline(call.definition, [wide, index, many])[0], data)


def _scatter_at(build: FoldingBuilder, call: Call) -> ir.Value:
    (data, index, updates), options = call.inputs, call.options
    return _scatter(build, data, index, updates, options["axis"], options["reduction"], options["broadcast"])


def _count(build: FoldingBuilder, call: Call) -> ir.Value:
    index, shape = call.inputs
    ones = build.Expand(1, build.Shape(index))
    return _scatter(build, build.Expand(0, shape), index, ones, call.options["axis"], "add", broadcast=False)


def _scatter(
    build: FoldingBuilder,
    data: ir.Value,
    index: ir.Value,
    updates: ir.Value,
    axis: int,
    reduction: str,
    broadcast: bool,
) -> ir.Value:
    lengthen = reduction == "none" and is_longer(build[index], build[data], axis)
    size = build.Shape(data, start=axis, end=axis + 1 or None)
    if lengthen or (reduction != "none" and bounds_of(build[index])[0] < 0):
        index = _from_the_start(build, index, size)
    remainders = []
    if broadcast:
        index = build.Expand(index, shape_with(build, data, [1], axis))
    elif lengthen or reduction != "none":
        for other in loose_axes(build[index], build[data], axis):
            extent = build.Shape(index, start=other, end=other + 1)
            remainders.append((other, build.Slice(data, extent, [INT64_MAX], [other])))
            data = build.Slice(data, [0], extent, [other])
    if lengthen:
        longer = build.Concat(data, updates, axis=axis)
        result = build.Slice(build.ScatterElements(longer, index, updates, axis=axis), [0], size, [axis])
    else:
        attributes = {} if reduction == "none" else {"reduction": reduction}
        result = build.ScatterElements(data, index, updates, axis=axis, **attributes)
    for other, remainder in reversed(remainders):
        result = build.Concat(result, remainder, axis=other)
    return result


def _from_the_start(build: FoldingBuilder, index: ir.Value, size: ir.Value) -> ir.Value:
    """A Gather from 0, 1, 2 and so on wraps a negative index, and refuses one that is out of range."""
    if (known := wrapped_constant(build, index, size)) is not None:
        return known
    return build.node("Gather", [count_to(build, size), index], {}, name=IN_RANGE)[0]


RULES: dict[str, Rule] = {
    "reduce_at": _reduce,
    "scatter_at": _scatter_at,
    "count_at": _count,
    "sort_order": sort_without_ties,
}
