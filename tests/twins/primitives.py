import math

from tests.twins.builder import op, twin
from tests.twins.element_types import widened
from tests.twins.promotion import identity_like
from tests.twins.samples import AXES, FLOATS, INDEX, cases, ints, one_tensor, rows, segments, values
from tests.twins.shapes import align_index, shape_with, size_along
from tests.twins.steps import average_at, count_at, gather_at, merge_at, reduce_at


def one_more(size):
    return size + op.CastLike(1, size)


@twin(lambda dtype: (INDEX, values(dtype, 5, 2), ints(2)), {"axis": 0})
def clip_ids(index, x, size, *, axis):
    ids = align_index(index, x, axis=axis)
    return op.Clip(ids, op.CastLike(-1, ids), op.Squeeze(size, [0]))


@twin(one_tensor, *AXES)
def drop_spare(x, *, axis):
    return op.Slice(x, [0], [-1], [axis])


@twin(rows, *cases(axis=[0, -1], reduction=["add", "min"], drop=[True, False], include_self=[True, False]))
def scatter_rows(data, index, updates, *, axis, reduction, include_self=True, drop=False):
    options = {"axis": axis, "reduction": reduction, "include_self": include_self}
    if not drop:
        return merge_at(data, align_index(index, data, axis=axis), updates, **options)
    ids = clip_ids(index, data, size_along(data, axis=axis), axis=axis)
    spare = op.Expand(op.CastLike(0, data), shape_with(data, [1], axis=axis))
    return drop_spare(merge_at(op.Concat(data, spare, axis=axis), ids, updates, **options), axis=axis)


@twin(segments, *cases(axis=[0], reduction=["max", "mean", "none", "min"], empty=["zero", "identity"]))
def segment_rows(values, index, size, *, axis, reduction, empty="identity", keep_nan=True):
    ids, members = clip_ids(index, values, size, axis=axis), widened(values)
    identity = widened(identity_like(values, reduction="add" if reduction == "none" else reduction))
    start = op.Expand(identity, shape_with(values, one_more(size), axis=axis))
    zero_empty = reduction in ("max", "min") and empty == "zero"
    if reduction == "mean" or zero_empty:
        counts = count_at(ids, shape_with(ids, one_more(size), axis=axis), axis=axis)
    if reduction == "mean":
        result = average_at(start, ids, members, op.Max(counts, 1), axis=axis)
    else:
        result = reduce_at(start, ids, members, axis=axis, reduction=reduction, keep_nan=keep_nan)
    if zero_empty:
        result = op.Where(counts == 0, op.CastLike(0, result), result)
    return op.CastLike(drop_spare(result, axis=axis), values)


@twin(one_tensor, types=FLOATS)
def finite_or_zero(x):
    magnitude = op.Abs(x)
    return op.Where(magnitude < op.CastLike(math.inf, magnitude), x, op.CastLike(0, x))


@twin(one_tensor, types=FLOATS)
def exp_or_nan(x):
    return op.Where(x <= op.CastLike(math.inf, x), op.Exp(x), x)


@twin(segments, *cases(axis=[0], log=[False, True]), types=("float16", "float64"))
def softmax_rows(values, index, size, *, axis, log):
    ids, members = clip_ids(index, values, size, axis=axis), widened(values)
    lowest, zeros = (
        op.Expand(op.CastLike(fill, members), shape_with(values, one_more(size), axis=axis))
        for fill in (-math.inf, 0)
    )
    largest = reduce_at(lowest, ids, members, axis=axis, reduction="max", keep_nan=False)
    shifted = members - gather_at(finite_or_zero(largest), ids, axis=axis)
    exponentials = exp_or_nan(shifted)
    sums = reduce_at(zeros, ids, exponentials, axis=axis, reduction="add")
    sums = op.Where(sums == op.CastLike(0, sums), op.CastLike(1, sums), sums)
    dropped = (ids < op.CastLike(0, ids)) | (ids == size)
    if log:
        result = shifted - gather_at(op.Log(sums), ids, axis=axis)
    else:
        result = exponentials / gather_at(sums, ids, axis=axis)
    return op.CastLike(op.Where(dropped, op.CastLike(-math.inf if log else 0, result), result), values)
