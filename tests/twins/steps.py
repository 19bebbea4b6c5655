from tests.twins.builder import FLOAT, INT64, branch, op, twin
from tests.twins.element_types import is_float, widened
from tests.twins.promotion import identity_like
from tests.twins.samples import INDEX, INDEX_ONLY, cases, ints, values
from tests.twins.shapes import shape_with, size_along

COLUMN = INDEX[:, None]
PLACES = {"axis": [0, -1], "broadcast": [True, False]}


def aligned_rows(dtype):
    return values(dtype, 4, 2), COLUMN, values(dtype, 5, 2)


@twin(aligned_rows, *cases(reduction=["add", "none"], **PLACES))
def scatter_at(data, index, updates, *, axis, reduction, broadcast):
    index = op.Expand(index, shape_with(data, [1], axis=axis)) if broadcast else index
    return op.ScatterElements(
        data, index, updates, axis=axis, reduction=None if reduction == "none" else reduction
    )


@twin(lambda dtype: aligned_rows(dtype)[:2], *cases(**PLACES))
def gather_at(table, index, *, axis, broadcast=True):
    index = op.Expand(index, shape_with(table, [1], axis=axis)) if broadcast else index
    return op.GatherElements(table, index, axis=axis)


@twin(lambda dtype: (COLUMN, ints(4, 1)), {"axis": 0}, types=INDEX_ONLY)
def count_at(index, shape, *, axis):
    return op.ScatterElements(
        op.Expand(0, shape), index, op.Expand(1, op.Shape(index)), axis=axis, reduction="add"
    )


@twin(aligned_rows, *cases(reduction=["max", "mul", "min"], keep_nan=[True, True, False], **PLACES))
def reduce_at(data, index, updates, *, axis, reduction, broadcast=True, keep_nan=True):
    place = {"axis": axis, "broadcast": broadcast}
    result = scatter_at(data, index, updates, reduction=reduction, **place)

    def with_nans():
        sums = scatter_at(op.Abs(data), index, op.Abs(updates), reduction="add", **place)
        return op.Where(op.IsNaN(op.Cast(sums, to=FLOAT)), sums, result)

    return (
        branch(is_float(data), with_nans, lambda: result)
        if reduction in ("max", "min") and keep_nan
        else result
    )


@twin(lambda dtype: (INDEX == 2, *(INDEX.astype(dtype) + n for n in range(3))))
def choose(condition, updates, data, source):
    return op.Where(condition, updates, data)


@twin(lambda dtype: aligned_rows(dtype)[::2], types=("int32", "uint64"))
def widen_remainders(x, updates):
    return op.Cast(x, to=INT64)


@twin(lambda dtype: ((INDEX == 2).astype(dtype), INDEX), types=("bool", "int64"))
def running_total(counts, counted):
    return op.CumSum(op.Cast(counts, to=INT64), -1)


@twin(lambda dtype: (*aligned_rows(dtype), ints(2, 1, 4, 2)[:, None]), *cases(**PLACES))
def average_at(data, index, updates, counts, *, axis, broadcast=True):
    place, divisors = {"axis": axis, "broadcast": broadcast}, op.CastLike(counts, data)

    def total(start, rows):
        return reduce_at(start, index, rows, reduction="add", **place)

    def of_integers():
        shares = gather_at(divisors, index, **place)
        own, others = data / divisors, updates / shares
        rest = total(
            *(widen_remainders(x, updates) for x in (data - own * divisors, updates - others * shares))
        )
        share = rest / op.CastLike(counts, rest)
        share = op.Where(share * op.CastLike(counts, rest) > rest, share - op.CastLike(1, rest), share)
        return total(own, others) + op.CastLike(share, data)

    return branch(is_float(data), lambda: total(data, updates) / divisors, of_integers)


@twin(
    aligned_rows,
    *cases(reduction=["mean", "mean", "max", "add", "none"], include_self=[False, True], **PLACES),
    {"axis": 0, "reduction": "mean", "include_self": False, "broadcast": False},
)
def merge_at(data, index, updates, *, axis, reduction, include_self=True, broadcast=True):
    place = {"axis": axis, "broadcast": broadcast}
    if reduction == "none":
        return reduce_at(data, index, updates, reduction="none", **place)
    start, rows = widened(data), widened(updates)
    if reduction == "mean" or not include_self:
        shape = shape_with(index, size_along(data, axis=axis), axis=axis) if broadcast else op.Shape(data)
        counts = count_at(index, shape, axis=axis)
    if not include_self:
        start = op.Where(counts > 0, identity_like(start, reduction=reduction), start)
    if reduction == "mean":
        result = average_at(start, index, rows, counts + 1 if include_self else op.Max(counts, 1), **place)
    else:
        result = reduce_at(start, index, rows, reduction=reduction, **place)
    return op.CastLike(result, data)
