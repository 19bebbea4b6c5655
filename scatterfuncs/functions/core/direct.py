"""Reduce rows with a scatter operator's own `reduction`."""

from __future__ import annotations

from onnxscript import opset18 as op

from scatterfuncs.functions.core.reductions import SELECTING, combine, write_nans
from scatterfuncs.scripting import Tensor, template

_CHUNK_ELEMENTS = 2**17  # scattered at a time, so that their expanded index stays in cache


@template
def scatter_plainly(
    data: Tensor, index: Tensor, updates: Tensor, *, reduction: str | None, target: str = "onnxruntime"
) -> Tensor:
    """A scatter operator, in the fewest nodes. Negative indices count from the end; max and min may lose NaN."""
    if target == "native":
        return op.ScatterND(data, op.Unsqueeze(index, [1]), updates, reduction=reduction)
    # onnxruntime's ScatterND loses updates under threads; its ScatterElements does not. The index gets one more
    # dimension, since onnxruntime drops an Expand that only takes a size from 1 to 0.
    indices = op.Expand(op.Unsqueeze(index, [1]), op.Concat([1], op.Shape(updates), axis=0))
    return op.ScatterElements(data, op.Squeeze(indices, [0]), updates, reduction=reduction)


@template
def scatter_columns(data: Tensor, index: Tensor, updates: Tensor, *, reduction: str | None) -> Tensor:
    """ScatterElements on transposed chunks. onnxruntime's is twice as fast along the last axis."""
    size, width = op.Shape(data, end=1), op.Shape(data, start=1)
    step = op.Max(_CHUNK_ELEMENTS / op.Max(width, 1), 4 * size)  # each chunk also copies the data
    columns = op.Transpose(data)
    for chunk in range(op.Squeeze((op.Shape(index) + step - 1) / step, [0])):
        start = chunk * step
        part = op.Transpose(op.Slice(updates, start, start + step, [0]))
        indices = op.Expand(op.Slice(index, start, start + step), op.Shape(part))
        columns = op.ScatterElements(columns, indices, part, axis=1, reduction=reduction)
    return op.Transpose(columns)


@template
def apply_operator(data: Tensor, index: Tensor, updates: Tensor, *, reduction: str, target: str) -> Tensor:
    """`scatter_plainly`, in the layout that is fastest for the sizes."""
    attribute = None if reduction == "none" else reduction
    if target == "native":
        return scatter_plainly(data, index, updates, reduction=attribute, target=target)
    if op.Size(updates) > op.Max(op.Size(index), 2 * op.Size(data), 2**14):
        result = scatter_columns(data, index, updates, reduction=attribute)
    elif op.Gather(op.Shape(updates), 1) == 1:
        result = op.ScatterElements(data, op.Unsqueeze(index, [1]), updates, reduction=attribute)
    else:
        result = scatter_plainly(data, index, updates, reduction=attribute)
    return result


@template
def scatter_directly(
    data: Tensor,
    index: Tensor,
    updates: Tensor,
    source: Tensor = None,
    *,
    reduction: str,
    drop: bool,
    target: str,
) -> Tensor:
    """`reduce_rows` without a plan. NaN may be lost in max and min."""
    if source is not None:
        updates = op.Gather(updates, source)
    if not drop:
        return apply_operator(data, index, updates, reduction=reduction, target=target)
    size = op.Gather(op.Shape(data), 0)
    known_inside = False
    if op.Size(data) > op.Size(index):  # otherwise the spare row costs less than looking
        known_inside = (op.ReduceMin(index, keepdims=0) >= 0) & (op.ReduceMax(index, keepdims=0) < size)
    if known_inside:
        result = apply_operator(data, index, updates, reduction=reduction, target=target)
    else:
        # Both -1 and `size` address a spare row, which is then cut off.
        spare = op.Pad(data, [0, 0, 1, 0])
        spare = apply_operator(spare, op.Clip(index, -1, size), updates, reduction=reduction, target=target)
        result = spare[:-1]
    return result


@template
def restore_nans(
    result: Tensor, index: Tensor, updates: Tensor, source: Tensor = None, data: Tensor = None, *, drop: bool
) -> Tensor:
    """The `result` of a max or a min, with the NaNs of its updates and of the `data` that it started from."""
    if source is not None:
        updates = op.Gather(updates, source)
    size, width = op.Gather(op.Shape(result), 0), op.Gather(op.Shape(result), 1)
    rows = op.Where((index >= 0) & (index < size), index, -1 if drop else index + size)
    result = write_nans(result, op.Unsqueeze(rows * width, [1]) + op.Range(0, width, 1), updates)
    return result if data is None else write_nans(result, op.Range(0, op.Size(data), 1), data)


@template
def reduce_plainly(
    data: Tensor,
    index: Tensor,
    updates: Tensor,
    source: Tensor = None,
    *,
    reduction: str,
    drop: bool,
    nans: bool = False,
) -> Tensor:
    """`reduce_rows` with no choice of strategy. For max and min, `nans` says whether updates may be NaN."""
    if source is not None:
        updates = op.Gather(updates, source)
    if drop:
        spare = op.Clip(index, -1, op.Gather(op.Shape(data), 0))
        result = scatter_plainly(op.Pad(data, [0, 0, 1, 0]), spare, updates, reduction=reduction)[:-1]
    else:
        result = scatter_plainly(data, index, updates, reduction=reduction)
    if nans:
        return restore_nans(result, index, updates, data=data, drop=drop)
    return combine(result, data, reduction=reduction) if reduction in SELECTING else result  # for its NaNs
