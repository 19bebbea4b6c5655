"""Scatter elements: ONNX's ScatterElements, with int64 indices of the updates' shape."""

from __future__ import annotations

from onnxscript import opset18 as op

from scatterfuncs.functions.core.guards import require
from scatterfuncs.functions.core.reductions import SELECTING, may_hold_nan, write_nans
from scatterfuncs.functions.core.rows import scatter_rows
from scatterfuncs.functions.element_types import widened
from scatterfuncs.scripting import Tensor, template


@template
def flat_positions(shape: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    """Where each of `indices` points in a flattened tensor of `shape`, as a vector. Out of range fails the run."""
    size = op.Gather(shape, [axis])
    numbering = op.Range(0, op.ReduceProd(shape, keepdims=0), 1)
    positions = op.GatherElements(op.Reshape(numbering, shape, allowzero=1), indices, axis=axis)
    return require(
        op.Reshape(positions, [-1]), (indices >= -size) & (indices < size), that="indices are in range"
    )


@template
def scatter_along(
    data: Tensor,
    indices: Tensor,
    updates: Tensor,
    *,
    axis: int,
    reduction: str,
    include_self: bool = True,
    unique_indices: bool = False,
    target: str = "onnxruntime",
) -> Tensor:
    """ScatterElements in any element type, with the options of `scatter_rows`. Out of range fails the run."""
    if unique_indices and (reduction == "none" or not include_self):
        return op.ScatterElements(data, indices, updates, axis=axis)
    if target == "portable" or reduction == "mean" or not include_self:
        index = flat_positions(op.Shape(data), indices, axis=axis)
        options = {"reduction": reduction, "include_self": include_self, "unique_indices": unique_indices}
        column = scatter_rows(op.Reshape(data, [-1, 1]), index, op.Reshape(updates, [-1, 1]), **options)
        return op.Reshape(column, op.Shape(data), allowzero=1)
    if reduction == "none":
        return op.ScatterElements(data, indices, updates, axis=axis)
    start, updates = widened(data), widened(updates)
    result = op.ScatterElements(start, indices, updates, axis=axis, reduction=reduction)
    if reduction in SELECTING and (may_hold_nan(updates) | may_hold_nan(start)):
        targets = flat_positions(op.Shape(data), indices, axis=axis)
        result = write_nans(write_nans(result, targets, updates), op.Range(0, op.Size(start), 1), start)
    return op.CastLike(result, data)
