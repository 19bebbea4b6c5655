from tests.twins.builder import branch, op, twin
from tests.twins.samples import AXES, INDEX_ONLY, ints, one_tensor, values


@twin(lambda dtype: (values(dtype, 3),))
def element_count(shape):
    return op.ReduceProd(op.Concat(shape, op.CastLike([1], shape), axis=0))


@twin(lambda dtype: (ints(2, 3, 4),), *AXES, types=INDEX_ONLY)
def around_axis(shape, *, axis):
    before, length = [1] if axis == 0 else element_count(shape[:axis]), op.Gather(shape, [axis])
    return before, length, [1] if axis == -1 else element_count(shape[axis + 1 :])


@twin(one_tensor, *AXES)
def to_rows(x, *, axis=0):
    before, length, after = around_axis(op.Shape(x), axis=axis)
    if axis != 0:
        x = op.Transpose(op.Reshape(x, op.Concat(before, length, after, axis=0), allowzero=1), perm=[1, 0, 2])
    return op.Reshape(x, op.Concat(length, before * after, axis=0), allowzero=1)


@twin(lambda dtype: (values(dtype, 3, 2), ints(2, 3)), *AXES)
def from_rows(rows, shape, *, axis=0):
    if axis != 0:
        before, length, after = around_axis(shape, axis=axis)
        rows = op.Reshape(rows, op.Concat(length, before, after, axis=0), allowzero=1)
        rows = op.Transpose(rows, perm=[1, 0, 2])
    return op.Reshape(rows, shape, allowzero=1)


@twin(lambda dtype: (values(dtype, 6) > 2,))
def positions_where(conditions):
    return op.Squeeze(op.NonZero(conditions), [0])


@twin(lambda dtype: (values(dtype, 4, 2), ints(3, 1), values(dtype, 2, 2)))
def write_rows(data, index, rows):
    return op.ScatterND(data, op.Unsqueeze(index, [1]), rows)


@twin(lambda dtype: (values(dtype, 5, 2), ints(4, -2)))
def trim_table(table, source):
    picks, rows = branch(
        op.Gather(op.Shape(table), 0) > op.Size(source),
        lambda: (op.Range(0, op.Size(source), 1), op.Gather(table, source)),
        lambda: (source, table),
    )
    return rows, picks
