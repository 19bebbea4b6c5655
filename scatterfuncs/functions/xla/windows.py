"""Cut windows in a tensor into the widest rows that they allow.

`sizes` is the tensor's shape and `window` that of a window: vectors of one length, at least 1.
"""

from __future__ import annotations

from onnxscript import INT64, opset18 as op

from scatterfuncs.functions.core import positions_where
from scatterfuncs.scripting import Tensor, template


@template
def strides_of(sizes: Tensor) -> Tensor:
    """For each dimension, the product of the sizes after it."""
    numbers = op.Range(0, op.Size(sizes), 1)
    return op.ReduceProd(op.Where(op.Unsqueeze(numbers, [1]) < numbers, sizes, 1), [1], keepdims=0)


@template
def fold_filled(sizes: Tensor, window: Tensor) -> Tensor:
    """`sizes` and `window` with 1 for the last dimensions that a window fills; and the elements in those."""
    filled = op.CumSum(op.Cast(sizes != window, to=INT64.dtype), 0, reverse=1) == 0
    return op.Where(filled, 1, sizes), op.Where(filled, 1, window), op.ReduceProd(op.Where(filled, sizes, 1))


@template
def common_divisor(numbers: Tensor, divisor: Tensor) -> Tensor:
    """The greatest divisor of `divisor`, a positive vector of one element, that divides all `numbers`."""
    rests = op.Concat(numbers % divisor, [0], axis=0)
    while op.ReduceMax(rests, keepdims=0) > 0:
        rests = op.Concat(op.Gather(rests, positions_where(rests > 0)), divisor, axis=0)
        divisor = op.ReduceMin(rests)
        rests = rests % divisor
    return divisor


@template
def window_offsets(sizes: Tensor, window: Tensor, steps: Tensor) -> Tensor:
    """The flat positions, taken in `steps`, in a window that starts at 0."""
    strides = strides_of(sizes)
    offsets = op.Expand(0, [1])
    for dimension in range(op.Size(sizes)):
        along = op.Range(0, op.Gather(window, dimension), op.Gather(steps, dimension))
        offsets = op.Reshape(op.Unsqueeze(offsets, [1]) + along * op.Gather(strides, dimension), [-1])
    return offsets


@template
def window_rows(corners: Tensor, sizes: Tensor, window: Tensor, width: Tensor, count: Tensor) -> Tensor:
    """The rows that windows cover, window by window; and the tensor's and the updates' shapes as rows.

    Args:
        corners: The flat position in `sizes` at which each window starts.
        sizes: From `fold_filled`.
        window: From `fold_filled`.
        width: From `fold_filled`.
        count: The number of elements in the updates. If there is none, there is no row.
    """
    window = window * op.Min(count, 1)
    if op.ReduceProd(window, keepdims=0) == 1:
        index, joined = corners, [1]
    else:
        # Along the last dimension that is left, neighbours join in one row if all windows line up with it.
        last = op.CumSum(op.Cast(sizes != window, to=INT64.dtype), 0, exclusive=1, reverse=1) == 0
        line, run = op.ReduceProd(op.Where(last, sizes, 1)), op.ReduceProd(op.Where(last, window, 1))
        joined = common_divisor(op.Concat(corners, line, axis=0), op.Max(run, 1))
        offsets = window_offsets(sizes, window, op.Where(last, joined, 1))
        index = op.Reshape(op.Unsqueeze(corners / joined, [1]) + offsets / joined, [-1])
    width = width * joined
    shape = op.Concat(op.ReduceProd(sizes) / joined, width, axis=0)
    return index, shape, op.Concat(op.Shape(index), width, axis=0)
