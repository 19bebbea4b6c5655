"""The public segment functions."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from onnxscript import INT64, opset18 as op

from scatterfuncs.errors import BoundsError
from scatterfuncs.export.registry import RowAccess
from scatterfuncs.export.specs import Spec
from scatterfuncs.functions.checks import check_axis, check_float, check_shape, shape_text
from scatterfuncs.functions.core import as_index, from_rows, plan_rows, require, scatter_rows
from scatterfuncs.functions.element_types import widened
from scatterfuncs.functions.options import REDUCTIONS, number, one_of
from scatterfuncs.functions.segment.layout import reduced_shape, segment_rows
from scatterfuncs.functions.segment.statistics import (
    deviation_segments,
    locate_segments,
    logsumexp_segments,
    normalise_segments,
    reduce_segments,
)
from scatterfuncs.scripting import Tensor, template, variant

_OF_FLOATS = ("var", "std", "logsumexp")
_OPTIONS = {
    "reduction": one_of(*REDUCTIONS, *_OF_FLOATS),
    "empty": one_of("zero", "identity"),
    "correction": number,
}


def _check_segments(values: Spec, index: Spec, size: Spec, axis: int) -> None:
    check_axis("axis", axis, "values", values)
    if values.shape is not None and index.rank == 1:
        check_shape("index", index, [values.shape[axis]], f"the length of values along axis {axis}")
    else:
        check_shape("index", index, values.shape, "one dimension, or else the shape of values")
    if size.shape is not None and math.prod(1 if n is None else n for n in size.shape) != 1:
        raise ValueError(f"size must be a scalar or hold one element; got the shape {shape_text(size.shape)}")
    if size.value is not None and size.value.item() < 0:
        raise ValueError(f"size must be 0 or more; got {size.value.item()}")


def _check_reduce(values: Spec, index: Spec, size: Spec, axis: int, reduction: str) -> None:
    _check_segments(values, index, size, axis)
    if reduction in _OF_FLOATS:
        check_float(f"values, for {reduction},", values)


def _check_softmax(values: Spec, index: Spec, size: Spec, axis: int) -> None:
    _check_segments(values, index, size, axis)
    check_float("values", values)


def _vector_index(specs: Mapping[str, Spec], options: Mapping[str, Any]) -> int | None:
    return options["axis"] if specs["index"].rank == 1 else None


_RULES: dict[str, Any] = {
    "same_type": ("values",),
    "integers": ("index", "size"),
    "rows": RowAccess("index", "values", _vector_index),
}


@template
def planned_segments(
    values: Tensor,
    index: Tensor,
    size: Tensor,
    plan: Tensor = None,
    *,
    axis: int,
    sorted_indices: bool,
) -> Tensor:
    """`segment_rows`, widened, with one plan for the several reductions that will follow."""
    rows, ids, count = segment_rows(values, index, size, axis=axis)
    if plan is None:
        plan = plan_rows(ids, op.Shape(rows, start=1), sorted_indices=sorted_indices)
    return widened(rows), ids, count, plan


@variant(**_RULES, options=_OPTIONS, check=_check_reduce)
def segment_reduce(
    values: Tensor,
    index: Tensor,
    size: Tensor,
    _plan: Tensor = None,
    _source: Tensor = None,
    *,
    reduction: str = "add",
    axis: int = 0,
    empty: str = "zero",
    correction: float = 1,
    unique_indices: bool = False,
    sorted_indices: bool = False,
) -> Tensor:
    """`out[s] = reduction(values[i] for each i with index[i] == s)`, along `axis`.

    `segment_reduce([2., 6., 4.], [0, 0, 2], 4, reduction="mean")` is `[4., 0., 4., 0.]`.

    Args:
        values: At least one dimension.
        index: A vector along `axis`, or of the shape of `values`. Ids outside `[0, size)` are dropped.
        size: The number of segments: a scalar or one element.
        reduction: none (the last value), add, mul, max, min, mean; for floats also var, std and logsumexp.
        axis: The dimension to reduce.
        empty: What an empty segment gives: "zero" (but 1 for mul), or the reduction's "identity".
        correction: var and std divide by the count less this, or by 1 if that is not positive.
        unique_indices: A promise that no segment has two members.
        sorted_indices: A promise that `index` never falls along `axis`.
    """
    if reduction in _OF_FLOATS:
        members = values if _source is None else op.Gather(values, _source)
        segments = planned_segments(members, index, size, _plan, axis=axis, sorted_indices=sorted_indices)
        if reduction == "logsumexp":
            reduced = op.CastLike(logsumexp_segments(*segments, empty=empty), values)
        else:
            reduced = op.CastLike(
                deviation_segments(*segments, root=reduction == "std", correction=correction), values
            )
    else:
        segments = segment_rows(values, index, size, _source, axis=axis)
        source = None if _source is None else op.Cast(_source, to=INT64.dtype)
        promises = {"unique_indices": unique_indices, "sorted_indices": sorted_indices}
        reduced = reduce_segments(*segments, _plan, source, reduction=reduction, empty=empty, **promises)
    return from_rows(reduced, reduced_shape(values, size, axis=axis), axis=axis)


@template
def softmax_along(
    values: Tensor,
    index: Tensor,
    size: Tensor,
    plan: Tensor = None,
    source: Tensor = None,
    *,
    log: bool,
    axis: int,
    sorted_indices: bool,
) -> Tensor:
    """The body of `segment_softmax` and `segment_log_softmax`."""
    members = values if source is None else op.Gather(values, source)
    segments = planned_segments(members, index, size, plan, axis=axis, sorted_indices=sorted_indices)
    return from_rows(
        op.CastLike(normalise_segments(*segments, log=log), values), op.Shape(members), axis=axis
    )


@variant(**_RULES, check=_check_softmax)
def segment_softmax(
    values: Tensor,
    index: Tensor,
    size: Tensor,
    _plan: Tensor = None,
    _source: Tensor = None,
    *,
    axis: int = 0,
    sorted_indices: bool = False,
) -> Tensor:
    """`exp(values[i]) / sum(exp(values[j]) for each j with index[j] == index[i])`, along `axis`.

    `segment_softmax([1., 1., 5.], [0, 0, 1], 2)` is `[0.5, 0.5, 1.]`. A value that is dropped, or whose segment
    holds only -inf, gets 0. The arguments are those of `segment_reduce`.
    """
    return softmax_along(
        values, index, size, _plan, _source, log=False, axis=axis, sorted_indices=sorted_indices
    )


@variant(**_RULES, check=_check_softmax)
def segment_log_softmax(
    values: Tensor,
    index: Tensor,
    size: Tensor,
    _plan: Tensor = None,
    _source: Tensor = None,
    *,
    axis: int = 0,
    sorted_indices: bool = False,
) -> Tensor:
    """The logarithm of `segment_softmax`, computed without leaving the logarithms.

    `segment_log_softmax([0., -1000.], [0, 0], 1)` is `[0., -1000.]`.
    """
    return softmax_along(
        values, index, size, _plan, _source, log=True, axis=axis, sorted_indices=sorted_indices
    )


@template
def locate_along(
    values: Tensor,
    index: Tensor,
    size: Tensor,
    plan: Tensor = None,
    source: Tensor = None,
    *,
    reduction: str,
    axis: int,
    sorted_indices: bool,
) -> Tensor:
    """The body of `segment_argmax` and `segment_argmin`."""
    members = values if source is None else op.Gather(values, source)
    segments = planned_segments(members, index, size, plan, axis=axis, sorted_indices=sorted_indices)
    positions = locate_segments(*segments, op.Gather(op.Shape(members), [axis]), reduction=reduction)
    return from_rows(positions, reduced_shape(values, size, axis=axis), axis=axis)


@variant(**_RULES, check=_check_segments)
def segment_argmax(
    values: Tensor,
    index: Tensor,
    size: Tensor,
    _plan: Tensor = None,
    _source: Tensor = None,
    *,
    axis: int = 0,
    sorted_indices: bool = False,
) -> Tensor:
    """The first position along `axis` of each segment's largest value or first NaN, as int64.

    An empty segment gives the length of `values` along `axis`: `segment_argmax([2, 6, 4], [0, 0, 2], 3)` is
    `[1, 3, 2]`. The arguments are those of `segment_reduce`.
    """
    return locate_along(
        values, index, size, _plan, _source, reduction="max", axis=axis, sorted_indices=sorted_indices
    )


@variant(**_RULES, check=_check_segments)
def segment_argmin(
    values: Tensor,
    index: Tensor,
    size: Tensor,
    _plan: Tensor = None,
    _source: Tensor = None,
    *,
    axis: int = 0,
    sorted_indices: bool = False,
) -> Tensor:
    """As `segment_argmax`, for the smallest value: `segment_argmin([2, 6, 4], [0, 0, 2], 3)` is `[0, 3, 2]`."""
    return locate_along(
        values, index, size, _plan, _source, reduction="min", axis=axis, sorted_indices=sorted_indices
    )


def _check_csr(values: Spec, pointers: Spec, axis: int, reduction: str) -> None:
    _check_reduce(values, Spec(), Spec(), axis, reduction)
    if pointers.shape is not None and (pointers.rank != 1 or pointers.shape[0] == 0):
        raise ValueError(
            f"pointers must be a vector that is not empty; got the shape {shape_text(pointers.shape)}"
        )
    if pointers.value is None:
        return
    if (falls := np.flatnonzero(pointers.value[1:] < pointers.value[:-1])).size:
        raise ValueError(f"pointers must never fall; got {pointers.value[falls[0] : falls[0] + 2].tolist()}")
    length = values.shape[axis] if values.shape else None
    for pointer in pointers.value[[0, -1]].tolist():
        if length is not None and not 0 <= pointer <= length:
            raise BoundsError(f"pointers must be in [0, {length}]; got {pointer}")


@variant(same_type=("values",), integers=("pointers",), options=_OPTIONS, check=_check_csr)
def segment_csr(
    values: Tensor,
    pointers: Tensor,
    *,
    reduction: str = "add",
    axis: int = 0,
    empty: str = "zero",
    correction: float = 1,
) -> Tensor:
    """`out[s] = reduction(values[pointers[s] : pointers[s + 1]])`, along `axis`.

    `segment_csr([2, 6, 4], [0, 2, 2, 3])` is `[8, 0, 4]`. `pointers` is a vector that never falls and stays
    within the length of `values`. The options are those of `segment_reduce`.
    """
    length, bounds = op.Gather(op.Shape(values), [axis]), as_index(pointers)
    rising = op.Concat([0], bounds, axis=0) <= op.Concat(bounds, length, axis=0)
    bounds = require(bounds, rising, that="pointers rise within the length of values")
    # A position's id is the number of pointers at or before it, less one.
    zeros = op.Expand(0, op.Concat(length, [1], axis=0))
    ones = op.Expand(1, op.Concat(op.Shape(bounds), [1], axis=0))
    steps = scatter_rows(zeros, bounds, ones, reduction="add", drop=True)
    ids = op.CumSum(op.Squeeze(steps, [1]), 0) - 1
    options = {"reduction": reduction, "axis": axis, "empty": empty, "correction": correction}
    return segment_reduce(values, ids, op.Shape(bounds) - 1, **options, sorted_indices=True)
