"""The twins of `functions/torch/`, along dimension 0 of a matrix unless they say otherwise.

Where torch refuses a negative index, it is replaced by the size, so that the run fails.
"""

from onnxscript import FLOAT, INT64, opset18 as op, script

ROW = [1, 4]  # each matrix has 4 columns


@script()
def scatter_reduce(input, index, src):
    """The maximum, for a float type. A sum of magnitudes finds the NaNs that a runtime's maximum loses."""
    index = op.Where(index < op.CastLike(0, index), op.Squeeze(op.Shape(input, end=1)), index)
    largest = op.ScatterElements(input, index, src, axis=0, reduction="max")
    nans = op.ScatterElements(op.Abs(input), index, op.Abs(src), axis=0, reduction="add")
    return largest - op.Where(op.CastLike(0, nans) <= nans, op.CastLike(0, nans), nans)


@script()
def index_add(input, index, source):
    """With `alpha=2`."""
    index = op.Where(index < op.CastLike(0, index), op.Squeeze(op.Shape(input, end=1)), index)
    places = op.Expand(op.Unsqueeze(index, [1]), ROW)
    return op.ScatterElements(input, places, source * op.CastLike([2], source), axis=0, reduction="add")


@script()
def index_reduce(input, index, source):
    """The product with `include_self=False`: a row that is hit starts from 1."""
    index = op.Where(index < op.CastLike(0, index), op.Squeeze(op.Shape(input, end=1)), index)
    ids = op.Unsqueeze(index, [1])
    zeros = op.Expand(0, op.Concat(op.Shape(input, end=1), op.CastLike([1], ids), axis=0))
    counts = op.ScatterElements(zeros, ids, op.Expand(1, op.Shape(ids)), axis=0, reduction="add")
    start = op.Where(counts > op.CastLike(0, counts), op.CastLike(1, input), input)
    return op.ScatterElements(start, op.Expand(ids, ROW), source, axis=0, reduction="mul")


@script()
def index_copy(input, index, source):
    index = op.Where(index < op.CastLike(0, index), op.Squeeze(op.Shape(input, end=1)), index)
    return op.ScatterElements(input, op.Expand(op.Unsqueeze(index, [1]), ROW), source, axis=0)


@script()
def index_fill(input, index):
    """With `value=7`."""
    shape = op.Concat(op.Shape(index), op.Shape(input, start=1), axis=0)
    places = op.Expand(op.Unsqueeze(index, [1]), ROW)
    return op.ScatterElements(input, places, op.Expand(op.CastLike(7, input), shape), axis=0)


@script()
def index_put(input, indices__0, values):
    """With one index tensor and `accumulate=True`."""
    places = op.Expand(op.Unsqueeze(indices__0, [1]), ROW)
    return op.ScatterElements(input, places, values, axis=0, reduction="add")


@script()
def masked_scatter(input, mask, source):
    """For vectors. Each element is read from `input` or, behind it, from `source`."""
    size = op.Shape(input)
    taken = op.Cast(op.CumSum(op.Cast(mask, to=FLOAT.dtype), 0), to=INT64.dtype)
    own = op.Range(op.CastLike(0, size), op.Squeeze(size), op.CastLike(1, size))
    places = op.Where(mask, taken + (size - op.CastLike(1, size)), own)
    return op.GatherElements(op.Concat(input, source, axis=0), places)


@script()
def slice_scatter(input, src):
    """With `start=1, end=4`, of 5 rows."""
    return op.Concat(op.Slice(input, [0], [1], [0]), src, op.Slice(input, [4], [5], [0]), axis=0)


@script()
def select_scatter(input, src):
    """With `index=1`, of 5 rows."""
    before, after = op.Slice(input, [0], [1], [0]), op.Slice(input, [2], [5], [0])
    return op.Concat(before, op.Unsqueeze(src, [0]), after, axis=0)


@script()
def diagonal_scatter(input, src):
    count, width = op.Squeeze(op.Shape(src)), op.Squeeze(op.Shape(input, start=1))
    places = op.Range(op.CastLike(0, count), count, op.CastLike(1, count)) * (width + op.CastLike(1, width))
    flat = op.Reshape(input, op.Unsqueeze(op.Size(input), [0]))
    return op.Reshape(op.ScatterElements(flat, places, src), op.Shape(input))


@script()
def bincount(input, weights):
    size = op.ReduceMax(op.Concat(input + op.CastLike(1, input), op.CastLike([0], input), axis=0))
    index = op.Where(input < op.CastLike(0, input), op.Squeeze(size, [0]), input)
    return op.ScatterElements(
        op.Expand(op.CastLike(0, weights), size), index, weights, axis=0, reduction="add"
    )
