"""The operators on runs of consecutive rows: `segment_reduce`, `embedding_bag` and `repeat_interleave`."""

from __future__ import annotations

from onnxscript import opset18 as op

from scatterfuncs.functions.element_types import widened
from scatterfuncs.functions.guards import as_index, refuse_negative, require
from scatterfuncs.functions.primitives import drop_spare, scatter_rows, segment_rows
from scatterfuncs.functions.promotion import identity_like
from scatterfuncs.functions.segment import segment_ids
from scatterfuncs.functions.shapes import around_axis, count_to, element_count, shape_with, size_along
from scatterfuncs.scripting import Tensor, template


@template
def repeat_positions(repeats: Tensor, size: Tensor = None) -> Tensor:
    """`torch.repeat_interleave(repeats)`: each `i`, `repeats[i]` times. `size` is their number, as an int64 vector."""
    pointers = op.CumSum(op.Concat([0], as_index(repeats), axis=0), 0)
    total = op.Gather(pointers, [-1])
    if size is not None:
        pointers, total = require(pointers, total == size, that="repeats sum to the output size"), size
    return op.CastLike(segment_ids(pointers, total), repeats)


@template
def reduce_bags(
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scales: Tensor = None,
    *,
    reduction: str,
    last_offset: bool,
    padding: int | None,
) -> Tensor:
    """`embedding_bag`: the rows `weight[indices]`, times `scales`, reduced from each offset to the next."""
    picks = refuse_negative(op.Reshape(as_index(indices), [-1]), op.Shape(weight, end=1))
    ids, rows = segment_ids(as_index(offsets), op.Shape(picks)), op.Gather(weight, picks)
    if scales is not None:
        rows = widened(rows) * op.Reshape(widened(scales), [-1, 1])
    if padding is not None:
        ids = op.Where(picks == (padding if padding >= 0 else op.Shape(weight, end=1) + padding), -1, ids)
    bags = op.Shape(offsets) - 1 if last_offset else op.Shape(offsets)
    options = {"reduction": reduction, "empty": "zero", "sorted_indices": padding is None}
    return op.CastLike(segment_rows(rows, ids, bags, axis=0, **options), weight)


@template
def reduce_runs(
    data: Tensor,
    bounds: Tensor,
    initial: Tensor = None,
    *,
    reduction: str,
    axis: int,
    lengths: bool,
    unsafe: bool = False,
) -> Tensor:
    """`torch.segment_reduce`. The last dimension of `bounds`, which is `axis`, holds offsets or `lengths`.

    Lengths must sum to the size of `data` along `axis`, or with `unsafe` to no more than that.
    """
    lanes, length, width = around_axis(op.Shape(data), axis=axis)
    shape = op.Concat(element_count(op.Shape(bounds, end=-1)), op.Shape(bounds, start=-1), axis=0)
    offsets = op.Reshape(as_index(bounds), shape, allowzero=1)
    if lengths:
        offsets = op.CumSum(op.Pad(offsets, [0, 1, 0, 0]), 1)
    if lengths and not unsafe:
        offsets = require(
            offsets, op.Gather(offsets, -1, axis=1) == length, that="lengths sum to the size of data"
        )
    # The lanes are laid end to end. The gap after each is one more run, which is cut off afterwards.
    starts = op.Unsqueeze(count_to(lanes), [1]) * length
    pointers = op.Concat(op.Reshape(offsets + starts, [-1]), lanes * length, axis=0)
    ids = segment_ids(pointers, lanes * length)
    rows = op.Reshape(widened(data), op.Concat(lanes * length, width, axis=0), allowzero=1)
    first = identity_like(rows, reduction=reduction) if initial is None else widened(initial)
    start = op.Expand(first, op.Concat(op.Shape(pointers) - 1, width, axis=0))
    result = scatter_rows(
        start,
        ids,
        rows,
        reduction="add" if reduction == "mean" else reduction,
        axis=0,
        drop=True,
        sorted_indices=True,
    )
    if reduction == "mean":
        # An empty run gives NaN, or else the initial value.
        counts = op.Unsqueeze(op.Slice(pointers, [1], op.Shape(pointers)) - drop_spare(pointers, axis=0), [1])
        result = result / op.CastLike(counts if initial is None else op.Max(counts, 1), result)
    result = op.Reshape(result, op.Concat(op.Shape(offsets), width, axis=0), allowzero=1)
    result = drop_spare(result, axis=1)
    shape = shape_with(data, size_along(result, axis=1), axis=axis)
    return op.CastLike(op.Reshape(result, shape, allowzero=1), data)
