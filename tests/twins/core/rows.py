from tests.twins.builder import INT64, branch, op, twin
from tests.twins.core.direct import scatter_directly
from tests.twins.core.guards import require, veiled
from tests.twins.core.layout import positions_where, trim_table, write_rows
from tests.twins.core.plan import plan_rows, read_groups
from tests.twins.core.strategies import reduce_rows
from tests.twins.core.tree import merge_groups, merge_rows
from tests.twins.element_types import is_float, is_uint64, widened
from tests.twins.promotion import identity_like
from tests.twins.samples import (
    INDEX,
    INDEX_ONLY,
    PLAN,
    TARGETS,
    cases,
    ints,
    one_tensor,
    planned_rows,
    rows,
    values,
)

COUNTING = ["portable", *TARGETS[::-1]]


@twin(
    lambda dtype: (INDEX, ints(4), PLAN),
    *cases(drop=[True, False], target=COUNTING),
    types=INDEX_ONLY,
)
def count_rows(index, size, plan, *, drop, target="onnxruntime"):
    zeros = op.Expand(0, op.Concat(size, op.CastLike([1], size), axis=0))
    index = veiled(index)
    if target != "portable":
        ones = op.Expand(1, op.Concat(op.Shape(index), [1], axis=0))
        return scatter_directly(zeros, index, ones, reduction="add", drop=drop, target=target)

    def from_plan():
        _, keys, _, counts = read_groups(plan, index, size, drop=drop)
        column = op.Unsqueeze(counts, [1])
        if drop:
            return write_rows(zeros, keys, column)
        return merge_groups(zeros, keys, column, reduction="add", drop=False)

    return branch(op.Size(index) > 0, from_plan, lambda: zeros)


@twin(lambda dtype: (values(dtype, 4, 5), INDEX))
def winners_pay(data, index):
    size, width = op.Gather(op.Shape(data), 0), op.Gather(op.Shape(data), 1)
    return (width >= 4) & (op.Size(index) * width > size)


@twin(rows, *cases(drop=[False], target=TARGETS, source=[False, True, True], plan=[False, True]))
def replace_rows(data, index, updates, plan=None, source=None, *, drop, target="onnxruntime"):
    def directly():
        return scatter_directly(data, index, updates, source, reduction="none", drop=drop, target=target)

    def by_winners():
        nobody = op.Expand(-1, op.Concat(op.Shape(data, end=1), [1], axis=0))
        positions = op.Unsqueeze(op.Range(0, op.Size(index), 1), [1])
        if target == "portable":
            last = reduce_rows(nobody, index, positions, plan, reduction="max", drop=drop)
        else:
            last = scatter_directly(nobody, index, positions, reduction="none", drop=drop, target=target)
        last = op.Squeeze(last, [1])
        named = positions_where(last >= 0)
        winners = op.Gather(last, named)
        return write_rows(
            data, named, op.Gather(updates, winners if source is None else op.Gather(source, winners))
        )

    if target == "onnxruntime":
        return branch(winners_pay(data, index), by_winners, directly)
    return directly() if target == "native" else by_winners()


@twin(one_tensor, types=("int32", "int64", "uint64"))
def halves(x):
    whole = op.Cast(x, to=INT64)
    lower = whole % 2**32
    upper = (whole - lower) / 2**32
    return op.Concat(branch(is_uint64(x), lambda: upper % 2**32, lambda: upper), lower, axis=1)


@twin(lambda dtype: (*planned_rows(dtype), ints(2, 1, 4, 2)[:, None]), {"drop": False})
def average_rows(data, index, updates, plan, counts, source=None, *, drop):
    def of_floats():
        return reduce_rows(data, index, updates, plan, source, reduction="add", drop=drop) / op.CastLike(
            counts, data
        )

    def of_integers():
        sums = reduce_rows(halves(data), index, halves(updates), plan, source, reduction="add", drop=drop)
        width = op.Shape(data, start=1)
        upper, lower = op.Split(sums, op.Concat(width, width, axis=0), axis=1, outputs=2)
        carry = upper % counts
        return op.CastLike((upper - carry) / counts * 2**32 + (carry * 2**32 + lower) / counts, data)

    return branch(is_float(data), of_floats, of_integers)


@twin(lambda dtype: (values(dtype, 4, 2), ints(3, 1), values(dtype, 2, 2)), *cases(reduction=["add", "none"]))
def merge_unique(data, index, updates, *, reduction):
    if reduction == "none":
        return write_rows(data, index, updates)
    return op.CastLike(merge_rows(widened(data), index, widened(updates), reduction=reduction), data)


@twin(
    lambda dtype: (values(dtype, 4, 2), ints(3, -1), values(dtype, 2, 2)),
    *cases(reduction=["add", "none"], drop=[True, False]),
)
def scatter_unique(data, index, updates, *, reduction, drop):
    size = op.Shape(data, end=1)
    if not drop:
        index = require(index, (index >= -size) & (index < size), that="in range")
        return merge_unique(data, index, updates, reduction=reduction)
    inside = positions_where((index >= op.CastLike(0, index)) & (index < size))
    return branch(
        op.Size(inside) == op.Size(index),
        lambda: merge_unique(data, index, updates, reduction=reduction),
        lambda: merge_unique(data, op.Gather(index, inside), op.Gather(updates, inside), reduction=reduction),
    )


@twin(
    rows,
    {"reduction": "mean"},
    {"reduction": "mean", "include_self": False, "plan": True},
    {"reduction": "none", "source": True, "drop": True},
    {"reduction": "max", "include_self": False, "sorted_indices": True},
    {"reduction": "add", "unique_indices": True, "source": True},
    {"reduction": "mul"},
)
def scatter_rows(
    data,
    index,
    updates,
    plan=None,
    source=None,
    *,
    reduction,
    drop=False,
    include_self=True,
    blank=False,
    unique_indices=False,
    sorted_indices=False,
):
    if unique_indices and (reduction != "mean" or not include_self):
        rows = updates if source is None else op.Gather(updates, source)
        return scatter_unique(data, index, rows, reduction=reduction if include_self else "none", drop=drop)
    if source is not None:
        updates, source = trim_table(updates, source)
    index, clear = veiled(index), not include_self and not blank
    if reduction == "none":
        return replace_rows(data, index, updates, plan, source, drop=drop)
    if plan is None and (reduction == "mean" or clear):
        plan = plan_rows(index, op.Shape(data, start=1), sorted_indices=sorted_indices)
    start = widened(data)
    if reduction == "mean" or clear:
        counts = count_rows(index, op.Shape(data, end=1), plan, drop=drop)
    if clear:
        named = positions_where(op.Squeeze(counts, [1]) > 0)
        shape = op.Concat(op.Shape(named), op.Shape(data, start=1), axis=0)
        start = write_rows(start, named, op.Expand(identity_like(start, reduction=reduction), shape))
    if reduction == "mean":
        counts = counts + 1 if include_self else op.Max(counts, 1)
        result = average_rows(start, index, widened(updates), plan, counts, source, drop=drop)
    else:
        options = {"reduction": reduction, "drop": drop, "sorted_indices": sorted_indices}
        result = reduce_rows(start, index, widened(updates), plan, source, **options)
    return op.CastLike(result, data)
