"""Reductions of `[E, F]` rows by int64 ids into `[size, F]`. Ids outside `[0, size)` are dropped."""

from __future__ import annotations

import math

from onnxscript import opset18 as op

from scatterfuncs.functions.core import count_rows, reduce_anew, scatter_rows
from scatterfuncs.functions.promotion import identity_like
from scatterfuncs.functions.segment.layout import spread
from scatterfuncs.scripting import Tensor, template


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
    zero_empty = reduction in ("max", "min") and empty == "zero"
    if reduction not in ("none", "mean") and not unique_indices:
        options = {"reduction": reduction, "zero_empty": zero_empty, "sorted_indices": sorted_indices}
        return reduce_anew(size, ids, rows, plan, source, **options)
    fill = identity_like(rows, reduction="add" if reduction == "none" or zero_empty else reduction)
    data = op.Expand(fill, op.Concat(size, op.Shape(rows, start=1), axis=0))
    promises = {"unique_indices": unique_indices, "sorted_indices": sorted_indices}
    return scatter_rows(
        data,
        ids,
        rows,
        plan,
        source,
        reduction=reduction,
        drop=True,
        include_self=False,
        blank=True,
        **promises,
    )


@template
def summarise(rows: Tensor, ids: Tensor, size: Tensor, plan: Tensor, *, reduction: str) -> Tensor:
    """`reduce_segments`, as a step on the way to a statistic."""
    result = reduce_segments(rows, ids, size, plan, reduction=reduction)
    # OpenVINO computes wrong values from the output of an If unless it knows the width.
    return op.Reshape(result, op.Concat(size, op.Shape(rows, start=1), axis=0), allowzero=1)


@template
def shifted_exponentials(rows: Tensor, ids: Tensor, size: Tensor, plan: Tensor) -> Tensor:
    """Each segment's shift, the rows less their shifts, their exponentials, and each segment's sum of those."""
    largest = summarise(rows, ids, size, plan, reduction="max")
    shifts = op.Where(op.Abs(largest) < math.inf, largest, 0)  # an infinity less itself would be NaN
    shifted = rows - spread(shifts, ids)
    exponentials = op.Exp(shifted)
    return shifts, shifted, exponentials, summarise(exponentials, ids, size, plan, reduction="add")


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
    pivots = spread(summarise(rows, ids, size, plan, reduction="none"), ids)
    offsets = op.Where(rows == pivots, 0, rows - pivots)
    scales = summarise(op.Abs(offsets), ids, size, plan, reduction="max")
    scales = op.Where(scales <= 0, 1, scales)
    offsets = offsets / spread(scales, ids)
    counts = op.CastLike(count_rows(ids, size, plan, drop=True), rows)
    means = summarise(offsets, ids, size, plan, reduction="add") / op.Max(counts, 1)
    deviations = offsets - spread(means, ids)
    squares = summarise(deviations * deviations, ids, size, plan, reduction="add")
    freedom = counts - correction
    variances = squares / op.Where(freedom > 0, freedom, 1)
    return op.Sqrt(variances) * scales if root else variances * scales * scales


@template
def locate_segments(
    rows: Tensor, ids: Tensor, size: Tensor, plan: Tensor, length: Tensor, *, reduction: str
) -> Tensor:
    """The first position of each segment's max or min, among the `length` from which the rows were cut."""
    extremes = spread(summarise(rows, ids, size, plan, reduction=reduction), ids)
    lanes = op.Max(op.Shape(ids) / op.Max(length, 1), 1)
    positions = op.Unsqueeze(op.Range(0, op.Size(ids), 1) / lanes, [1])
    # Where a segment holds a NaN, that is its extreme.
    candidates = op.Where((rows == extremes) | (rows != rows), positions, length)
    return op.Min(summarise(candidates, ids, size, plan, reduction="min"), length)
