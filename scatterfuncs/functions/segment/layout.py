"""Between the segment functions' arguments and the core's rows."""

from __future__ import annotations

from onnxscript import INT64, opset18 as op

from scatterfuncs.functions.core import around_axis, as_index, require, same_shape, to_rows
from scatterfuncs.scripting import Tensor, template


@template
def segment_ids(index: Tensor, shape: Tensor, size: Tensor, *, axis: int) -> Tensor:
    """The id of each row, the rows' width, and the number of segments among them.

    A vector `index` has an id for each position along `axis`. One of the values' `shape` makes each element a row,
    and each *lane* of elements along `axis` has its own segments.
    """
    ids = as_index(index)
    given = op.Shape(index)
    if op.Squeeze(op.Shape(given), [0]) == 1:  # unlike Size, this folds at load
        before, length, after = around_axis(shape, axis=axis)
        ids, width, lanes, fits = op.Reshape(ids, [-1]), before * after, [1], given == length
    else:
        ids = to_rows(ids, axis=axis)
        lanes = op.Gather(op.Shape(ids), [1])
        ids = op.Where((ids >= 0) & (ids < size), ids * lanes + op.Range(0, op.Squeeze(lanes, [0]), 1), -1)
        ids, width, fits = op.Reshape(ids, [-1]), [1], same_shape(given, shape)
    count = require(size * lanes, fits, that="index has the length of values along axis or their shape")
    return ids, width, count


@template
def segment_rows(values: Tensor, index: Tensor, size: Tensor, source: Tensor = None, *, axis: int) -> Tensor:
    """The values as rows, each row's id, and the number of segments among them, as a vector of one element."""
    size = op.Reshape(as_index(size), [1])
    size = require(size, size >= 0, that="size is not negative")
    if source is not None:
        fits = same_shape(op.Shape(index), op.Shape(source))
        ids = require(as_index(index), fits, that="index has the length of values along axis")
        return to_rows(values, axis=axis), ids, size
    ids, width, count = segment_ids(index, op.Shape(values), size, axis=axis)
    rows = values if axis == 0 else to_rows(values, axis=axis)
    return op.Reshape(rows, op.Concat(op.Shape(ids), width, axis=0), allowzero=1), ids, count


@template
def reduced_shape(values: Tensor, size: Tensor, *, axis: int) -> Tensor:
    """The shape of `values` with `size` along `axis`."""
    before = [] if axis == 0 else [op.Shape(values, end=axis)]
    after = [] if axis == -1 else [op.Shape(values, start=axis + 1)]
    return op.Concat(*before, op.Reshape(op.Cast(size, to=INT64.dtype), [1]), *after, axis=0)


@template
def spread(table: Tensor, ids: Tensor) -> Tensor:
    """For each id, its row of `table`; zeros for an id that is dropped."""
    # Both -1 and the size address the row of padding.
    return op.Gather(op.Pad(table, [0, 0, 1, 0]), op.Clip(ids, -1, op.Gather(op.Shape(table), 0)))
