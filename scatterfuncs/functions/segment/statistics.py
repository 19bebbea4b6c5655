"""Reductions of `[E, F]` rows by int64 ids into `[size, F]`. Ids outside `[0, size)` are dropped."""

from __future__ import annotations

import math

from onnxscript import opset18 as op

from scatterfuncs.functions.core import (
    count_rows,
    holds,
    plan_rows,
    positions_where,
    scatter_rows,
    write_rows,
)
from scatterfuncs.functions.promotion import identity_like
from scatterfuncs.functions.segment.layout import spread
from scatterfuncs.scripting import Tensor, template


@template
def first_column(matrix: Tensor) -> Tensor:
    """As a vector. onnxruntime slices a flat tensor many times faster than it slices each row."""
    return op.Slice(op.Reshape(matrix, [-1]), [0], [2**63 - 1], [0], op.Max(op.Shape(matrix, start=1), 1))


@template
def zero_empty_segments(result: Tensor, rows: Tensor, ids: Tensor, plan: Tensor, identity: Tensor) -> Tensor:
    """The `result` of a max or a min that started from `identity`, with zeros for the empty segments."""
    empty = positions_where(first_column(result) == identity)
    if op.Size(empty) > 0:
        # A segment at the identity may instead have that as a member. Counting settles it, but is dear, so first
        # see whether the plan has a group for each other segment, and then whether there is such a member.
        size = op.Shape(result, end=1)
        doubtful = op.Size(plan) - op.Size(ids) != 2 * (op.Squeeze(size, [0]) - op.Size(empty))
        if doubtful:
            doubtful = ~holds(first_column(rows) != identity)
        if doubtful:
            empty = positions_where(op.Squeeze(count_rows(ids, size, plan, drop=True), [1]) == 0)
        zeros = op.Expand(
            op.CastLike(0, result), op.Concat(op.Shape(empty), op.Shape(result, start=1), axis=0)
        )
        result = write_rows(result, empty, zeros)
    return result


@template
def reduce_segments(
    rows: Tensor,
    ids: Tensor,
    size: Tensor,
    plan: Tensor = None,
    source: Tensor = None,
    *,
    reduction: str,
    empty: str = "identity",
    unique_indices: bool = False,
    sorted_indices: bool = False,
) -> Tensor:
    """One of the core's reductions."""
    refill = reduction in ("max", "min") and empty == "zero"
    if refill and unique_indices:
        reduction, refill = "none", False
    fill = identity_like(rows, reduction="add" if reduction == "none" else reduction)
    if refill and plan is None:
        plan = plan_rows(ids, op.Shape(rows, start=1), sorted_indices=sorted_indices)
    data = op.Expand(fill, op.Concat(size, op.Shape(rows, start=1), axis=0))
    options = {
        "include_self": reduction != "mean",
        "unique_indices": unique_indices,
        "sorted_indices": sorted_indices,
    }
    result = scatter_rows(
        data, ids, rows, plan, source, reduction=reduction, drop=True, blank=True, **options
    )
    return zero_empty_segments(result, rows, ids, plan, fill) if refill else result


@template
def shifted_exponentials(rows: Tensor, ids: Tensor, size: Tensor, plan: Tensor) -> Tensor:
    """Each segment's shift, the rows less their shifts, their exponentials, and each segment's sum of those."""
    largest = reduce_segments(rows, ids, size, plan, reduction="max")
    shifts = op.Where(op.Abs(largest) < math.inf, largest, 0)  # an infinity less itself would be NaN
    shifted = rows - spread(shifts, ids)
    exponentials = op.Exp(shifted)
    return shifts, shifted, exponentials, reduce_segments(exponentials, ids, size, plan, reduction="add")


@template
def normalise_segments(rows: Tensor, ids: Tensor, size: Tensor, plan: Tensor, *, log: bool) -> Tensor:
    """The softmax of each row within its segment, or its logarithm."""
    _, shifted, exponentials, sums = shifted_exponentials(rows, ids, size, plan)
    sums = op.Where(sums == 0, 1, sums)  # a segment of -inf alone
    dropped = op.Unsqueeze((ids < 0) | (ids >= size), [1])
    if log:
        return op.Where(dropped, -math.inf, shifted - spread(op.Log(sums), ids))
    return op.Where(dropped, 0, exponentials / spread(sums, ids))


@template
def logsumexp_segments(rows: Tensor, ids: Tensor, size: Tensor, plan: Tensor, *, empty: str) -> Tensor:
    """The logarithm of each segment's sum of exponentials."""
    shifts, _, _, sums = shifted_exponentials(rows, ids, size, plan)
    result = op.Log(sums) + shifts
    return result if empty == "identity" else op.Where(count_rows(ids, size, plan, drop=True) == 0, 0, result)


@template
def deviation_segments(
    rows: Tensor, ids: Tensor, size: Tensor, plan: Tensor, *, root: bool, correction: float
) -> Tensor:
    """Each segment's variance, or its `root`."""
    # Measured from one member and scaled to at most 1, large values neither cancel nor overflow.
    pivots = spread(reduce_segments(rows, ids, size, plan, reduction="none"), ids)
    offsets = op.Where(rows == pivots, 0, rows - pivots)
    scales = reduce_segments(op.Abs(offsets), ids, size, plan, reduction="max")
    scales = op.Where(scales <= 0, 1, scales)
    offsets = offsets / spread(scales, ids)
    counts = op.CastLike(count_rows(ids, size, plan, drop=True), rows)
    means = reduce_segments(offsets, ids, size, plan, reduction="add") / op.Max(counts, 1)
    deviations = offsets - spread(means, ids)
    squares = reduce_segments(deviations * deviations, ids, size, plan, reduction="add")
    freedom = counts - correction
    variances = squares / op.Where(freedom > 0, freedom, 1)
    return op.Sqrt(variances) * scales if root else variances * scales * scales


@template
def locate_segments(
    rows: Tensor, ids: Tensor, size: Tensor, plan: Tensor, length: Tensor, *, reduction: str
) -> Tensor:
    """The first position of each segment's max or min, among the `length` from which the rows were cut."""
    extremes = spread(reduce_segments(rows, ids, size, plan, reduction=reduction), ids)
    lanes = op.Max(op.Shape(ids) / op.Max(length, 1), 1)
    positions = op.Unsqueeze(op.Range(0, op.Size(ids), 1) / lanes, [1])
    # Where a segment holds a NaN, that is its extreme.
    candidates = op.Where((rows == extremes) | (rows != rows), positions, length)
    return op.Min(reduce_segments(candidates, ids, size, plan, reduction="min"), length)
