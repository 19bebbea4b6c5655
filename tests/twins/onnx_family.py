"""The twins of `functions/onnx.py`."""

from onnxscript import opset18 as op, script

ROW = [1, 4]  # each matrix has 4 columns


@script()
def scatter_nd(data, indices, updates):
    """Add rows to a matrix. ScatterND would lose updates where an index repeats."""
    index = op.Expand(indices, ROW)
    return op.ScatterElements(data, index, updates, axis=0, reduction="add")


@script()
def scatter_elements(data, indices, updates):
    """The mean along axis 0 of a float matrix. Each element of `data` counts once."""
    zeros, ones = op.Expand(0, op.Shape(data)), op.Expand(1, op.Shape(indices))
    counts = op.ScatterElements(zeros, indices, ones, axis=0, reduction="add")
    sums = op.ScatterElements(data, indices, updates, axis=0, reduction="add")
    return sums / op.CastLike(counts + op.CastLike(1, counts), sums)


@script()
def tensor_scatter(past, update, write_indices):
    """Write along axis 1 of a cache of rank 3."""
    batch, length, steps = (
        op.Shape(past, end=1),
        op.Shape(past, start=1, end=2),
        op.Shape(update, start=1, end=2),
    )
    # A negative position is moved out of range, so that the run fails.
    starts = op.Where(write_indices < op.CastLike(0, write_indices), op.Squeeze(length), write_indices)
    zero, one = op.CastLike(0, starts), op.CastLike(1, starts)
    rows = op.Unsqueeze(op.Range(zero, op.Squeeze(batch), one), [1, 2]) * op.CastLike([1, 0], starts)
    columns = op.Unsqueeze(op.Range(zero, op.Squeeze(steps), one), [1]) * op.CastLike([0, 1], starts)
    places = rows + columns + op.Unsqueeze(starts, [1, 2]) * op.CastLike([0, 1], starts)
    return op.ScatterND(past, places, update)
