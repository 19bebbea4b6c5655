"""Reductions over the values that share an id."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from onnxscript import opset18 as op

from scatterfuncs.analysis.specs import Spec
from scatterfuncs.errors import BoundsError
from scatterfuncs.functions.checks import Shape, check_axis, check_float, check_shape, differ, shape_text
from scatterfuncs.functions.element_types import widened
from scatterfuncs.functions.guards import as_index, require
from scatterfuncs.functions.optional import variant_with_optional
from scatterfuncs.functions.options import number, one_of
from scatterfuncs.functions.primitives import drop_spare, segment_rows, softmax_rows
from scatterfuncs.functions.reductions import REDUCTIONS
from scatterfuncs.functions.shapes import shape_with, size_along
from scatterfuncs.functions.statistics import segment_deviation, segment_logsumexp, segment_position
from scatterfuncs.functions.steps import count_at, running_total
from scatterfuncs.scripting import Tensor, template, variant

_OF_FLOATS = ("var", "std", "logsumexp")
_OPTIONS = {
    "reduction": one_of(*REDUCTIONS, *_OF_FLOATS),
    "empty": one_of("zero", "identity"),
    "correction": number,
}


def _check_lanes(name: str, shape: Shape, values: Shape, axis: int) -> None:
    """`shape` is that of a tensor that lies along the first dimensions of `values`."""
    lanes = [None if size == 1 or i == axis else size for i, size in enumerate(shape)]
    if not axis < len(shape) <= len(values) or differ(lanes, values[: len(shape)]):
        raise ValueError(
            f"{name} must be a vector, or else broadcast to the first dimensions of values, {shape_text(values)}, "
            f"and reach axis {axis}; got the shape {shape_text(shape)}"
        )


def _check_segments(values: Spec, index: Spec, size: Spec | None, axis: int) -> None:
    check_axis("axis", axis, "values", values)
    if values.shape is not None and index.shape is not None:
        expected, along = list(index.shape), 0 if index.rank == 1 else axis % len(values.shape)
        if index.rank != 1:
            _check_lanes("index", index.shape, values.shape, along)
        expected[along] = values.shape[axis]
        check_shape("index", index, expected, f"the length of values along axis {axis}")
    if size is None:
        return
    if size.shape is not None and math.prod(1 if n is None else n for n in size.shape) != 1:
        raise ValueError(f"size must be a scalar or hold one element; got the shape {shape_text(size.shape)}")
    if size.value is not None and size.value.item() < 0:
        raise ValueError(f"size must be 0 or more; got {size.value.item()}")


def _check_reduce(values: Spec, index: Spec, size: Spec | None, axis: int, reduction: str) -> None:
    _check_segments(values, index, size, axis)
    if reduction in _OF_FLOATS:
        check_float(f"values, for {reduction},", values)


def _check_softmax(values: Spec, index: Spec, size: Spec | None, axis: int) -> None:
    _check_segments(values, index, size, axis)
    check_float("values", values)


_RULES: dict[str, Any] = {"same_type": ("values",), "integers": ("index", "size")}


@template
def segment_count(index: Tensor, size: Tensor = None) -> Tensor:
    """`size`, or without it the largest id plus one, as an int64 vector of one element."""
    if size is None:
        return op.ReduceMax(op.Concat(op.Reshape(as_index(index), [-1]), [-1], axis=0)) + 1
    return op.Reshape(as_index(size), [1])


@variant_with_optional("size", **_RULES, options=_OPTIONS, check=_check_reduce)
def segment_reduce(
    values: Tensor,
    index: Tensor,
    size: Tensor = None,
    *,
    reduction: str = "add",
    axis: int = 0,
    empty: str = "zero",
    correction: float = 1,
    unique_indices: bool = False,
    sorted_indices: bool = False,
) -> Tensor:
    """`out[s] = reduction(values[i] for each i with index[i] == s)`, along `axis`.

    Args:
        values: At least one dimension.
        index: A vector along `axis`, or a tensor that broadcasts to the first dimensions of `values`, such as
            `[B, E]` for `[B, E, F]` with `axis=1`. It has the length of `values` along `axis`. Ids outside
            `[0, size)` are dropped, so -1 pads.
        size: The number of segments: a scalar or one element, which may be computed in the graph. By default it
            is the largest id plus one, so the result's shape depends on values.
        reduction: none (the last value), add, mul, max, min, mean; for floats also var, std and logsumexp. var
            and std of equal values are 0, even if they are infinite.
        axis: The dimension to reduce.
        empty: What an empty segment gives. With "zero" it is 0, but 1 for mul. With "identity", max and logsumexp
            give -inf and min gives inf, or an integer type's limits.
        correction: var and std divide by the count less this, or by 1 if that is not positive. So one member
            gives 0, not NaN.
        unique_indices: A promise that no segment has two members.
        sorted_indices: A promise that `index` never falls along `axis`.

    Example:
        >>> sf.segment_reduce([2.0, 6.0, 4.0], [0, 0, 2], 4, reduction="mean").tolist()
        [4.0, 0.0, 4.0, 0.0]
    """
    ids, count = as_index(index), segment_count(index, size)
    place = {"axis": axis, "sorted_indices": sorted_indices or unique_indices}
    if reduction not in _OF_FLOATS:
        return segment_rows(values, ids, count, reduction=reduction, empty=empty, **place)
    if reduction == "logsumexp":
        result = segment_logsumexp(widened(values), ids, count, empty=empty, **place)
    else:
        root = reduction == "std"
        result = segment_deviation(widened(values), ids, count, root=root, correction=correction, **place)
    return op.CastLike(result, values)


@variant_with_optional("size", **_RULES, check=_check_softmax)
def segment_softmax(
    values: Tensor,
    index: Tensor,
    size: Tensor = None,
    *,
    axis: int = 0,
    sorted_indices: bool = False,
) -> Tensor:
    """`exp(values[i]) / sum(exp(values[j]) for each j with index[j] == index[i])`, along `axis`.

    A value that is dropped, or whose segment holds only -inf, gets 0.

    Args:
        values, index, size: As for `segment_reduce`.
        axis: The dimension along which the segments lie.
        sorted_indices: A promise that `index` never falls along `axis`.

    Example:
        >>> sf.segment_softmax([1.0, 1.0, 5.0], [0, 0, 1], 2).tolist()
        [0.5, 0.5, 1.0]
    """
    return softmax_rows(
        values,
        as_index(index),
        segment_count(index, size),
        log=False,
        axis=axis,
        sorted_indices=sorted_indices,
    )


@variant_with_optional("size", **_RULES, check=_check_softmax)
def segment_log_softmax(
    values: Tensor,
    index: Tensor,
    size: Tensor = None,
    *,
    axis: int = 0,
    sorted_indices: bool = False,
) -> Tensor:
    """The logarithm of `segment_softmax`, computed without leaving the logarithms.

    A value that is dropped, or whose segment holds only -inf, gets -inf.

    Args:
        values, index, size: As for `segment_reduce`.
        axis: The dimension along which the segments lie.
        sorted_indices: A promise that `index` never falls along `axis`.

    Example:
        >>> sf.segment_log_softmax([0.0, -1000.0], [0, 0], 1).tolist()
        [0.0, -1000.0]
    """
    return softmax_rows(
        values,
        as_index(index),
        segment_count(index, size),
        log=True,
        axis=axis,
        sorted_indices=sorted_indices,
    )


@variant_with_optional("size", **_RULES, check=_check_segments)
def segment_argmax(
    values: Tensor,
    index: Tensor,
    size: Tensor = None,
    *,
    axis: int = 0,
    sorted_indices: bool = False,
) -> Tensor:
    """The first position along `axis` of each segment's largest value or first NaN, as int64.

    An empty segment gives the length of `values` along `axis`.

    Args:
        values, index, size: As for `segment_reduce`.
        axis: The dimension along which the segments lie.
        sorted_indices: A promise that `index` never falls along `axis`.

    Example:
        >>> sf.segment_argmax([2, 6, 4], [0, 0, 2], 3).tolist()
        [1, 3, 2]
    """
    return segment_position(
        widened(values),
        as_index(index),
        segment_count(index, size),
        reduction="max",
        axis=axis,
        sorted_indices=sorted_indices,
    )


@variant_with_optional("size", **_RULES, check=_check_segments)
def segment_argmin(
    values: Tensor,
    index: Tensor,
    size: Tensor = None,
    *,
    axis: int = 0,
    sorted_indices: bool = False,
) -> Tensor:
    """As `segment_argmax`, for the smallest value: `segment_argmin([2, 6, 4], [0, 0, 2], 3)` is `[0, 3, 2]`.

    Args:
        values, index, size: As for `segment_reduce`.
        axis: The dimension along which the segments lie.
        sorted_indices: A promise that `index` never falls along `axis`.

    Example:
        >>> sf.segment_argmin([2, 6, 4], [0, 0, 2], 3).tolist()
        [0, 3, 2]
    """
    return segment_position(
        widened(values),
        as_index(index),
        segment_count(index, size),
        reduction="min",
        axis=axis,
        sorted_indices=sorted_indices,
    )


def _check_csr(values: Spec, pointers: Spec, axis: int, reduction: str) -> None:
    _check_reduce(values, Spec(), None, axis, reduction)
    if pointers.rank == 0:
        raise ValueError("pointers must have at least one dimension; got a scalar")
    if values.shape is not None and pointers.shape is not None and (last := len(pointers.shape) - 1):
        if last != axis % len(values.shape):
            raise ValueError(
                f"axis must be the last dimension of pointers, {last}, as they have the shape "
                f"{shape_text(pointers.shape)}; got {axis}"
            )
        _check_lanes("pointers", pointers.shape, values.shape, last)
    if pointers.value is None or not pointers.value.size:
        return
    pairs = np.stack([pointers.value[..., :-1], pointers.value[..., 1:]], -1)
    if len(falls := pairs[pairs[..., 0] > pairs[..., 1]]):
        raise ValueError(f"pointers must never fall; got {falls[0].tolist()}")
    length = values.shape[axis] if values.shape else None
    for pointer in (int(pointers.value.min()), int(pointers.value.max())):
        if length is not None and not 0 <= pointer <= length:
            raise BoundsError(f"pointers must be in [0, {length}]; got {pointer}")


@template
def segment_ids(pointers: Tensor, length: Tensor) -> Tensor:
    """For each of `length` positions, how many int64 `pointers` of the last dimension are not past it, less one."""
    column = shape_with(pointers, [1], axis=-1)
    before = op.Concat(op.Expand(0, column), pointers, axis=-1)
    after = op.Concat(pointers, op.Expand(length, column), axis=-1)
    bounds = require(pointers, before <= after, that="pointers rise within the length of values")
    counts = count_at(bounds, shape_with(pointers, length + 1, axis=-1), axis=-1)
    return running_total(drop_spare(counts, axis=-1), pointers) - 1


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

    Args:
        values: At least one dimension.
        pointers: They never fall, and stay within the length of `values`. They are a vector, or have a row for
            each batch entry, such as `[B, S + 1]` for values `[B, E, F]`. Empty pointers give no segments.
        reduction, empty, correction: As for `segment_reduce`.
        axis: The dimension to reduce. For a batch of pointers, it must be their last.

    Example:
        >>> sf.segment_csr([2, 6, 4], [0, 2, 2, 3]).tolist()
        [8, 0, 4]
    """
    ids = segment_ids(as_index(pointers), size_along(values, axis=axis))
    size = op.Max(op.Shape(pointers, start=-1) - 1, 0)
    options = {"reduction": reduction, "axis": axis, "empty": empty, "correction": correction}
    return segment_reduce(values, ids, size, **options, sorted_indices=True)
