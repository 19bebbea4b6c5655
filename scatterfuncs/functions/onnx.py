"""ONNX's own scatter operators, exact in every element type and on any number of threads."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from onnxscript import INT64, opset18 as op

from scatterfuncs.errors import BoundsError
from scatterfuncs.export.registry import RowAccess
from scatterfuncs.export.specs import Spec
from scatterfuncs.functions.checks import check_axis, check_bounds, check_shape, shape_text
from scatterfuncs.functions.core import (
    around_axis,
    as_index,
    element_count,
    require,
    same_shape,
    scatter_along,
    scatter_rows,
)
from scatterfuncs.functions.element_types import is_uint64
from scatterfuncs.functions.options import REDUCTIONS, one_of
from scatterfuncs.scripting import Tensor, template, variant

_SCATTER_RULES: dict[str, Any] = {
    "options": {"reduction": one_of(*REDUCTIONS)},
    "same_type": ("data", "updates"),
    "integers": ("indices",),
}


@template
def row_numbers(indices: Tensor, sizes: Tensor) -> Tensor:
    """The flat positions that the index tuples in the last dimension of `indices` name among `sizes`."""
    if op.Size(sizes) == 1:
        numbers = op.Reshape(indices, [-1])  # the core checks and wraps these
    else:
        shape = op.Concat(element_count(op.Shape(indices, end=-1)), op.Shape(sizes), axis=0)
        parts = op.Transpose(op.Reshape(indices, shape, allowzero=1))
        numbers = op.Expand(0, shape[:1])
        for dimension in range(op.Size(sizes)):
            part, size = op.Gather(parts, dimension), op.Gather(sizes, dimension)
            part = require(part, (part >= -size) & (part < size), that="indices are in range")
            numbers = numbers * size + op.Where(part < 0, part + size, part)
    return numbers


def _check_nd(data: Spec, indices: Spec, updates: Spec) -> None:
    if indices.rank == 0:
        raise ValueError("indices must have at least one dimension; got a scalar")
    if data.shape is None or indices.shape is None or (depth := indices.shape[-1]) is None:
        return
    if depth > len(data.shape):
        raise ValueError(
            f"the last dimension of indices must be at most the rank of data, {len(data.shape)}; got {depth}"
        )
    expected = indices.shape[:-1] + data.shape[depth:]
    check_shape("updates", updates, expected, f"the shape indices.shape[:-1] + data.shape[{depth}:]")
    if indices.value is not None:
        for i in range(depth):
            check_bounds(f"indices[..., {i}]", Spec(value=indices.value[..., i]), data.shape[i])


def _nd_rows(specs: Mapping[str, Spec], options: Mapping[str, Any]) -> int | None:
    shape = specs["indices"].shape
    return 0 if shape is not None and shape[1:] == (1,) else None


@variant(**_SCATTER_RULES, check=_check_nd, rows=RowAccess("indices", "updates", _nd_rows))
def scatter_nd(
    data: Tensor,
    indices: Tensor,
    updates: Tensor,
    _plan: Tensor = None,
    _source: Tensor = None,
    *,
    reduction: str = "none",
    unique_indices: bool = False,
    sorted_indices: bool = False,
) -> Tensor:
    """ONNX's ScatterND: `out[*indices[i]] = reduction(out[*indices[i]], updates[i])`, starting from `data`.

    `scatter_nd([10, 20, 30], [[0], [0], [2]], [2, 6, 4], reduction="add")` is `[18, 20, 34]`.

    Args:
        data: Any shape.
        indices: `[..., K]`: positions in the first K dimensions of `data`. Negative ones count from the end;
            one out of range is an error.
        updates: Of the shape `indices.shape[:-1] + data.shape[K:]`.
        reduction: none (the last update wins), add, mul, max, min, or mean (which counts the old value too).
        unique_indices: A promise that no position is named twice.
        sorted_indices: A promise that the positions come in row-major order.
    """
    shape, depth = op.Shape(data), op.Shape(indices, start=-1)
    sizes, row_shape = op.Split(shape, op.Concat(depth, op.Shape(shape) - depth, axis=0))
    index = row_numbers(as_index(indices), sizes)
    if _source is None:
        fits = same_shape(op.Shape(updates), op.Concat(op.Shape(indices, end=-1), row_shape, axis=0))
        count = op.Shape(index)
    else:
        gathered = op.Concat(op.Shape(_source), op.Shape(updates, start=1), axis=0)
        fits = same_shape(gathered, op.Concat(op.Shape(index), row_shape, axis=0))
        count = op.Shape(updates, end=1)
    count = require(count, fits, that="updates have the shape that indices and data call for")
    width = element_count(row_shape)
    result = scatter_rows(
        op.Reshape(data, op.Concat(element_count(sizes), width, axis=0), allowzero=1),
        index,
        op.Reshape(updates, op.Concat(count, width, axis=0), allowzero=1),
        _plan,
        None if _source is None else op.Cast(_source, to=INT64.dtype),
        reduction=reduction,
        unique_indices=unique_indices,
        sorted_indices=sorted_indices,
    )
    return op.Reshape(result, shape, allowzero=1)


def _check_elements(data: Spec, indices: Spec, updates: Spec, axis: int) -> None:
    check_axis("axis", axis, "data", data)
    check_shape("updates", updates, indices.shape, "the shape of indices")
    if data.shape is None or indices.shape is None:
        return
    if indices.rank != data.rank:
        raise ValueError(f"indices must have the rank of data, {data.rank}; got {indices.rank}")
    for dimension, (size, limit) in enumerate(zip(indices.shape, data.shape, strict=True)):
        if dimension != axis % len(data.shape) and size is not None and limit is not None and size > limit:
            raise ValueError(
                f"indices must be no larger than data, {shape_text(data.shape)}, except along axis {axis}; "
                f"got {shape_text(indices.shape)}"
            )
    check_bounds("indices", indices, data.shape[axis])


@variant(**_SCATTER_RULES, check=_check_elements)
def scatter_elements(
    data: Tensor,
    indices: Tensor,
    updates: Tensor,
    *,
    axis: int = 0,
    reduction: str = "none",
    unique_indices: bool = False,
    sorted_indices: bool = False,
) -> Tensor:
    """ONNX's ScatterElements: for axis 0, `out[indices[i, j], j]` is reduced with `updates[i, j]`.

    `scatter_elements([10, 20, 30], [0, 0, 2], [2, 6, 4], reduction="mean")` is `[6, 20, 17]`.

    Args:
        data: At least one dimension.
        indices: Of the rank of `data`, and no larger except along `axis`. Negative ones count from the end;
            one out of range is an error.
        updates: Of the shape of `indices`.
        axis: The dimension that `indices` address.
        reduction: none (the last update wins), add, mul, max, min, or mean (which counts the old value too).
        unique_indices: A promise that no element is named twice.
        sorted_indices: Accepted for symmetry; no graph is cheaper for it.
    """
    fits = same_shape(op.Shape(indices), op.Shape(updates))
    shape = require(op.Shape(updates), fits, that="updates have the shape of indices")
    indices = op.Reshape(as_index(indices), shape, allowzero=1)
    return scatter_along(
        data, indices, updates, axis=axis, reduction=reduction, unique_indices=unique_indices
    )


def _check_cache(past: Spec, update: Spec, write_indices: Spec, axis: int, mode: str) -> None:
    check_axis("axis", axis, "past", past)
    if axis == 0 or -axis == past.rank:
        raise ValueError(f"axis must not be the batch dimension, which is the first; got {axis}")
    if past.shape is None:
        return
    check_shape("write_indices", write_indices, past.shape[:1], "one position for each batch entry")
    expected = [None if i == axis % len(past.shape) else size for i, size in enumerate(past.shape)]
    check_shape("update", update, expected, f"the shape of past, except along axis {axis}")
    room, length = past.shape[axis], update.shape[axis] if update.shape else None
    if room is None or length is None:
        return
    if length > room:
        raise ValueError(f"update must be no longer than past along axis {axis}, {room}; got {length}")
    if mode == "linear" and length and write_indices.value is not None:
        for start in write_indices.value.tolist():
            if not 0 <= start <= room - length:
                raise BoundsError(
                    f"write_indices must be in [0, {room - length}], for an update of length {length} to fit "
                    f"in {room}; got {start}"
                )


@template
def cache_positions(starts: Tensor, length: Tensor, room: Tensor, *, mode: str) -> Tensor:
    """`[batch, 1, length]`: where each step of each batch entry goes in a cache with `room` steps."""
    steps = op.Range(0, op.Squeeze(length, [0]), 1)
    if mode == "linear":
        first = as_index(starts)
        first = require(
            first, (first >= 0) & (first <= room - length) | (length == 0), that="the update fits"
        )
        return op.Unsqueeze(first, [1, 2]) + steps
    period = op.Max(room, 1)
    first = op.Cast(starts, to=INT64.dtype) % period
    if is_uint64(starts):
        # The cast took 2**64 from the largest.
        lost = (2**63 - 1) % period * 2 + 2
        first = op.Where(op.Cast(starts, to=INT64.dtype) < 0, first + lost, first)
    return (op.Unsqueeze(first, [1, 2]) + steps) % period


@variant(
    options={"mode": one_of("linear", "circular")},
    same_type=("past", "update"),
    integers=("write_indices",),
    check=_check_cache,
)
def tensor_scatter(
    past: Tensor, update: Tensor, write_indices: Tensor, *, axis: int = -2, mode: str = "linear"
) -> Tensor:
    """ONNX's TensorScatter, the update of a key-value cache: batch entry `b` is written from `write_indices[b]`.

    `tensor_scatter([[0, 0, 0]], [[1, 2]], [2], axis=1, mode="circular")` is `[[2, 0, 1]]`.

    Args:
        past: `[batch, ...]`, with the steps along `axis`.
        update: Of the shape of `past`, but it may be shorter along `axis`.
        write_indices: `[batch]`.
        axis: Any dimension but the first.
        mode: linear, where writing outside the cache is an error, or circular, where it wraps round.
    """
    shape = op.Shape(past)
    lanes, room, width = around_axis(shape, axis=axis)
    length = op.Gather(op.Shape(update), [axis])
    fits = op.Concat(
        same_shape(op.ScatterElements(op.Shape(update), [axis], room), shape),
        same_shape(op.Shape(write_indices), shape[:1]),
        (length <= room) & (op.Size(shape[:axis]) > 0),
        axis=0,
    )
    length = require(length, fits, that="update and write indices have shapes that fit past")
    lane_shape = op.Concat(shape[:1], element_count(shape[1:axis]), [1], axis=0)
    lane_starts = op.Reshape(op.Range(0, op.Squeeze(lanes, [0]), 1) * room, lane_shape, allowzero=1)
    result = scatter_rows(
        op.Reshape(past, op.Concat(lanes * room, width, axis=0), allowzero=1),
        op.Reshape(lane_starts + cache_positions(write_indices, length, room, mode=mode), [-1]),
        op.Reshape(update, op.Concat(lanes * length, width, axis=0), allowzero=1),
        reduction="none",
        unique_indices=True,
    )
    return op.Reshape(result, shape, allowzero=1)
