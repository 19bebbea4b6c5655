"""Cut windows in a tensor into the widest rows that they allow.

`sizes` is the tensor's shape and `window` that of a window: vectors of one length, at least 1.
"""

from __future__ import annotations

from onnxscript import opset18 as op

from scatterfuncs.functions.shapes import strides_of
from scatterfuncs.scripting import Tensor, template


@template
def fold_filled(sizes: Tensor, window: Tensor, fills: Tensor) -> Tensor:
    """`sizes` and `window` with 1 for the last dimensions that a window `fills`; and the elements in those."""
    filled = op.CumSum(op.Where(fills, 0, 1), 0, reverse=1) == 0
    return op.Where(filled, 1, sizes), op.Where(filled, 1, window), op.ReduceProd(op.Where(filled, sizes, 1))


@template
def window_rows(corners: Tensor, sizes: Tensor, window: Tensor, *, along: tuple[int, ...]) -> Tensor:
    """The rows that windows cover, window by window, from the flat positions in `sizes` at which they start."""
    rows, strides = corners, strides_of(sizes)
    for dimension in along:
        offsets = op.Range(0, op.Gather(window, dimension), 1) * op.Gather(strides, dimension)
        rows = op.Reshape(op.Unsqueeze(rows, [1]) + offsets, [-1])
    return op.Identity(rows)
