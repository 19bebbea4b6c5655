"""The operations that the variants reduce to. A call with a vector index keeps its name in an exported model.

`index` is int64, and is a vector along `axis` or broadcasts as `align_index` says. `size` is an int64 vector of
one element.
"""

from __future__ import annotations

import math

from onnxscript import opset18 as op

from scatterfuncs.functions.element_types import widened
from scatterfuncs.functions.guards import refuse_negative
from scatterfuncs.functions.promotion import identity_like
from scatterfuncs.functions.reductions import SELECTING
from scatterfuncs.functions.shapes import align_index, shape_with, size_along
from scatterfuncs.functions.steps import average_at, count_at, gather_at, merge_at, reduce_at
from scatterfuncs.scripting import Tensor, template


@template
def clip_ids(index: Tensor, x: Tensor, size: Tensor, *, axis: int) -> Tensor:
    """`index`, aligned with `x`. An id outside `[0, size)` becomes -1 or `size`, which both name a spare last row."""
    return op.Clip(align_index(index, x, axis=axis), -1, op.Squeeze(size, [0]))


@template
def drop_spare(x: Tensor, *, axis: int) -> Tensor:
    """`x` without its last row along `axis`."""
    return op.Slice(x, [0], [-1], [axis])


@template
def scatter_rows(
    data: Tensor,
    index: Tensor,
    updates: Tensor,
    *,
    axis: int,
    reduction: str,
    include_self: bool = True,
    drop: bool = False,
    wrap: bool = True,
    unique_indices: bool = False,
    sorted_indices: bool = False,
) -> Tensor:
    """`data[index[e]] = reduction(data[index[e]], updates[e])` for each `e` along `axis`.

    With `drop`, an index outside `[0, N)` is left out. Otherwise a negative one counts from the end, and one outside
    `[-N, N)` fails the run. Without `wrap`, so does any negative one.
    """
    if not wrap:
        index = refuse_negative(index, size_along(data, axis=axis))
    options = {"axis": axis, "reduction": reduction, "include_self": include_self}
    options = {**options, "sorted_indices": sorted_indices or unique_indices}
    if not drop:
        ids = align_index(index, data, axis=axis)
        return merge_at(data, ids, updates, unique_indices=unique_indices, **options)
    ids = clip_ids(index, data, size_along(data, axis=axis), axis=axis)
    spare = op.Expand(op.CastLike(0, data), shape_with(data, [1], axis=axis))
    return drop_spare(merge_at(op.Concat(data, spare, axis=axis), ids, updates, **options), axis=axis)


@template
def segment_rows(
    values: Tensor,
    index: Tensor,
    size: Tensor,
    *,
    axis: int,
    reduction: str,
    empty: str = "identity",
    keep_nan: bool = True,
    sorted_indices: bool = False,
) -> Tensor:
    """Reduce the rows of `values` along `axis` into `size` segments. An id outside `[0, size)` is left out."""
    place = {"axis": axis, "sorted_indices": sorted_indices}
    ids, rows = clip_ids(index, values, size, axis=axis), widened(values)
    identity = widened(identity_like(values, reduction="add" if reduction == "none" else reduction))
    start = op.Expand(identity, shape_with(values, size + 1, axis=axis))
    zero_empty = reduction in SELECTING and empty == "zero"
    if reduction == "mean" or zero_empty:
        counts = count_at(ids, shape_with(ids, size + 1, axis=axis), axis=axis)
    if reduction == "mean":
        result = average_at(start, ids, rows, op.Max(counts, 1), **place)
    else:
        result = reduce_at(start, ids, rows, reduction=reduction, keep_nan=keep_nan, **place)
    if zero_empty:
        result = op.Where(counts == 0, 0, result)
    return op.CastLike(drop_spare(result, axis=axis), values)


@template
def finite_or_zero(x: Tensor) -> Tensor:
    """What to subtract before Exp, given the largest value: an infinity less itself would be NaN."""
    return op.Where(op.Abs(x) < math.inf, x, 0)


@template
def exp_or_nan(x: Tensor) -> Tensor:
    """Exp, which on some back ends turns NaN into a number."""
    return op.Where(x <= math.inf, op.Exp(x), x)


@template
def softmax_rows(
    values: Tensor, index: Tensor, size: Tensor, *, axis: int, log: bool, sorted_indices: bool = False
) -> Tensor:
    """The softmax of each row within its segment, or its logarithm. An id outside `[0, size)` gets 0, or -inf."""
    place = {"axis": axis, "sorted_indices": sorted_indices}
    ids, rows = clip_ids(index, values, size, axis=axis), widened(values)
    lowest, zeros = [
        op.Expand(op.CastLike(fill, rows), shape_with(values, size + 1, axis=axis)) for fill in (-math.inf, 0)
    ]
    # A NaN that the maximum loses still reaches the sum.
    largest = reduce_at(lowest, ids, rows, reduction="max", keep_nan=False, **place)
    shifted = rows - gather_at(finite_or_zero(largest), ids, axis=axis)
    exponentials = exp_or_nan(shifted)
    sums = reduce_at(zeros, ids, exponentials, reduction="add", **place)
    sums = op.Where(sums == 0, 1, sums)  # a segment of -inf alone
    dropped = (ids < 0) | (ids == size)
    if log:
        result = op.Where(dropped, -math.inf, shifted - gather_at(op.Log(sums), ids, axis=axis))
    else:
        result = op.Where(dropped, 0, exponentials / gather_at(sums, ids, axis=axis))
    return op.CastLike(result, values)
