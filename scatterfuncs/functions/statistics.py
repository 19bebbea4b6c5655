"""Statistics of segments, over the primitives, whose arguments they take.

Each works with one segment more than `size`, so that a dropped value has a row to look up.
"""

from __future__ import annotations

from onnxscript import opset18 as op

from scatterfuncs.functions.primitives import (
    clip_ids,
    drop_spare,
    exp_or_nan,
    finite_or_zero,
    scatter_rows,
    segment_rows,
)
from scatterfuncs.functions.shapes import align_index, count_to, shape_with, size_along
from scatterfuncs.functions.steps import count_at, gather_at
from scatterfuncs.scripting import Tensor, template


@template
def segment_logsumexp(
    values: Tensor, index: Tensor, size: Tensor, *, axis: int, empty: str, sorted_indices: bool
) -> Tensor:
    """The logarithm of each segment's sum of exponentials."""
    place = {"axis": axis, "sorted_indices": sorted_indices}
    ids, rows = clip_ids(index, values, size, axis=axis), size + 1
    shifts = finite_or_zero(segment_rows(values, index, rows, reduction="max", keep_nan=False, **place))
    exponentials = exp_or_nan(values - gather_at(shifts, ids, axis=axis))
    result = op.Log(segment_rows(exponentials, index, rows, reduction="add", **place)) + shifts
    if empty == "zero":
        result = op.Where(count_at(ids, shape_with(ids, rows, axis=axis), axis=axis) == 0, 0, result)
    return drop_spare(result, axis=axis)


@template
def segment_deviation(
    values: Tensor,
    index: Tensor,
    size: Tensor,
    *,
    axis: int,
    root: bool,
    correction: float,
    sorted_indices: bool,
) -> Tensor:
    """Each segment's variance, or its `root`."""
    place = {"axis": axis, "sorted_indices": sorted_indices}
    ids, rows = clip_ids(index, values, size, axis=axis), size + 1
    counts = op.CastLike(count_at(ids, shape_with(ids, rows, axis=axis), axis=axis), values)
    # Halved, measured from one member and scaled to at most 1, large values neither cancel nor overflow.
    halves = values * 0.5
    pivots = gather_at(segment_rows(halves, index, rows, reduction="none", **place), ids, axis=axis)
    offsets = op.Where(halves == pivots, 0, halves - pivots)
    scales = segment_rows(op.Abs(offsets), index, rows, reduction="max", keep_nan=False, **place)
    scales = op.Where(scales > 0, scales, 1)
    offsets = offsets / gather_at(scales, ids, axis=axis)
    means = segment_rows(offsets, index, rows, reduction="add", **place) / op.Max(counts, 1)
    deviations = offsets - gather_at(means, ids, axis=axis)
    squares = segment_rows(deviations * deviations, index, rows, reduction="add", **place)
    variances = 4 * squares / op.Where(counts > correction, counts - correction, 1)
    return drop_spare(op.Sqrt(variances) * scales if root else variances * scales * scales, axis=axis)


@template
def segment_position(
    values: Tensor, index: Tensor, size: Tensor, *, axis: int, reduction: str, sorted_indices: bool
) -> Tensor:
    """The first position along `axis` of each segment's max or min, or the length of `values` if it has none."""
    place = {"axis": axis, "sorted_indices": sorted_indices}
    extremes = segment_rows(values, index, size + 1, reduction=reduction, **place)
    own = gather_at(extremes, clip_ids(index, values, size, axis=axis), axis=axis)
    # Where a segment holds a NaN, that is its extreme. NaN passes `==` on MNN and `>=` on OpenVINO.
    found = (values == own) | ~(values <= values)
    length = size_along(values, axis=axis)
    candidates = op.Where(found, align_index(count_to(length), values, axis=axis), length)
    # The minimum starts from `length`. The largest int64 would be a NaN to CUDA, which reads these as floats.
    start = op.Expand(length, shape_with(values, size + 1, axis=axis))
    ids = op.Clip(index, -1, op.Squeeze(size, [0]))
    return drop_spare(scatter_rows(start, ids, candidates, reduction="min", **place), axis=axis)
