"""Between tensors of any rank and the core's matrices."""

from __future__ import annotations

from onnxscript import opset18 as op

from scatterfuncs.scripting import Tensor, template


@template
def element_count(shape: Tensor) -> Tensor:
    """The product of `shape`, as a vector of one element."""
    return op.ReduceProd(op.Concat(shape, [1], axis=0))


@template
def around_axis(shape: Tensor, *, axis: int) -> Tensor:
    """The sizes before, at and after `axis`, each as a vector of one element. A bad axis fails the run."""
    before = [1] if axis == 0 else element_count(shape[:axis])
    after = [1] if axis == -1 else element_count(shape[axis + 1 :])
    return before, op.Gather(shape, [axis]), after


@template
def to_rows(x: Tensor, *, axis: int = 0) -> Tensor:
    """`x` as a matrix with one row for each position along `axis`."""
    before, length, after = around_axis(op.Shape(x), axis=axis)
    if axis != 0:
        x = op.Reshape(x, op.Concat(before, length, after, axis=0), allowzero=1)
        x = op.Transpose(x, perm=[1, 0, 2])
    return op.Reshape(x, op.Concat(length, before * after, axis=0), allowzero=1)


@template
def from_rows(rows: Tensor, shape: Tensor, *, axis: int = 0) -> Tensor:
    """The inverse of `to_rows`, for a result of `shape`."""
    if axis != 0:
        before, length, after = around_axis(shape, axis=axis)
        rows = op.Reshape(rows, op.Concat(length, before, after, axis=0), allowzero=1)
        rows = op.Transpose(rows, perm=[1, 0, 2])
    return op.Reshape(rows, shape, allowzero=1)


@template
def positions_where(conditions: Tensor) -> Tensor:
    """The positions at which the vector `conditions` is true."""
    return op.Squeeze(op.NonZero(conditions), [0])


@template
def write_rows(data: Tensor, index: Tensor, rows: Tensor) -> Tensor:
    """`data` with `rows` at `index`, which may repeat only with equal rows."""
    return op.ScatterND(data, op.Unsqueeze(index, [1]), rows)


@template
def trim_table(table: Tensor, source: Tensor) -> Tensor:
    """A table of no more rows than `source` names, and their positions in it, so that no work is spent on the rest."""
    if op.Gather(op.Shape(table), 0) > op.Size(source):
        table, source = op.Gather(table, source), op.Range(0, op.Size(source), 1)
    return table, source
