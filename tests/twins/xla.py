"""The twins of `functions/xla/`."""

from onnxscript import opset18 as op, script

ROW = [1, 4]  # each matrix has 4 columns


@script()
def xla_scatter(operand, indices, updates):
    """Add rows to a matrix. A row that is out of range goes to a spare one, which is cut off."""
    size = op.Squeeze(op.Shape(operand, end=1))
    rows = op.Clip(op.Squeeze(indices, [1]), op.CastLike(-1, indices), size)
    ids = op.Clip(op.Unsqueeze(rows, [1]), op.CastLike(-1, rows), size)
    spare = op.Expand(
        op.CastLike(0, operand), op.Concat(op.CastLike([1], ids), op.Shape(operand, start=1), axis=0)
    )
    padded = op.Concat(operand, spare, axis=0)
    sums = op.ScatterElements(padded, op.Expand(ids, ROW), updates, axis=0, reduction="add")
    return op.Slice(sums, [0], [-1], [0])


@script()
def dynamic_update_slice(operand, update, starts):
    """For vectors. The start is clamped so that the update fits."""
    length = op.Shape(update)
    last = op.Concat(op.CastLike([0], starts), op.Shape(operand) - length, axis=0)
    start = op.Min(op.Max(op.Concat(op.CastLike([0], starts), starts, axis=0), op.CastLike(0, starts)), last)
    offsets = op.Range(op.CastLike(0, length), op.Squeeze(length), op.CastLike(1, length))
    places = op.Unsqueeze(offsets, [1]) + op.ReduceSum(start)
    return op.Squeeze(op.ScatterND(op.Unsqueeze(operand, [1]), places, op.Unsqueeze(update, [1])), [1])
