"""Reduce rows with a scatter operator's own `reduction`."""

from __future__ import annotations

from onnxscript import opset18 as op

from scatterfuncs.scripting import Tensor, template


@template
def apply_operator(data: Tensor, index: Tensor, updates: Tensor, *, reduction: str, target: str) -> Tensor:
    """One scatter operator. Negative indices count from the end; NaN may be lost in max and min."""
    attribute = None if reduction == "none" else reduction
    if target == "native":
        return op.ScatterND(data, op.Unsqueeze(index, [1]), updates, reduction=attribute)
    # onnxruntime's ScatterND loses updates under threads. Its ScatterElements does not, and is
    # twice as fast along the last axis.
    columns = op.Transpose(updates)
    indices = op.Expand(index, op.Shape(columns))
    return op.Transpose(op.ScatterElements(op.Transpose(data), indices, columns, axis=1, reduction=attribute))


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
    if (op.ReduceMin(index, keepdims=0) >= 0) & (op.ReduceMax(index, keepdims=0) < size):
        result = apply_operator(data, index, updates, reduction=reduction, target=target)
    else:
        # Both -1 and `size` address a spare row, which is then cut off.
        spare = op.Pad(data, [0, 0, 1, 0])
        spare = apply_operator(spare, op.Clip(index, -1, size), updates, reduction=reduction, target=target)
        result = spare[:-1]
    return result
