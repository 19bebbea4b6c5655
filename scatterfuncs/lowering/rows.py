"""What the lowerings share: telling whole rows from single elements, and arithmetic that definitions also do."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from scatterfuncs.analysis.facts import lacks_negative_zero
from scatterfuncs.functions.reductions import REDUCTIONS
from scatterfuncs.lowering.builder import Call, FoldingBuilder, Rule


def row_index(build: FoldingBuilder, call: Call) -> tuple[ir.Value, int] | None:
    """For a step that addresses whole rows: its index as a vector, and its axis, which is not negative."""
    data, index = (build[value] for value in call.inputs[:2])
    if not index.shape or any(build[value].rank != index.rank for value in call.inputs):
        return None
    axis = call.options["axis"] % len(index.shape)
    if data.rank != 1 and not call.options["broadcast"]:
        return None
    if any(size != 1 for position, size in enumerate(index.shape) if position != axis):
        return None
    return build.Reshape(call.inputs[1], [-1]), axis


def count_to(build: FoldingBuilder, size: ir.Value) -> ir.Value:
    """0, 1, ... up to `size`, a vector of one element."""
    return build.Range(0, build.Squeeze(size, [0]), 1)


def wrapped_constant(build: FoldingBuilder, index: ir.Value, size: ir.Value) -> ir.Value | None:
    """`index` counted from the start, if it and `size` are known and it is in range."""
    known, limit = build[index].array, build[size].array
    if known is None or limit is None or not ((known >= -limit) & (known < limit)).all():
        return None
    return build.constant(known % limit)


def shape_with(build: FoldingBuilder, x: ir.Value, size: ir.Value | list[int], axis: int) -> ir.Value:
    after = [] if axis == -1 else [build.Shape(x, start=axis + 1)]
    return build.Concat(build.Shape(x, end=axis), size, *after, axis=0)


def product(build: FoldingBuilder, sizes: ir.Value) -> ir.Value:
    return build.ReduceProd(build.Concat(sizes, [1], axis=0))


def failures(build: FoldingBuilder, conditions: ir.Value) -> ir.Value:
    """How many of `conditions` are false."""
    return build.ReduceSum(build.Where(conditions, 0, 1), keepdims=0)


def identity(build: FoldingBuilder, reduction: str, dtype: ir.DataType) -> ir.Value:
    """The scalar that leaves every value as it is, -0.0 included."""
    start = REDUCTIONS[reduction].identity
    if not dtype.is_floating_point():
        lowest, highest = (0, 1) if dtype == ir.DataType.BOOL else (dtype.min, dtype.max)
        start = int(min(max(start, lowest), highest))
    return build.constant(start, dtype)


def gather_rows(build: FoldingBuilder, call: Call) -> ir.Value | None:
    """`gather_at` for whole rows is a Gather."""
    if (rows := row_index(build, call)) is None or build[call.inputs[0]].rank == 1:
        return None
    return build.Gather(call.inputs[0], rows[0], axis=rows[1])


def row_numbers_by_strides(build: FoldingBuilder, call: Call) -> ir.Value | None:
    """`row_numbers` without the definition's table, which has an entry for every row of the data."""
    indices, sizes = call.inputs
    if not isinstance(depth := build[sizes].size, int) or depth < 2:
        return None
    total = product(build, sizes)
    strides = build.Concat(
        *(product(build, build.Slice(sizes, [d + 1], [depth])) for d in range(depth)), axis=0
    )
    wrapped = build.Where(build.Less(indices, 0), build.Add(indices, sizes), indices)
    inside = build.And(build.Greater(wrapped, -1), build.Less(wrapped, sizes))
    # An entry that is out of range makes a row number that is.
    terms = build.Where(inside, build.Mul(wrapped, strides), total)
    last = (build[terms].rank or 0) - 1  # onnxruntime 1.23 ignores a negative axis if there are no elements
    return build.Reshape(build.ReduceSum(terms, [last], keepdims=0), [-1])


def remainders_as_they_are(build: FoldingBuilder, call: Call) -> ir.Value | None:
    """The remainders of few updates cannot overflow int32. tract cannot add up what was cast to int64."""
    x, updates = call.inputs
    count = build[updates].size
    return x if isinstance(count, int) and (count + 1) ** 2 < 2**31 else None


def running_total_in_floats(build: FoldingBuilder, call: Call) -> ir.Value | None:
    """TensorRT's and tract's CumSum want floats, which count exactly up to 2**24."""
    counts, counted = call.inputs
    if not isinstance(most := build[counted].size, int) or most > 2**24:
        return None
    return build.Cast(
        build.CumSum(build.Cast(counts, to=int(ir.DataType.FLOAT)), (build[counts].rank or 0) - 1),
        to=int(ir.DataType.INT64),
    )


def choose_with_signed_zeros(build: FoldingBuilder, call: Call) -> ir.Value | None:
    """onnxruntime's Where turns a -0.0 in its first choice into 0.0. So each tensor is a second choice, beside 1."""
    condition, updates, data, source = call.inputs
    dtype, known = build[data].dtype, build[source].array
    if dtype is None or not dtype.is_floating_point():
        return None
    if lacks_negative_zero(known):
        return None
    one = build.constant(1, dtype)
    otherwise = build.Equal(condition, np.array(False))  # it would fuse a Not, and swap the choices back
    return build.Mul(build.Where(otherwise, one, updates), build.Where(condition, one, data))


SHARED_RULES: dict[str, Rule] = {
    "choose": choose_with_signed_zeros,
    "gather_at": gather_rows,
    "running_total": running_total_in_floats,
    "widen_remainders": remainders_as_they_are,
}
"""Those of every target."""
