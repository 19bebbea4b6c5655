from tests.twins.builder import op, twin
from tests.twins.element_types import widened
from tests.twins.guards import as_index, require
from tests.twins.primitives import (
    clip_ids,
    drop_spare,
    exp_or_nan,
    finite_or_zero,
    one_more,
    segment_rows,
    softmax_rows,
)
from tests.twins.samples import FLOATS, cases, ints, segments, values
from tests.twins.shapes import align_index, concat, count_to, shape_with, size_along
from tests.twins.steps import count_at, gather_at, running_total

FIRST_AXIS = {"axis": [0], "sorted_indices": [False]}


@twin(segments, *cases(empty=["zero", "identity"], **FIRST_AXIS), types=FLOATS)
def segment_logsumexp(values, index, size, *, axis, empty, sorted_indices=False):
    ids, rows = clip_ids(index, values, size, axis=axis), one_more(size)
    shifts = finite_or_zero(segment_rows(values, index, rows, axis=axis, reduction="max", keep_nan=False))
    exponentials = exp_or_nan(values - gather_at(shifts, ids, axis=axis))
    result = op.Log(segment_rows(exponentials, index, rows, axis=axis, reduction="add")) + shifts
    if empty == "zero":
        counts = count_at(ids, shape_with(ids, rows, axis=axis), axis=axis)
        result = op.Where(counts == 0, op.CastLike(0, result), result)
    return drop_spare(result, axis=axis)


@twin(segments, *cases(root=[True, False], correction=[1, 0.5], **FIRST_AXIS), types=FLOATS)
def segment_deviation(values, index, size, *, axis, root, correction, sorted_indices=False):
    ids, rows = clip_ids(index, values, size, axis=axis), one_more(size)
    counts = op.CastLike(count_at(ids, shape_with(ids, rows, axis=axis), axis=axis), values)

    def reduced(x, reduction):
        return segment_rows(x, index, rows, axis=axis, reduction=reduction, keep_nan=False)

    halves = values * op.CastLike(0.5, values)
    pivots = gather_at(reduced(halves, "none"), ids, axis=axis)
    offsets = halves - pivots
    offsets = op.Where(halves == pivots, op.CastLike(0, offsets), offsets)
    scales = reduced(op.Abs(offsets), "max")
    scales = op.Where(scales > op.CastLike(0, scales), scales, op.CastLike(1, scales))
    offsets = offsets / gather_at(scales, ids, axis=axis)
    means = reduced(offsets, "add") / op.Max(counts, op.CastLike(1, counts))
    deviations = offsets - gather_at(means, ids, axis=axis)
    squares = reduced(deviations * deviations, "add")
    freedom = counts - op.CastLike(correction, counts)
    freedom = op.Where(counts > op.CastLike(correction, counts), freedom, op.CastLike(1, freedom))
    variances = op.CastLike(4, squares) * squares / freedom
    return drop_spare(op.Sqrt(variances) * scales if root else variances * scales * scales, axis=axis)


@twin(segments, *cases(reduction=["max", "min"], **FIRST_AXIS))
def segment_position(values, index, size, *, axis, reduction, sorted_indices=False):
    extremes = segment_rows(values, index, one_more(size), axis=axis, reduction=reduction)
    own = gather_at(extremes, clip_ids(index, values, size, axis=axis), axis=axis)
    length = size_along(values, axis=axis)
    positions = align_index(count_to(length), values, axis=axis)
    candidates = op.Where((values == own) | ~(values <= values), positions, length)
    return op.Min(segment_rows(candidates, index, size, axis=axis, reduction="min"), length)


@twin(lambda dtype: (ints(2, 0, 2).astype(dtype),), *cases(size=[False, True]), types=("uint8", "int64"))
def segment_count(index, size=None):
    if size is None:
        return op.ReduceMax(concat(op.Reshape(as_index(index), [-1]), [-1])) + 1
    return op.Reshape(as_index(size), [1])


@twin(segments, *cases(reduction=["std", "add", "max", "mean", "var", "logsumexp"]), types=FLOATS)
def segment_reduce(values, index, size, *, reduction):
    ids, count = as_index(index), segment_count(index, size)
    if reduction == "logsumexp":
        result = segment_logsumexp(widened(values), ids, count, axis=0, empty="zero")
    elif reduction in ("var", "std"):
        result = segment_deviation(widened(values), ids, count, axis=0, root=reduction == "std", correction=1)
    else:
        return segment_rows(values, ids, count, axis=0, reduction=reduction, empty="zero")
    return op.CastLike(result, values)


@twin(segments, types=("float16", "float64"))
def segment_softmax(values, index, size):
    return softmax_rows(values, as_index(index), segment_count(index, size), axis=0, log=False)


@twin(segments, types=FLOATS)
def segment_log_softmax(values, index, size):
    return softmax_rows(values, as_index(index), segment_count(index, size), axis=0, log=True)


@twin(segments, types=("float32", "uint8"))
def segment_argmax(values, index, size):
    return segment_position(
        widened(values), as_index(index), segment_count(index, size), axis=0, reduction="max"
    )


@twin(segments, types=("float64", "int32"))
def segment_argmin(values, index, size):
    return segment_position(
        widened(values), as_index(index), segment_count(index, size), axis=0, reduction="min"
    )


@twin(lambda dtype: (ints(1, 3, 3, 5), ints(5)), types=("int64",))
def segment_ids(pointers, length):
    column = shape_with(pointers, [1], axis=-1)
    before = op.Concat(op.Expand(op.CastLike(0, pointers), column), pointers, axis=-1)
    after = op.Concat(pointers, op.Expand(length, column), axis=-1)
    bounds = require(pointers, before <= after, that="pointers rise")
    counts = count_at(bounds, shape_with(pointers, one_more(length), axis=-1), axis=-1)
    return running_total(drop_spare(counts, axis=-1), pointers) - 1


@twin(lambda dtype: (values(dtype, 5, 2), ints(1, 3, 3, 5)))
def segment_csr(values, pointers):
    ids = segment_ids(as_index(pointers), size_along(values, axis=0))
    return segment_reduce(values, ids, op.Max(op.Shape(pointers, start=-1) - 1, 0), reduction="add")
