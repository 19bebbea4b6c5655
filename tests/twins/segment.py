"""The twins of `functions/segment.py`, along axis 0 of a matrix.

An id out of range is clipped to -1 or `size`. Both name a spare last row, which is cut off at the end.
"""

import math

from onnxscript import FLOAT, INT64, opset18 as op, script

INFINITY, MINUS_INFINITY = math.inf, -math.inf
ROW = [1, 4]  # each matrix has 4 columns


@script()
def segment_reduce(values, index, size):
    """The mean, for a float type."""
    ids = op.Clip(op.Unsqueeze(index, [1]), op.CastLike(-1, index), size)
    sizes = op.Unsqueeze(size, [0])
    shape = op.Concat(sizes + op.CastLike(1, sizes), op.Shape(values, start=1), axis=0)
    places = op.Expand(ids, ROW)
    sums = op.ScatterElements(
        op.Expand(op.CastLike(0, values), shape), places, values, axis=0, reduction="add"
    )
    column = op.Concat(sizes + op.CastLike(1, sizes), op.CastLike([1], sizes), axis=0)
    counts = op.ScatterElements(
        op.Expand(0, column), ids, op.Expand(1, op.Shape(ids)), axis=0, reduction="add"
    )
    means = sums / op.CastLike(op.Max(counts, op.CastLike(1, counts)), sums)
    return op.Slice(means, [0], [-1], [0])


@script()
def segment_softmax(values, index, size):
    ids = op.Clip(op.Unsqueeze(index, [1]), op.CastLike(-1, index), size)
    sizes = op.Unsqueeze(size, [0])
    shape = op.Concat(sizes + op.CastLike(1, sizes), op.Shape(values, start=1), axis=0)
    places = op.Expand(ids, ROW)
    lowest = op.Expand(op.CastLike(MINUS_INFINITY, values), shape)
    largest = op.ScatterElements(lowest, places, values, axis=0, reduction="max")
    shift = op.Where(op.Abs(largest) < op.CastLike(INFINITY, values), largest, op.CastLike(0, values))
    shifted = values - op.Gather(shift, op.Squeeze(ids, [1]))
    exponentials = op.Where(shifted <= op.CastLike(INFINITY, values), op.Exp(shifted), shifted)
    zeros = op.Expand(op.CastLike(0, values), shape)
    sums = op.ScatterElements(zeros, places, exponentials, axis=0, reduction="add")
    sums = op.Where(sums == op.CastLike(0, sums), op.CastLike(1, sums), sums)
    dropped = op.Or(ids < op.CastLike(0, ids), ids == sizes)
    return op.Where(dropped, op.CastLike(0, values), exponentials / op.Gather(sums, op.Squeeze(ids, [1])))


@script()
def segment_log_softmax(values, index, size):
    ids = op.Clip(op.Unsqueeze(index, [1]), op.CastLike(-1, index), size)
    sizes = op.Unsqueeze(size, [0])
    shape = op.Concat(sizes + op.CastLike(1, sizes), op.Shape(values, start=1), axis=0)
    places = op.Expand(ids, ROW)
    lowest = op.Expand(op.CastLike(MINUS_INFINITY, values), shape)
    largest = op.ScatterElements(lowest, places, values, axis=0, reduction="max")
    shift = op.Where(op.Abs(largest) < op.CastLike(INFINITY, values), largest, op.CastLike(0, values))
    shifted = values - op.Gather(shift, op.Squeeze(ids, [1]))
    exponentials = op.Where(shifted <= op.CastLike(INFINITY, values), op.Exp(shifted), shifted)
    zeros = op.Expand(op.CastLike(0, values), shape)
    sums = op.ScatterElements(zeros, places, exponentials, axis=0, reduction="add")
    sums = op.Where(sums == op.CastLike(0, sums), op.CastLike(1, sums), sums)
    dropped = op.Or(ids < op.CastLike(0, ids), ids == sizes)
    logarithms = shifted - op.Gather(op.Log(sums), op.Squeeze(ids, [1]))
    return op.Where(dropped, op.CastLike(MINUS_INFINITY, values), logarithms)


@script()
def segment_argmax(values, index, size):
    """For a float type. The first NaN wins, and an empty segment gives the number of rows."""
    sizes = op.Unsqueeze(size, [0])
    padded = sizes + op.CastLike(1, sizes)
    wider = op.Clip(op.Unsqueeze(index, [1]), op.CastLike(-1, index), op.Squeeze(padded, [0]))
    places = op.Expand(wider, ROW)
    shape = op.Concat(padded + op.CastLike(1, padded), op.Shape(values, start=1), axis=0)
    start = op.Expand(op.CastLike(MINUS_INFINITY, values), shape)
    best = op.ScatterElements(start, places, values, axis=0, reduction="max")
    nans = op.ScatterElements(op.Abs(start), places, op.Abs(values), axis=0, reduction="add")
    best = best - op.Where(op.CastLike(0, nans) <= nans, op.CastLike(0, nans), nans)
    best = op.Slice(best, [0], [-1], [0])

    ids = op.Clip(op.Unsqueeze(index, [1]), op.CastLike(-1, index), size)
    wins = op.Or(values == op.Gather(best, op.Squeeze(ids, [1])), op.Not(values <= values))
    count = op.Shape(values, end=1)
    rows = op.Range(op.CastLike(0, count), op.Squeeze(count), op.CastLike(1, count))
    candidates = op.Where(wins, op.Unsqueeze(rows, [1]), count)
    clipped = op.Clip(index, op.CastLike(-1, index), size)
    last = op.Expand(count, op.Concat(padded, op.Shape(values, start=1), axis=0))
    first = op.ScatterElements(
        last, op.Expand(op.Unsqueeze(clipped, [1]), ROW), candidates, axis=0, reduction="min"
    )
    return op.Slice(first, [0], [-1], [0])


@script()
def segment_argmin(values, index, size):
    """For a float type. The first NaN wins, and an empty segment gives the number of rows."""
    sizes = op.Unsqueeze(size, [0])
    padded = sizes + op.CastLike(1, sizes)
    wider = op.Clip(op.Unsqueeze(index, [1]), op.CastLike(-1, index), op.Squeeze(padded, [0]))
    places = op.Expand(wider, ROW)
    shape = op.Concat(padded + op.CastLike(1, padded), op.Shape(values, start=1), axis=0)
    start = op.Expand(op.CastLike(INFINITY, values), shape)
    best = op.ScatterElements(start, places, values, axis=0, reduction="min")
    nans = op.ScatterElements(op.Abs(start), places, op.Abs(values), axis=0, reduction="add")
    best = best - op.Where(op.CastLike(0, nans) <= nans, op.CastLike(0, nans), nans)
    best = op.Slice(best, [0], [-1], [0])

    ids = op.Clip(op.Unsqueeze(index, [1]), op.CastLike(-1, index), size)
    wins = op.Or(values == op.Gather(best, op.Squeeze(ids, [1])), op.Not(values <= values))
    count = op.Shape(values, end=1)
    rows = op.Range(op.CastLike(0, count), op.Squeeze(count), op.CastLike(1, count))
    candidates = op.Where(wins, op.Unsqueeze(rows, [1]), count)
    clipped = op.Clip(index, op.CastLike(-1, index), size)
    last = op.Expand(count, op.Concat(padded, op.Shape(values, start=1), axis=0))
    first = op.ScatterElements(
        last, op.Expand(op.Unsqueeze(clipped, [1]), ROW), candidates, axis=0, reduction="min"
    )
    return op.Slice(first, [0], [-1], [0])


@script()
def segment_csr(values, pointers):
    """The sum. The id of a row is the number of pointers up to it, less 1."""
    count = op.Shape(values, end=1)
    ordered = op.Concat(op.CastLike([0], pointers), pointers, axis=-1) <= op.Concat(pointers, count, axis=-1)
    pointers = pointers + op.Gather(
        [0], op.ReduceSum(op.Where(ordered, 0, 1), keepdims=0)
    )  # fails unless ordered
    zeros, ones = op.Expand(0, count + op.CastLike(1, count)), op.Expand(1, op.Shape(pointers))
    starts = op.Slice(op.ScatterElements(zeros, pointers, ones, axis=-1, reduction="add"), [0], [-1], [-1])
    totals = op.Cast(op.CumSum(op.Cast(starts, to=FLOAT.dtype), 0), to=INT64.dtype)
    size = op.Squeeze(op.Shape(pointers)) - op.CastLike(1, count)
    ids = op.Clip(op.Unsqueeze(totals - op.CastLike(1, totals), [1]), op.CastLike(-1, totals), size)
    start = op.Expand(
        op.CastLike(0, values), op.Concat(op.Shape(pointers), op.Shape(values, start=1), axis=0)
    )
    sums = op.ScatterElements(start, op.Expand(ids, ROW), values, axis=0, reduction="add")
    return op.Slice(sums, [0], [-1], [0])
