import numpy as np

from tests.twins.builder import branch, op, repeat_while, twin
from tests.twins.core.blocks import reduce_by_length, reduce_padded
from tests.twins.core.layout import positions_where, write_rows
from tests.twins.core.plan import read_groups
from tests.twins.core.reductions import combine
from tests.twins.samples import INDEX_ONLY, PLAN, cases, ints, new_rows, planned_rows, values


@twin(lambda dtype: (ints(0, 2), ints(2, 28), 8), types=INDEX_ONLY)
def cut_blocks(starts, counts, length):
    blocks = (counts + (length - op.CastLike(1, length))) / length
    firsts = op.CumSum(blocks, 0, exclusive=1)
    total = op.ReduceSum(blocks, keepdims=0)
    numbers = op.Range(op.CastLike(0, total), total, op.CastLike(1, total))
    zeros = numbers * op.CastLike(0, numbers)
    owners = op.CumSum(op.ScatterElements(zeros, firsts, op.Min(firsts, op.CastLike(1, firsts))), 0)
    begins = op.GatherElements(starts - firsts * length, owners) + numbers * length
    return begins, op.Min(op.GatherElements(starts + counts, owners) - begins, length), owners, firsts, blocks


@twin(lambda dtype: (values(dtype, 80, 2), ints(2, 78)), *cases(reduction=["add", "max"], nans=[False, True]))
def reduce_partials(rows, counts, nans=None, *, reduction):
    runs, members = op.Size(counts), op.Gather(op.Shape(rows), 0)
    cheap = 2**18 / op.Max(runs * op.Gather(op.Shape(rows), 1), 1)

    def level(counts, members, rows):
        usual = op.Max(3 * members / (2 * runs) + 1, cheap)
        length = op.Min(usual, op.ReduceMax(counts, keepdims=0), 32)
        begins, lengths, _, _, counts = cut_blocks(op.CumSum(counts, 0, exclusive=1), counts, length)
        reduced = reduce_padded(rows, begins, lengths, length, nans=nans, reduction=reduction)
        members = op.Size(begins)
        return members > runs, counts, members, op.Flatten(reduced, axis=-1)

    return repeat_while(members > runs, level, counts, members, rows)[2]


@twin(
    lambda dtype: (values(dtype, 30, 2), np.arange(30), ints(0, 2), ints(2, 28)),
    {"reduction": "add"},
    {"reduction": "max", "source": True, "nans": True, "last": True},
)
def reduce_groups(rows, order, starts, counts, source=None, nans=None, last=None, *, reduction):
    if source is not None:
        numbers = op.Range(0, op.Gather(op.Shape(rows), 0), 1)
        order = op.GatherElements(numbers, op.GatherElements(source, order))
    members = op.ReduceSum(counts, keepdims=0)
    large = members * op.Gather(op.Shape(rows), 1) >= 2**21
    factor = op.Where(large, op.CastLike(4, members), op.CastLike(1, members))
    length = op.Min(factor * members / op.Size(counts) + 1, op.ReduceMax(counts, keepdims=0), 32)
    begins, lengths, owners, firsts, blocks = cut_blocks(starts, counts, length)
    places, table = branch(
        large,
        lambda: reduce_by_length(rows, order, begins, lengths, length, nans, reduction=reduction)[::-1],
        lambda: (
            op.Range(0, op.Size(begins), 1),
            reduce_padded(rows, begins, lengths, length, order, nans, reduction=reduction),
        ),
    )
    table, several = op.Flatten(table, axis=-1), blocks > 1
    partial = op.Gather(table, op.GatherElements(places, positions_where(op.GatherElements(several, owners))))
    long = positions_where(several)
    finished = reduce_partials(partial, op.GatherElements(blocks, long), nans, reduction=reduction)
    places = op.GatherElements(places, firsts) + op.Gather(op.Shape(finished), 0)
    places = op.ScatterElements(places, long, op.Range(0, op.Size(long), 1))
    return op.Concat(*[part for part in (finished, table, last) if part is not None], axis=0), places


@twin(lambda dtype: (values(dtype, 4, 2), ints(3, 1), values(dtype, 2, 2)), {"reduction": "add"})
def merge_rows(data, keys, rows, *, reduction):
    return write_rows(data, keys, combine(op.Gather(data, keys), rows, reduction=reduction))


@twin(
    lambda dtype: (values(dtype, 4, 2), ints(-1, 3), values(dtype, 2, 2)),
    *cases(reduction=["add"], drop=[False, True]),
)
def merge_groups(data, keys, reduced, *, reduction, drop):
    def apart():
        wrapped = positions_where(keys < op.CastLike(0, keys))
        others = positions_where(keys >= op.CastLike(0, keys))
        result = merge_rows(data, op.Gather(keys, wrapped), op.Gather(reduced, wrapped), reduction=reduction)
        return merge_rows(result, op.Gather(keys, others), op.Gather(reduced, others), reduction=reduction)

    def together():
        return branch(
            op.Size(keys) == op.Gather(op.Shape(data), 0),
            lambda: combine(data, op.Reshape(reduced, op.Shape(data)), reduction=reduction),
            lambda: merge_rows(data, keys, reduced, reduction=reduction),
        )

    if drop:
        return together()
    first = op.Gather(keys, 0)
    return branch(first < op.CastLike(0, first), apart, together)


@twin(
    planned_rows,
    *cases(reduction=["add", "max"], drop=[False, True], source=[False, True], nans=[False, True]),
)
def scatter_by_tree(data, index, updates, plan, source=None, nans=None, *, reduction, drop):
    order, keys, starts, counts = read_groups(plan, index, op.Shape(data, end=1), drop=drop)

    def merged():
        table, places = reduce_groups(updates, order, starts, counts, source, nans, reduction=reduction)
        return merge_groups(data, keys, op.Gather(table, places), reduction=reduction, drop=drop)

    return branch(op.Size(keys) > 0, merged, lambda: data) if drop else merged()


@twin(lambda dtype: (*new_rows(dtype), PLAN), {"reduction": "add"})
def gather_by_tree(fill, shape, index, updates, plan, source=None, nans=None, *, reduction):
    size = op.Gather(shape, [0])
    order, keys, starts, counts = read_groups(plan, index, size, drop=True)

    def gathered():
        width = op.Gather(shape, [1])
        last = op.Expand(fill, op.Concat(op.CastLike([1], width), width, axis=0))
        table, places = reduce_groups(updates, order, starts, counts, source, nans, last, reduction=reduction)
        return op.Gather(table, op.ScatterElements(op.Expand(-1, size), keys, places))

    return branch(op.Size(keys) > 0, gathered, lambda: op.Expand(fill, shape))
