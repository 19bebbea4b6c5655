"""The target `portable`: no `reduction`, and no repeated or negative index in a scatter.

Small fixed sizes compare the index with a Range. Any others sort it and reduce each run by a segmented scan, which
is unrolled if the number of updates is fixed and is a Loop if not.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from scatterfuncs.functions.reductions import COMBINERS, REDUCTIONS, SELECTING
from scatterfuncs.lowering.builder import IN_RANGE, Call, FoldingBuilder, Rule
from scatterfuncs.lowering.rows import (
    count_to,
    failures,
    gather_rows,
    identity,
    product,
    row_index,
    row_numbers_by_strides,
    shape_with,
    wrapped_constant,
)
from scatterfuncs.lowering.sorts import sort_without_ties

MOST_DENSE = 2**16
"""The most elements in a tensor with an entry for each pair of an update and a row."""
MOST_GATHERED_ROWS = 2**20


@dataclasses.dataclass(frozen=True)
class _Rows:
    """A scatter of whole rows along `axis`, by a vector `ids` whose elements lie in `[0, size)`."""

    data: ir.Value
    ids: ir.Value
    updates: ir.Value
    axis: int
    size: ir.Value


def _reduce(build: FoldingBuilder, call: Call) -> ir.Value:
    (data, index, updates), axis, reduction = call.inputs, call.options["axis"], call.options["reduction"]
    if call.options["broadcast"] and (found := row_index(build, call)) is not None:
        ids, axis = found
        size = build.Gather(build.Shape(data), [axis])
        ids = _checked(
            build, ids, size, build.Shape(updates), shape_with(build, data, build.Shape(ids), axis)
        )
        rows = _Rows(data, ids, updates, axis, size)
    else:
        if call.options["broadcast"]:
            index = build.Expand(index, shape_with(build, data, [1], axis))
        ids = _flat_positions(build, index, build.Shape(data), axis, build.Shape(updates))
        flat = build.Reshape(data, [-1])
        rows = _Rows(flat, ids, build.Reshape(updates, [-1]), 0, build.Shape(flat))
    if _is_small(build, rows.ids, rows.data) and build[data].dtype is not None:
        result = _reduce_densely(build, rows, reduction)
    else:
        result = _reduce_by_scan(build, rows, reduction, unique=call.options["unique_indices"])
    return build.Reshape(result, build.Shape(data), allowzero=1)


def _count(build: FoldingBuilder, call: Call) -> ir.Value:
    index, shape = call.inputs
    ids, size = _flat_positions(build, index, shape, call.options["axis"]), product(build, shape)
    if _is_small(build, ids, count_to(build, size)):
        hits = build.Cast(_hits(build, ids, size), to=int(ir.DataType.FLOAT))
        counts = build.Cast(build.ReduceSum(hits, [0], keepdims=0), to=int(ir.DataType.INT64))
    else:
        keys, _ = _sort(build, ids)
        positions = count_to(build, build.Shape(ids))
        zeros = build.Expand(0, build.Add(size, build.Shape(ids)))
        first = _write(build, zeros, keys, _run_edges(build, keys, last=False), positions, size)
        end = _write(build, zeros, keys, _run_edges(build, keys, last=True), build.Add(positions, 1), size)
        counts = build.Sub(end, first)
    return build.Reshape(counts, shape, allowzero=1)


def _gather(build: FoldingBuilder, call: Call) -> ir.Value:
    """MNN crashes on a negative index in GatherElements."""
    table, index = call.inputs
    size = build.Gather(build.Shape(table), call.options["axis"])
    wrapped = Call(call.definition, [table, build.Where(build.Less(index, 0), build.Add(index, size), index)])
    return gather_rows(build, wrapped) or build.inline(call.definition, wrapped.inputs)[0]


def _checked(build: FoldingBuilder, ids: ir.Value, size: ir.Value, *shapes: ir.Value) -> ir.Value:
    """`ids` counted from the start. The run fails if one is out of range, or if the two `shapes` differ."""
    fits = not shapes or build[shapes[0]].sizes == build[shapes[1]].sizes is not None
    if fits and (known := wrapped_constant(build, ids, size)) is not None:
        return known
    wrapped = build.Where(build.Less(ids, 0), build.Add(ids, size), ids)
    wrapped = build.Where(build.Less(wrapped, 0), size, wrapped)
    if shapes:
        wrapped = build.Add(wrapped, build.Gather([0], failures(build, build.Equal(*shapes))))
    return build.node("Gather", [count_to(build, size), wrapped], {}, name=IN_RANGE)[0]


def _flat_positions(
    build: FoldingBuilder, index: ir.Value, shape: ir.Value, axis: int, *updates_shape: ir.Value
) -> ir.Value:
    """Where each element of `index` points in a flattened tensor of `shape`."""
    shapes = [build.Shape(index), *updates_shape] if updates_shape else []
    index = _checked(build, index, build.Gather(shape, [axis]), *shapes)
    if (
        build[shape].size is None
        or build[product(build, shape)].sizes != build[build.Gather(shape, [axis])].sizes
    ):
        numbering = build.Reshape(count_to(build, product(build, shape)), shape, allowzero=1)
        index = build.GatherElements(numbering, index, axis=axis)
    return build.Reshape(index, [-1])


def _is_small(build: FoldingBuilder, ids: ir.Value, data: ir.Value) -> bool:
    count, elements = build[ids].size, build[data].size
    return isinstance(count, int) and isinstance(elements, int) and 0 < count * elements <= MOST_DENSE


def _hits(build: FoldingBuilder, ids: ir.Value, size: ir.Value) -> ir.Value:
    """`[E, N]`: whether each update names each row."""
    return build.Equal(build.Unsqueeze(ids, [1]), count_to(build, size))


def _reduce_densely(build: FoldingBuilder, rows: _Rows, reduction: str) -> ir.Value:
    hits, dtype = _hits(build, rows.ids, rows.size), build[rows.data].dtype
    assert dtype is not None
    if reduction == "none":
        places = build.Unsqueeze(build.Add(count_to(build, build.Shape(rows.ids)), rows.size), [1])
        picks = build.Cast(build.Where(hits, places, count_to(build, rows.size)), to=int(ir.DataType.FLOAT))
        last = build.Cast(build.ReduceMax(picks, [0], keepdims=0), to=int(ir.DataType.INT64))
        return build.Gather(build.Concat(rows.data, rows.updates, axis=rows.axis), last, axis=rows.axis)
    # Gathered, since onnxruntime's Where may turn a -0.0 into 0.0. A miss picks a last row of identities.
    end = build.Shape(rows.ids)
    spare = build.Expand(identity(build, reduction, dtype), shape_with(build, rows.updates, [1], rows.axis))
    picks = build.Where(hits, build.Unsqueeze(count_to(build, end), [1]), end)
    spread = build.Gather(build.Concat(rows.updates, spare, axis=rows.axis), picks, axis=rows.axis)
    # The Reduce operators round integers, and lose NaN and -0.0, so halves are combined until one row is left.
    count = build[rows.ids].size
    while isinstance(count, int) and count > 1:
        half = count // 2
        low, high, odd = (
            build.Slice(spread, [a], [b], [rows.axis])
            for a, b in ((0, half), (half, 2 * half), (2 * half, count))
        )
        spread, count = build.Concat(_combine(build, low, high, reduction), odd, axis=rows.axis), count - half
    return _combine(build, rows.data, build.Squeeze(spread, [rows.axis]), reduction)


def _reduce_by_scan(build: FoldingBuilder, rows: _Rows, reduction: str, *, unique: bool) -> ir.Value:
    keys, merged, count = rows.ids, rows.updates, build.Shape(rows.ids)
    if not unique:
        keys, order = _sort(build, keys)
        if reduction == "none" and build[order].array is None:
            order = _scan(build, keys, order, "max", 0)  # OpenVINO's TopK does not keep ties in order
        merged = build.Gather(merged, order, axis=rows.axis)
    if reduction != "none":
        merged = merged if unique else _scan(build, keys, merged, reduction, rows.axis)
        merged = _combine(build, build.Gather(rows.data, keys, axis=rows.axis), merged, reduction)
    places = build.Add(count_to(build, count), rows.size)
    known, size = build[keys].array, build[rows.size].numbers
    if known is not None and size is not None and size[0] <= MOST_GATHERED_ROWS:
        table = np.arange(size[0], dtype=np.int64)
        np.maximum.at(table, known, np.arange(known.size) + size[0])  # the last of each run
        picks = build.constant(table)
    elif unique:
        picks = build.ScatterElements(count_to(build, rows.size), keys, places)
    else:
        unnamed = count_to(build, build.Add(rows.size, count))
        picks = _write(build, unnamed, keys, _run_edges(build, keys, last=True), places, rows.size)
    return build.Gather(build.Concat(rows.data, merged, axis=rows.axis), picks, axis=rows.axis)


def _sort(build: FoldingBuilder, ids: ir.Value) -> list[ir.Value]:
    if (known := build[ids].array) is not None:
        return [
            build.constant(np.sort(known)),
            build.constant(np.argsort(known, kind="stable").astype(np.int64)),
        ]
    count = build.Shape(ids)
    if isinstance(build[ids].size, int):
        return build.node("TopK", [ids, count], {"largest": 0}, outputs=2) if build[ids].size else [ids, ids]
    # TopK must take at least one element, so one is added that sorts first.
    padded = build.Concat(ids, [-1], axis=0)
    results = build.node("TopK", [padded, build.Shape(padded)], {"largest": 0}, outputs=2)
    return [build.Slice(result, [1], build.Shape(padded)) for result in results]


def _run_edges(build: FoldingBuilder, keys: ir.Value, *, last: bool) -> ir.Value:
    """Whether each of the sorted `keys` is the last, or the first, of its run."""
    padded, start = build.Concat([-1], keys, [-1], axis=0), 2 if last else 0
    return build.Not(build.Equal(keys, build.Slice(padded, [start], build.Add(build.Shape(keys), start))))


def _write(
    build: FoldingBuilder, table: ir.Value, keys: ir.Value, chosen: ir.Value, values: ir.Value, size: ir.Value
) -> ir.Value:
    """The first `size` entries of `table`, with the `chosen` values at their keys. Each other goes to a spare entry."""
    spare = build.Add(count_to(build, build.Shape(keys)), size)
    return build.Slice(build.ScatterElements(table, build.Where(chosen, keys, spare), values), [0], size)


def _scan(build: FoldingBuilder, keys: ir.Value, values: ir.Value, reduction: str, axis: int) -> ir.Value:
    """Each row of `values` combined with all before it in its run, by doubling the distance."""
    positions = count_to(build, build.Shape(keys))

    def apart(distance: ir.Value | int) -> ir.Value:
        """Whether each row is in another run than the one `distance` before it."""
        before = build.Gather(keys, build.Max(build.Sub(positions, distance), 0))
        return build.Or(build.Less(positions, distance), build.Less(before, keys))

    def step(values: ir.Value, distance: ir.Value | int) -> ir.Value:
        earlier = build.Gather(values, build.Max(build.Sub(positions, distance), 0), axis=axis)
        merged = _combine(build, earlier, values, reduction)
        # Not a Where of the two, which in onnxruntime turns a -0.0 in its first choice into 0.0.
        picks = build.Where(apart(distance), positions, build.Add(positions, build.Shape(keys)))
        return build.Gather(build.Concat(values, merged, axis=axis), picks, axis=axis)

    if isinstance(count := build[keys].size, int):
        if (known := build[keys].array) is not None:
            count = int(np.unique(known, return_counts=True)[1].max(initial=0))  # the longest run
        for doubling in range(max(count - 1, 0).bit_length()):
            values = step(values, 2**doubling)
        return values

    def turn(_: ir.Value, running: ir.Value, values: ir.Value, distance: ir.Value) -> list[ir.Value]:
        has_longer_runs = build.Greater(failures(build, apart(distance)), 0)
        return [has_longer_runs, step(values, distance), build.Add(distance, distance)]

    return build.loop(None, build.Less(1, build.Size(keys)), values, build.constant(1), body=turn)[0]


def _combine(build: FoldingBuilder, a: ir.Value, b: ir.Value, reduction: str) -> ir.Value:
    combine: Callable[..., ir.Value] = getattr(build, COMBINERS[reduction])
    dtype = build[a].dtype
    if reduction not in SELECTING or dtype is None:
        return combine(a, b)
    if not dtype.is_floating_point():
        # MNN takes the Max and Min of integers by way of floats.
        return build.Where(build.Less(a, b), *((b, a) if REDUCTIONS[reduction].identity < 0 else (a, b)))
    # Some back ends' Max, Min and Abs lose NaN, and some have no IsNaN.
    magnitude = build.Add(build.Mul(a, a), build.Mul(b, b))
    zero, infinity = (build.constant(x, dtype) for x in (0, math.inf))
    return build.Sub(combine(a, b), build.Where(build.LessOrEqual(magnitude, infinity), zero, magnitude))


REDUCING: dict[str, Rule] = {"reduce_at": _reduce, "count_at": _count}
"""For the steps whose definitions need `reduction`."""

RULES: dict[str, Rule] = {
    **REDUCING,
    "gather_at": _gather,
    "row_numbers": row_numbers_by_strides,
    "sort_order": sort_without_ties,
}
