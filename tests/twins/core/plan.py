import numpy as np

from tests.twins.builder import INT32, branch, op, twin
from tests.twins.core.guards import as_index, holds, require, veiled
from tests.twins.core.layout import around_axis, positions_where
from tests.twins.samples import AXES, INDEX, INDEX_ONLY, PLAN, TARGETS, cases, ints, one_tensor


@twin(lambda dtype: (INDEX,), *cases(sorted_indices=[False, True]), types=INDEX_ONLY)
def sorted_runs(index, *, sorted_indices=False):
    if sorted_indices:
        order = op.Range(0, op.Size(index), 1)
    else:
        given = index
        index, order = branch(
            holds(index[:-1] <= index[1:]),
            lambda: (given, op.Range(0, op.Size(given), 1)),
            lambda: op.TopK(given, op.Shape(given), largest=0, outputs=2),
        )
    starts = positions_where(op.Concat([True], index[1:] != index[:-1], axis=0))
    return order, op.Gather(index, starts), starts


@twin(lambda dtype: (np.tile(INDEX, 3), ints(0), ints(4)), types=INDEX_ONLY)
def sorted_runs_in_lanes(index, lowest, span):
    count = op.Shape(index)
    lanes = op.Min(count / span / 2 * 2, 16)
    length = (count + lanes - 1) / lanes
    padded = op.Concat(index - lowest, op.Expand(span, lanes * length - count), axis=0)
    matrix = op.Cast(op.Reshape(padded, op.Concat(lanes, length, axis=0)), to=INT32)
    values, positions = op.TopK(matrix, length, largest=0, outputs=2)
    zeros = op.Expand(0, op.Concat(lanes, span + op.CastLike(1, span), axis=0))
    tallies = op.ScatterElements(zeros, values, op.Expand(1, op.Shape(values)), axis=1, reduction="add")
    totals = op.Gather(op.CumSum(tallies, 0), -1)
    starts = op.CumSum(totals, 0, exclusive=1)
    moves = starts + op.CumSum(tallies, 0, exclusive=1) - op.CumSum(tallies, 1, exclusive=1)
    places = op.GatherElements(moves, values, axis=1) + op.Range(0, op.Squeeze(length, [0]), 1)
    lane_starts = op.Unsqueeze(op.Range(0, op.Squeeze(lanes, [0]), 1) * length, [1])
    order = op.ScatterElements(padded, op.Reshape(places, [-1]), op.Reshape(positions + lane_starts, [-1]))
    present = positions_where(totals[:-1] > 0)
    return op.Slice(order, [0], count), present + lowest, op.GatherElements(starts, present)


@twin(lambda dtype: (np.tile(INDEX, 1000),), types=INDEX_ONLY)
def fast_sorted_runs(index):
    count, lowest, highest = op.Shape(index), op.ReduceMin(index), op.ReduceMax(index)
    limit = op.Min(count, 2**30)
    dense = (lowest > -limit) & (highest < limit) & (highest - lowest < count / 2) & (count >= 4096)

    def in_lanes():
        gap = highest - lowest
        order, keys, starts = sorted_runs_in_lanes(index, lowest, gap + op.CastLike(1, gap))
        return keys, order, starts

    def at_once():
        order, keys, starts = sorted_runs(index)
        return keys, order, starts

    sample = op.Slice(index, [0], count, [0], count / 256 + 1)
    keys, order, starts = branch(
        op.Squeeze(dense, [0]) & ~holds(sample[:-1] <= sample[1:]), in_lanes, at_once
    )
    return order, keys, starts


@twin(lambda dtype: (ints(10**5), ints(25)), *cases(sorted_indices=[False, True]), types=INDEX_ONLY)
def tree_pays(count, width, *, sorted_indices):
    saved = count * (width - op.CastLike(6 if sorted_indices else 24, width))
    return op.Squeeze(saved >= op.CastLike(2**15, saved), [0])


@twin(
    lambda dtype: (INDEX, ints(2**17)),
    *cases(target=[*TARGETS, "onnxruntime"], sorted_indices=[False, True]),
    types=INDEX_ONLY,
)
def plan_rows(index, width, *, sorted_indices=False, target="onnxruntime"):
    if target == "native":
        return index[:0]
    index = veiled(index)
    if target == "portable":
        return branch(op.Size(index) > 0, lambda: op.Concat(*sorted_runs(index), axis=0), lambda: index[:0])

    def plan():
        runs = sorted_runs(index, sorted_indices=True) if sorted_indices else fast_sorted_runs(index)
        return op.Concat(*runs, axis=0)

    return branch(tree_pays(op.Shape(index), width, sorted_indices=sorted_indices), plan, lambda: index[:0])


@twin(lambda dtype: (PLAN, ints(2**13)), *cases(target=["onnxruntime", "portable"]), types=INDEX_ONLY)
def uses_tree(plan, width, *, target="onnxruntime"):
    if target == "portable":
        return op.Squeeze(op.Shape(plan) * width > 0, [0])
    return tree_pays(op.Shape(plan), width, sorted_indices=True)


@twin(lambda dtype: (INDEX.astype(dtype), ints(2**17)), types=("int32", "uint8"))
def plan_index(indices, width, *, sorted_indices=False):
    return plan_rows(op.Reshape(as_index(indices), [-1]), width, sorted_indices=sorted_indices)


@twin(one_tensor, *AXES)
def row_width(x, *, axis):
    before, _, after = around_axis(op.Shape(x), axis=axis)
    return before * after


@twin(lambda dtype: (PLAN, INDEX, ints(3)), *cases(drop=[True, False]), types=INDEX_ONLY)
def read_groups(plan, index, size, *, drop):
    length = op.Shape(index)
    groups = (op.Shape(plan) - length) / 2
    order, keys, starts = op.Split(plan, op.Concat(length, groups, groups, axis=0), outputs=3)
    counts = op.Concat(starts[1:], length, axis=0) - starts
    if drop:
        inside = positions_where((keys >= op.CastLike(0, keys)) & (keys < size))
        keys, starts, counts = (op.GatherElements(part, inside) for part in (keys, starts, counts))
    else:
        keys = require(keys, (keys >= -size) & (keys < size), that="in range")
    return order, require(keys, keys[:-1] < keys[1:], that="sorted"), starts, counts
