"""Between the segment functions' arguments and the core's rows."""

from __future__ import annotations

from onnxscript import INT64, opset18 as op

from scatterfuncs.functions.core import as_index, require, same_shape, to_rows
from scatterfuncs.scripting import Tensor, template


@template
def segment_ids(index: Tensor, shape: Tensor, size: Tensor, *, axis: int) -> Tensor:
    """The id of each row, and the number of *lanes*: the rows into which one position along `axis` is cut.

    A vector `index` gives one lane. One of the values' `shape` gives each element a lane, with its own segments.
    """
    ids = as_index(index)
    given = op.Shape(index)
    if op.Squeeze(op.Shape(given), [0]) == 1:  # unlike Size, this folds at load
        fits = given == op.Gather(shape, [axis])
        ids, lanes = (
            require(op.Reshape(ids, [-1]), fits, that="index has the length of values along axis"),
            [1],
        )
    else:
        ids = to_rows(ids, axis=axis)
        lanes = op.Shape(ids, start=1)
        ids = op.Where((ids >= 0) & (ids < size), ids * lanes + op.Range(0, op.Squeeze(lanes, [0]), 1), -1)
        fits = same_shape(given, shape)
        ids = require(op.Reshape(ids, [-1]), fits, that="index is a vector or has the shape of values")
    return ids, lanes


@template
def segment_rows(values: Tensor, index: Tensor, size: Tensor, source: Tensor = None, *, axis: int) -> Tensor:
    """The values as rows, each row's id, and the number of segments among them, as a vector of one element."""
    size = op.Reshape(as_index(size), [1])
    size = require(size, size >= 0, that="size is not negative")
    rows = to_rows(values, axis=axis)
    if source is not None:
        fits = same_shape(op.Shape(index), op.Shape(source))
        return rows, require(as_index(index), fits, that="index has the length of values along axis"), size
    ids, lanes = segment_ids(index, op.Shape(values), size, axis=axis)
    shape = op.Concat(op.Shape(ids), op.Shape(rows, start=1) / op.Max(lanes, 1), axis=0)
    return op.Reshape(rows, shape, allowzero=1), ids, size * lanes


@template
def reduced_shape(values: Tensor, size: Tensor, *, axis: int) -> Tensor:
    """The shape of `values` with `size` along `axis`."""
    parts = [op.Shape(values, end=axis), op.Reshape(op.Cast(size, to=INT64.dtype), [1])]
    return op.Concat(*parts, *([] if axis == -1 else [op.Shape(values, start=axis + 1)]), axis=0)


@template
def spread(table: Tensor, ids: Tensor) -> Tensor:
    """For each id, its row of `table`; zeros for an id that is dropped."""
    # Both -1 and the size address the row of padding.
    return op.Gather(op.Pad(table, [0, 0, 1, 0]), op.Clip(ids, -1, op.Gather(op.Shape(table), 0)))
