"""The variants that make indices: `argsort`, `unique` and `searchsorted`, with NumPy's order, in which NaN is last."""

from __future__ import annotations

from typing import Any

from onnxscript import FLOAT, INT64, opset18 as op

from scatterfuncs.analysis.specs import Spec
from scatterfuncs.functions.checks import check_axis, differ, shape_text
from scatterfuncs.functions.element_types import is_float, widened
from scatterfuncs.functions.options import one_of
from scatterfuncs.functions.promotion import identity_like
from scatterfuncs.functions.shapes import around_axis, count_to, element_count, size_along
from scatterfuncs.functions.steps import running_total
from scatterfuncs.limits import INT64_MAX
from scatterfuncs.scripting import Tensor, template, variant
from scatterfuncs.scripting.variant import parse_integer

_POWERS_OF_TWO = [2**k for k in range(63)]


def _check_axis(values: Spec, axis: int | None) -> None:
    if axis is not None:
        check_axis("axis", axis, "values", values)


@template
def sort_order(values: Tensor, *, axis: int) -> Tensor:
    """The stable order along `axis`, with NaN last."""
    keys, count, rising = widened(values), size_along(values, axis=axis), {"axis": axis, "largest": 0}
    if is_float(values):
        # TopK has no place for NaN. So it is sorted as infinity, and a second sort moves it to the end.
        is_number = keys == keys
        _, rough = op.TopK(op.Where(is_number, keys, identity_like(keys, reduction="min")), count, **rising)
        ranks = op.GatherElements(op.Cast(~is_number, to=FLOAT.dtype), rough, axis=axis)
        _, moves = op.TopK(ranks, count, **rising)
        order = op.GatherElements(rough, moves, axis=axis)
    else:
        _, order = op.TopK(keys, count, **rising)
    return order


@variant(same_type=("values",), check=_check_axis)
def argsort(values: Tensor, *, axis: int = -1) -> Tensor:
    """`np.argsort(values, axis, kind="stable")`: the int64 positions that sort `values`, equal ones in their order.

    Args:
        values: At least one dimension. NaN sorts after everything else.
        axis: The dimension to sort.

    Example:
        >>> sf.argsort([2, 0, 2, 0]).tolist()
        [1, 3, 0, 2]
    """
    return sort_order(values, axis=axis)


@template
def numpy_order_head(values: Tensor, count: Tensor, *, axis: int, falling: bool) -> Tensor:
    """The first `count` of the stable order, or with `falling` of its reverse. `count` is a vector of one size."""
    order = sort_order(values, axis=axis)
    if falling:
        order = op.Slice(order, [-1], [-INT64_MAX], [axis], [-1])
    return op.Slice(order, [0], count, [axis])


@template
def numpy_sorted_part(values: Tensor, start: Tensor, stop: Tensor, *, axis: int) -> Tensor:
    """The sorted values from `start` to `stop`, which are vectors of one position within the dimension."""
    return op.GatherElements(values, op.Slice(sort_order(values, axis=axis), start, stop, [axis]), axis=axis)


@template
def group_by_order(order: Tensor, changes: Tensor) -> Tensor:
    """Each group's first position, each position's group, and each group's size.

    `order` sorts the positions, and `changes` says which of them, after the first, differ from the one before.
    """
    count = op.Shape(order)
    starts_group = op.Slice(op.Concat([1], op.Cast(changes, to=INT64.dtype), axis=0), [0], count)
    starts = op.Squeeze(op.NonZero(starts_group), [0])
    inverse = op.ScatterElements(order, order, running_total(starts_group, order) - 1)
    return op.GatherElements(order, starts), inverse, op.Concat(starts, count, axis=0)[1:] - starts


@template
def group_elements(values: Tensor) -> Tensor:
    """`group_by_order` for the equal elements of a vector. All NaN are one group."""
    order = sort_order(values, axis=-1)
    ordered = op.GatherElements(values, order)
    changes = ordered[1:] != ordered[:-1]
    if is_float(values):
        changes = changes & (ordered[:-1] == ordered[:-1])
    return group_by_order(order, changes)


@template
def group_rows(rows: Tensor) -> Tensor:
    """`group_by_order` for the equal rows of a matrix, in lexicographic order."""
    order = count_to(size_along(rows, axis=0))
    for turn in range(op.Squeeze(size_along(rows, axis=1), [0])):
        column = op.Gather(rows, -1 - turn, axis=1)
        order = op.Gather(order, sort_order(op.Gather(column, order), axis=-1))
    ordered = op.Gather(rows, order)
    differences = op.ReduceSum(op.Cast(ordered[1:] != ordered[:-1], to=FLOAT.dtype), [1], keepdims=0)
    return group_by_order(order, differences > 0)


def _optional_axis(name: str, value: Any) -> int | None:
    return None if value is None else parse_integer(name, value)


@variant(same_type=("values",), options={"axis": _optional_axis}, check=_check_axis)
def unique(
    values: Tensor,
    *,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
) -> Tensor:
    """`np.unique`: the distinct values in rising order, followed by the int64 results that are asked for.

    Args:
        values: Any shape. Without `axis`, all NaN count as one value.
        return_index: Whether to give the position at which each distinct value first occurs.
        return_inverse: Whether to give, for each of `values`, the position of its distinct value. It has the shape
            of `values`, or with `axis` is a vector.
        return_counts: Whether to give how often each distinct value occurs.
        axis: Compare whole slices along this dimension, such as rows for 0, and not single elements.

    Example:
        >>> [part.tolist() for part in sf.unique([7, 3, 7], return_inverse=True, return_counts=True)]
        [[3, 7], [1, 0, 1], [1, 2]]
    """
    if axis is None:
        flat = op.Reshape(values, [-1])
        index, inverse, counts = group_elements(flat)
        distinct = op.GatherElements(flat, index)  # onnxruntime's Gather is slow on single elements
        inverse = op.Reshape(inverse, op.Shape(values), allowzero=1)
    else:
        before, count, after = around_axis(op.Shape(values), axis=axis)
        blocks = op.Reshape(values, op.Concat(before, count, after, axis=0), allowzero=1)
        rows = op.Reshape(
            op.Transpose(blocks, perm=[1, 0, 2]), op.Concat(count, before * after, axis=0), allowzero=1
        )
        index, inverse, counts = group_rows(rows)
        distinct = op.Gather(values, index, axis=axis)
    return distinct, *[index] * return_index, *[inverse] * return_inverse, *[counts] * return_counts


def _check_search(sequence: Spec, values: Spec) -> None:
    check_axis("axis", -1, "sequence", sequence)
    if sequence.shape is None or values.shape is None or sequence.rank == 1:
        return
    if differ(sequence.shape[:-1], values.shape[:-1]):
        raise ValueError(
            f"values must have the leading dimensions of sequence, {shape_text(sequence.shape[:-1])}; "
            f"got the shape {shape_text(values.shape)}"
        )


@variant(same_type=("sequence", "values"), options={"side": one_of("left", "right")}, check=_check_search)
def searchsorted(sequence: Tensor, values: Tensor, *, side: str = "left") -> Tensor:
    """`np.searchsorted`: the int64 position in the sorted `sequence` at which each value would keep it sorted.

    Args:
        sequence: A vector that never falls, with any NaN last. As in torch, it may instead be a batch of such
            vectors, `[..., N]`, for `values` of the shape `[..., M]`.
        values: Any shape, which the result has too.
        side: left or right: whether a value goes before or after those that equal it.

    Example:
        >>> sf.searchsorted([0, 0, 2], [0, 1, 2, 3]).tolist()
        [0, 2, 2, 3]
    """
    length, batch = op.Shape(sequence, start=-1), element_count(op.Shape(sequence, end=-1))
    table = op.Reshape(sequence, op.Concat(batch, length, axis=0), allowzero=1)
    each = element_count(op.Slice(op.Shape(values), op.Shape(op.Shape(sequence)) - 1, [INT64_MAX]))
    sought = op.Reshape(values, op.Concat(batch, each, axis=0), allowzero=1)
    # A binary search in which all values take the same steps. These add up to the length.
    position = op.Expand(0, op.Shape(sought))
    bits = op.ReduceSum(op.Cast(length >= _POWERS_OF_TWO, to=INT64.dtype), keepdims=0)
    for turn in range(bits):
        power = op.Gather(_POWERS_OF_TWO, turn)
        step = (length + power) / (power + power)
        last = op.GatherElements(table, position + (step - 1), axis=1)
        passed = last < sought if side == "left" else last <= sought
        if is_float(sequence):
            passed = ~(last >= sought) & (last == last) if side == "left" else passed | (sought != sought)
        position = position + op.Cast(passed, to=INT64.dtype) * step
    return op.Reshape(position, op.Shape(values), allowzero=1)
