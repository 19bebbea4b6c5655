"""ONNX's own scatter operators, exact in every element type and on any number of threads."""

from __future__ import annotations

from typing import Any

from onnxscript import INT64, opset18 as op

from scatterfuncs.analysis.specs import Spec
from scatterfuncs.errors import BoundsError
from scatterfuncs.functions.checks import check_axis, check_bounds, check_shape, shape_text
from scatterfuncs.functions.element_types import is_uint64
from scatterfuncs.functions.guards import as_index, refuse_negative, require, same_shape
from scatterfuncs.functions.optional import variant_with_optional
from scatterfuncs.functions.options import one_of
from scatterfuncs.functions.primitives import scatter_rows
from scatterfuncs.functions.reductions import REDUCTIONS
from scatterfuncs.functions.shapes import element_count, numbering, size_along, strides_of
from scatterfuncs.functions.steps import merge_at
from scatterfuncs.scripting import Tensor, template, variant

_SCATTER_RULES: dict[str, Any] = {
    "options": {"reduction": one_of(*REDUCTIONS)},
    "same_type": ("data", "updates"),
    "integers": ("indices",),
}


@template
def row_numbers(indices: Tensor, sizes: Tensor) -> Tensor:
    """The flat positions that the index tuples in the last dimension of `indices` name among `sizes`."""
    if op.Squeeze(op.Shape(sizes), [0]) > 1:  # unlike Size, this folds when onnxruntime loads
        numbers = op.Reshape(op.GatherND(numbering(sizes), indices), [-1])
    else:
        # The scatter itself checks and wraps these. An empty tuple names row 0.
        numbers = op.Reshape(op.Pad(indices, op.Concat([0], 1 - op.Shape(sizes), axis=0), None, [-1]), [-1])
    return numbers


@template
def flatten_batch(index: Tensor, updates: Tensor, batch: Tensor) -> Tensor:
    """`index`, and `updates` with its leading dimensions, which must have the sizes `batch`, taken as one."""
    shape, rank = op.Shape(updates), op.Shape(batch)
    leading, rest = op.Slice(shape, [0], rank), op.Slice(shape, rank, op.Shape(shape))
    # The scatter compares the totals itself, and that is all there is to compare in one dimension.
    fits = same_shape(op.Slice(leading, [1], rank), op.Slice(batch, [1], rank))
    index = require(index, fits, that="updates have the shape that indices and data call for")
    return index, op.Reshape(updates, op.Concat(element_count(leading), rest, axis=0), allowzero=1)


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


@variant(**_SCATTER_RULES, check=_check_nd)
def scatter_nd(
    data: Tensor,
    indices: Tensor,
    updates: Tensor,
    *,
    reduction: str = "none",
    unique_indices: bool = False,
    sorted_indices: bool = False,
) -> Tensor:
    """ONNX's ScatterND: `out[*indices[i]] = reduction(out[*indices[i]], updates[i])`, starting from `data`.

    Args:
        data: Any shape.
        indices: `[..., K]`: positions in the first K dimensions of `data`. Negative ones count from the end;
            one out of range is an error.
        updates: Of the shape `indices.shape[:-1] + data.shape[K:]`.
        reduction: none (the last update wins), add, mul, max, min, or mean (which counts the old value too).
        unique_indices: A promise that no position is named twice.
        sorted_indices: A promise that the positions come in row-major order.

    Example:
        >>> sf.scatter_nd([10, 20, 30], [[0], [0], [2]], [2, 6, 4], reduction="add").tolist()
        [18, 20, 34]
    """
    shape, depth = op.Shape(data), op.Shape(indices, start=-1)
    sizes, row_shape = op.Slice(shape, [0], depth), op.Slice(shape, depth, op.Shape(shape))
    index = row_numbers(as_index(indices), sizes)
    rows = op.Reshape(data, op.Concat(element_count(sizes), row_shape, axis=0), allowzero=1)
    index, updates = flatten_batch(index, updates, op.Shape(indices, end=-1))
    options = {"reduction": reduction, "unique_indices": unique_indices, "sorted_indices": sorted_indices}
    return op.Reshape(scatter_rows(rows, index, updates, axis=0, **options), shape, allowzero=1)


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

    Args:
        data: At least one dimension.
        indices: Of the rank of `data`, and no larger except along `axis`. Negative ones count from the end;
            one out of range is an error.
        updates: Of the shape of `indices`.
        axis: The dimension that `indices` address.
        reduction: none (the last update wins), add, mul, max, min, or mean (which counts the old value too).
        unique_indices: A promise that no element is named twice.
        sorted_indices: Accepted for symmetry; no graph is cheaper for it.

    Example:
        >>> sf.scatter_elements([10, 20, 30], [0, 0, 2], [2, 6, 4], reduction="mean").tolist()
        [6, 20, 17]
    """
    options = {"axis": axis, "reduction": reduction, "unique_indices": unique_indices}
    return merge_at(data, as_index(indices), updates, broadcast=False, **options)


def _check_cache(past: Spec, update: Spec, write_indices: Spec | None, axis: int, mode: str) -> None:
    write_indices = write_indices or Spec()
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
def cache_starts(starts: Tensor, room: Tensor, *, mode: str) -> Tensor:
    """`starts` as int64, for a cache with `room` steps: within it if circular, and else past it if negative."""
    if mode == "linear":
        return refuse_negative(as_index(starts), room)
    period = op.Max(room, 1)
    first = op.Cast(starts, to=INT64.dtype) % period
    if is_uint64(starts):
        # The cast took 2**64 from the largest.
        lost = (2**63 - 1) % period * 2 + 2
        first = op.Where(op.Cast(starts, to=INT64.dtype) < 0, first + lost, first)
    return first


@variant_with_optional(
    "write_indices",
    options={"mode": one_of("linear", "circular")},
    same_type=("past", "update"),
    integers=("write_indices",),
    check=_check_cache,
)
def tensor_scatter(
    past: Tensor, update: Tensor, write_indices: Tensor = None, *, axis: int = -2, mode: str = "linear"
) -> Tensor:
    """ONNX's TensorScatter, the update of a key-value cache: batch entry `b` is written from `write_indices[b]`.

    Args:
        past: `[batch, ...]`, with the steps along `axis`.
        update: Of the shape of `past`, but it may be shorter along `axis`.
        write_indices: `[batch]`. By default, zeros.
        axis: Any dimension but the first.
        mode: linear, where writing outside the cache is an error, or circular, where it wraps round.

    Example:
        >>> sf.tensor_scatter([[0, 0, 0]], [[1, 2]], [2], axis=1, mode="circular").tolist()
        [[2, 0, 1]]
    """
    # ScatterND refuses a position past the end, and an update that has not the shape of the block.
    sizes = op.Shape(past, end=None if axis == -1 else axis + 1)
    room = op.Gather(sizes, [-1])
    block = op.Concat(op.Shape(past, end=axis), op.Min(size_along(update, axis=axis), room), axis=0)
    divisors = op.Max(block, 1)
    positions = op.Unsqueeze(numbering(block), [-1]) / strides_of(divisors) % divisors
    if write_indices is None:
        return op.ScatterND(past, positions, update)
    column = op.Concat(op.Shape(past, end=1), op.Expand(1, op.Shape(block)), axis=0)
    starts = op.Reshape(cache_starts(write_indices, room, mode=mode), column, allowzero=1)
    last = op.Concat(op.Expand(0, op.Shape(block) - 1), [1], axis=0)
    positions = positions + starts * last
    return op.ScatterND(past, positions % op.Max(sizes, 1) if mode == "circular" else positions, update)
