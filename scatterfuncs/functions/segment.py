"""Reductions over the values that share an id."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from onnxscript import opset18 as op

from scatterfuncs.errors import BoundsError
from scatterfuncs.export.specs import Spec
from scatterfuncs.functions.checks import check_axis, check_float, check_shape, shape_text
from scatterfuncs.functions.element_types import widened
from scatterfuncs.functions.guards import as_index, require
from scatterfuncs.functions.options import REDUCTIONS, number, one_of
from scatterfuncs.functions.primitives import drop_spare, segment_rows, softmax_rows
from scatterfuncs.functions.shapes import (
    size_along,
)
from scatterfuncs.functions.statistics import segment_deviation, segment_logsumexp, segment_position
from scatterfuncs.functions.steps import count_at, running_total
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


_RULES: dict[str, Any] = {"same_type": ("values",), "integers": ("index", "size")}


@template
def as_size(size: Tensor) -> Tensor:
    """A scalar or a tensor of one element, of any integer type, as an int64 vector."""
    return op.Reshape(as_index(size), [1])


@variant(**_RULES, options=_OPTIONS, check=_check_reduce)
def segment_reduce(
    values: Tensor,
    index: Tensor,
    size: Tensor,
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
    ids, count = as_index(index), as_size(size)
    place = {"axis": axis, "sorted_indices": sorted_indices or unique_indices}
    if reduction not in _OF_FLOATS:
        return segment_rows(values, ids, count, reduction=reduction, empty=empty, **place)
    if reduction == "logsumexp":
        result = segment_logsumexp(widened(values), ids, count, empty=empty, **place)
    else:
        root = reduction == "std"
        result = segment_deviation(widened(values), ids, count, root=root, correction=correction, **place)
    return op.CastLike(result, values)


@variant(**_RULES, check=_check_softmax)
def segment_softmax(
    values: Tensor,
    index: Tensor,
    size: Tensor,
    *,
    axis: int = 0,
    sorted_indices: bool = False,
) -> Tensor:
    """`exp(values[i]) / sum(exp(values[j]) for each j with index[j] == index[i])`, along `axis`.

    `segment_softmax([1., 1., 5.], [0, 0, 1], 2)` is `[0.5, 0.5, 1.]`. A value that is dropped, or whose segment
    holds only -inf, gets 0. The arguments are those of `segment_reduce`.
    """
    return softmax_rows(
        values, as_index(index), as_size(size), log=False, axis=axis, sorted_indices=sorted_indices
    )


@variant(**_RULES, check=_check_softmax)
def segment_log_softmax(
    values: Tensor,
    index: Tensor,
    size: Tensor,
    *,
    axis: int = 0,
    sorted_indices: bool = False,
) -> Tensor:
    """The logarithm of `segment_softmax`, computed without leaving the logarithms.

    `segment_log_softmax([0., -1000.], [0, 0], 1)` is `[0., -1000.]`.
    """
    return softmax_rows(
        values, as_index(index), as_size(size), log=True, axis=axis, sorted_indices=sorted_indices
    )


@variant(**_RULES, check=_check_segments)
def segment_argmax(
    values: Tensor,
    index: Tensor,
    size: Tensor,
    *,
    axis: int = 0,
    sorted_indices: bool = False,
) -> Tensor:
    """The first position along `axis` of each segment's largest value or first NaN, as int64.

    An empty segment gives the length of `values` along `axis`: `segment_argmax([2, 6, 4], [0, 0, 2], 3)` is
    `[1, 3, 2]`. The arguments are those of `segment_reduce`.
    """
    return segment_position(
        widened(values),
        as_index(index),
        as_size(size),
        reduction="max",
        axis=axis,
        sorted_indices=sorted_indices,
    )


@variant(**_RULES, check=_check_segments)
def segment_argmin(
    values: Tensor,
    index: Tensor,
    size: Tensor,
    *,
    axis: int = 0,
    sorted_indices: bool = False,
) -> Tensor:
    """As `segment_argmax`, for the smallest value: `segment_argmin([2, 6, 4], [0, 0, 2], 3)` is `[0, 3, 2]`."""
    return segment_position(
        widened(values),
        as_index(index),
        as_size(size),
        reduction="min",
        axis=axis,
        sorted_indices=sorted_indices,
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
    length, bounds = size_along(values, axis=axis), as_index(pointers)
    rising = op.Concat([0], bounds, axis=0) <= op.Concat(bounds, length, axis=0)
    bounds = require(bounds, rising, that="pointers rise within the length of values")
    # A position's id is the number of pointers at or before it, less one.
    ids = running_total(drop_spare(count_at(bounds, length + 1, axis=0), axis=0), bounds) - 1
    options = {"reduction": reduction, "axis": axis, "empty": empty, "correction": correction}
    return segment_reduce(values, ids, op.Shape(bounds) - 1, **options, sorted_indices=True)
