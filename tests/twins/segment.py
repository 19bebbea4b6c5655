import math

from tests.twins.builder import INT64, branch, op, twin
from tests.twins.core.anew import reduce_anew
from tests.twins.core.guards import as_index, require, same_shape
from tests.twins.core.layout import around_axis, from_rows, to_rows
from tests.twins.core.plan import plan_rows
from tests.twins.core.rows import count_rows, scatter_rows
from tests.twins.element_types import widened
from tests.twins.promotion import identity_like
from tests.twins.samples import FLOATS, INDEX, PLAN, cases, ints, values


def arguments(dtype):
    return values(dtype, 5, 2), INDEX, ints(3)


def planned(dtype):
    return *arguments(dtype), PLAN


@twin(lambda dtype: (values(dtype, 5, 2), ints(5, 2), ints(3)), {"axis": 0}, types=("int32", "uint8"))
def segment_ids(index, shape, size, *, axis):
    ids, given = as_index(index), op.Shape(index)

    def vector():
        before, length, after = around_axis(shape, axis=axis)
        return given == length, op.Reshape(ids, [-1]), [1], before * after

    def full():
        table = to_rows(ids, axis=axis)
        lanes = op.Gather(op.Shape(table), [1])
        table = op.Where(
            (table >= 0) & (table < size), table * lanes + op.Range(0, op.Squeeze(lanes, [0]), 1), -1
        )
        return same_shape(given, shape), op.Reshape(table, [-1]), lanes, [1]

    fits, ids, lanes, width = branch(op.Squeeze(op.Shape(given), [0]) == 1, vector, full)
    return ids, width, require(size * lanes, fits, that="shapes fit")


@twin(arguments, *cases(axis=[0, 0, -1], source=[False, True]))
def segment_rows(values, index, size, source=None, *, axis):
    size = op.Reshape(as_index(size), [1])
    size = require(size, size >= 0, that="size is not negative")
    if source is not None:
        ids = require(as_index(index), same_shape(op.Shape(index), op.Shape(source)), that="lengths fit")
        return to_rows(values, axis=axis), ids, size
    ids, width, count = segment_ids(index, op.Shape(values), size, axis=axis)
    rows = values if axis == 0 else to_rows(values, axis=axis)
    return op.Reshape(rows, op.Concat(op.Shape(ids), width, axis=0), allowzero=1), ids, count


@twin(lambda dtype: (values(dtype, 5, 2), ints(3)), *cases(axis=[0, -1]))
def reduced_shape(values, size, *, axis):
    parts = [*([] if axis == 0 else [op.Shape(values, end=axis)]), op.Reshape(op.Cast(size, to=INT64), [1])]
    return op.Concat(*parts, *([] if axis == -1 else [op.Shape(values, start=axis + 1)]), axis=0)


@twin(lambda dtype: (values(dtype, 3, 2), INDEX))
def spread(table, ids):
    clipped = op.Clip(ids, op.CastLike(-1, ids), op.Gather(op.Shape(table), 0))
    return op.Gather(op.Pad(table, [0, 0, 1, 0]), clipped)


@twin(arguments, *cases(reduction=["max", "mul", "none", "mean", "min"], empty=["zero", "identity"]))
def reduce_segments(
    rows, ids, size, plan=None, source=None, *, reduction, empty="identity", sorted_indices=False
):
    zero_empty = reduction in ("max", "min") and empty == "zero"
    options = {"reduction": reduction, "sorted_indices": sorted_indices}
    if reduction not in ("none", "mean"):
        return reduce_anew(size, ids, rows, plan, source, zero_empty=zero_empty, **options)
    fill = identity_like(rows, reduction="add" if reduction == "none" else reduction)
    data = op.Expand(fill, op.Concat(size, op.Shape(rows, start=1), axis=0))
    return scatter_rows(data, ids, rows, plan, source, drop=True, include_self=False, blank=True, **options)


@twin(planned, {"reduction": "add"})
def summarise(rows, ids, size, plan, *, reduction):
    result = reduce_segments(rows, ids, size, plan, reduction=reduction)
    return op.Reshape(result, op.Concat(size, op.Shape(rows, start=1), axis=0), allowzero=1)


@twin(planned, types=FLOATS)
def shifted_exponentials(rows, ids, size, plan):
    largest = summarise(rows, ids, size, plan, reduction="max")
    magnitude = op.Abs(largest)
    shifts = op.Where(magnitude < op.CastLike(math.inf, magnitude), largest, op.CastLike(0, largest))
    shifted = rows - spread(shifts, ids)
    exponentials = op.Exp(shifted)
    return shifts, shifted, exponentials, summarise(exponentials, ids, size, plan, reduction="add")


@twin(planned, *cases(log=[False, True]), types=FLOATS)
def normalise_segments(rows, ids, size, plan, *, log):
    _, shifted, exponentials, sums = shifted_exponentials(rows, ids, size, plan)
    sums = op.Where(sums == op.CastLike(0, sums), op.CastLike(1, sums), sums)
    dropped = op.Unsqueeze((ids < op.CastLike(0, ids)) | (ids >= size), [1])
    result = shifted - spread(op.Log(sums), ids) if log else exponentials / spread(sums, ids)
    return op.Where(dropped, op.CastLike(-math.inf if log else 0, result), result)


@twin(planned, *cases(empty=["zero", "identity"]), types=FLOATS)
def logsumexp_segments(rows, ids, size, plan, *, empty):
    shifts, _, _, sums = shifted_exponentials(rows, ids, size, plan)
    result = op.Log(sums) + shifts
    if empty == "identity":
        return result
    return op.Where(count_rows(ids, size, plan, drop=True) == 0, op.CastLike(0, result), result)


@twin(planned, *cases(root=[True, False], correction=[1, 0.5]), types=FLOATS)
def deviation_segments(rows, ids, size, plan, *, root, correction):
    pivots = spread(summarise(rows, ids, size, plan, reduction="none"), ids)
    offsets = rows - pivots
    offsets = op.Where(rows == pivots, op.CastLike(0, offsets), offsets)
    scales = summarise(op.Abs(offsets), ids, size, plan, reduction="max")
    scales = op.Where(scales <= op.CastLike(0, scales), op.CastLike(1, scales), scales)
    offsets = offsets / spread(scales, ids)
    counts = op.CastLike(count_rows(ids, size, plan, drop=True), rows)
    means = summarise(offsets, ids, size, plan, reduction="add") / op.Max(counts, op.CastLike(1, counts))
    deviations = offsets - spread(means, ids)
    squares = summarise(deviations * deviations, ids, size, plan, reduction="add")
    freedom = counts - op.CastLike(correction, counts)
    variances = squares / op.Where(freedom > op.CastLike(0, freedom), freedom, op.CastLike(1, freedom))
    return op.Sqrt(variances) * scales if root else variances * scales * scales


@twin(lambda dtype: (*planned(dtype), ints(5)), {"reduction": "max"})
def locate_segments(rows, ids, size, plan, length, *, reduction):
    extremes = spread(summarise(rows, ids, size, plan, reduction=reduction), ids)
    lanes = op.Max(op.Shape(ids) / op.Max(length, op.CastLike(1, length)), 1)
    positions = op.Unsqueeze(op.Range(0, op.Size(ids), 1) / lanes, [1])
    candidates = op.Where((rows == extremes) | (rows != rows), positions, length)
    return op.Min(summarise(candidates, ids, size, plan, reduction="min"), length)


@twin(arguments, *cases(axis=[0], sorted_indices=[False], plan=[False, True]))
def planned_segments(values, index, size, plan=None, *, axis, sorted_indices):
    rows, ids, count = segment_rows(values, index, size, axis=axis)
    if plan is None:
        plan = plan_rows(ids, op.Shape(rows, start=1), sorted_indices=sorted_indices)
    return widened(rows), ids, count, plan


@twin(arguments, *cases(reduction=["mean", "add", "std", "logsumexp"], _source=[False, True]))
def segment_reduce(values, index, size, _plan=None, _source=None, *, reduction, sorted_indices=False):
    if reduction in ("var", "std", "logsumexp"):
        members = values if _source is None else op.Gather(values, _source)
        segments = planned_segments(members, index, size, _plan, axis=0, sorted_indices=sorted_indices)
        if reduction == "logsumexp":
            reduced = op.CastLike(logsumexp_segments(*segments, empty="zero"), values)
        else:
            reduced = op.CastLike(
                deviation_segments(*segments, root=reduction == "std", correction=1), values
            )
    else:
        source = None if _source is None else op.Cast(_source, to=INT64)
        segments = segment_rows(values, index, size, _source, axis=0)
        options = {"reduction": reduction, "empty": "zero", "sorted_indices": sorted_indices}
        reduced = reduce_segments(*segments, _plan, source, **options)
    return from_rows(reduced, reduced_shape(values, size, axis=0), axis=0)


@twin(arguments, *cases(log=[False], axis=[0], sorted_indices=[False], source=[False, True]), types=FLOATS)
def softmax_along(values, index, size, plan=None, source=None, *, log, axis, sorted_indices):
    members = values if source is None else op.Gather(values, source)
    segments = planned_segments(members, index, size, plan, axis=axis, sorted_indices=sorted_indices)
    return from_rows(
        op.CastLike(normalise_segments(*segments, log=log), values), op.Shape(members), axis=axis
    )


@twin(arguments, types=("float16", "float64"))
def segment_softmax(values, index, size):
    return softmax_along(values, index, size, log=False, axis=0, sorted_indices=False)


@twin(arguments, types=FLOATS)
def segment_log_softmax(values, index, size):
    return softmax_along(values, index, size, log=True, axis=0, sorted_indices=False)


@twin(arguments, *cases(reduction=["max"], axis=[0], sorted_indices=[False], source=[False, True]))
def locate_along(values, index, size, plan=None, source=None, *, reduction, axis, sorted_indices):
    members = values if source is None else op.Gather(values, source)
    segments = planned_segments(members, index, size, plan, axis=axis, sorted_indices=sorted_indices)
    positions = locate_segments(*segments, op.Gather(op.Shape(members), [axis]), reduction=reduction)
    return from_rows(positions, reduced_shape(values, size, axis=axis), axis=axis)


@twin(arguments, types=("float32", "uint8"))
def segment_argmax(values, index, size):
    return locate_along(values, index, size, reduction="max", axis=0, sorted_indices=False)


@twin(arguments, types=("float64", "int32"))
def segment_argmin(values, index, size):
    return locate_along(values, index, size, reduction="min", axis=0, sorted_indices=False)


@twin(lambda dtype: (values(dtype, 5, 2), ints(1, 3, 3, 5)))
def segment_csr(values, pointers):
    length, bounds = op.Gather(op.Shape(values), [0]), as_index(pointers)
    rising = op.Concat([0], bounds, axis=0) <= op.Concat(bounds, length, axis=0)
    bounds = require(bounds, rising, that="pointers rise")
    zeros = op.Expand(0, op.Concat(length, [1], axis=0))
    ones = op.Expand(1, op.Concat(op.Shape(bounds), [1], axis=0))
    steps = scatter_rows(zeros, bounds, ones, reduction="add", drop=True)
    ids = op.CumSum(op.Squeeze(steps, [1]), 0) - 1
    return segment_reduce(values, ids, op.Shape(bounds) - 1, reduction="add", sorted_indices=True)
