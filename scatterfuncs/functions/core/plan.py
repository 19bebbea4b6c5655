"""Group an index by value, once, for every reduction over it.

A *plan* is one int64 vector: the positions of the index in sorted order, then its distinct values, then the
place in that order at which each value starts. It does not depend on the data, so layers can share it. An
empty plan means that sorting would not pay.
"""

from __future__ import annotations

from onnxscript import INT32, opset18 as op

from scatterfuncs.functions.core.guards import as_index, holds, require, veiled
from scatterfuncs.functions.core.layout import around_axis, positions_where
from scatterfuncs.scripting import Tensor, template

_MOST_LANES = 16
# Sorting a row costs as much as scattering this many elements; grouping one that is already sorted, the second.
_SORTED_IN, _GROUPED_IN = 24, 6
_TREE_OVERHEAD = 2**15  # the tree's fixed cost, in the same unit
_FEWEST_FOR_LANES = 4096


@template
def sorted_runs(index: Tensor, *, sorted_indices: bool = False) -> Tensor:
    """For an index that is not empty: its stable sorting order, its distinct values, and where each starts."""
    if sorted_indices or holds(index[:-1] <= index[1:]):
        order = op.Range(0, op.Size(index), 1)
    else:
        index, order = op.TopK(index, op.Shape(index), largest=0)
    starts = positions_where(op.Concat([True], index[1:] != index[:-1], axis=0))
    return order, op.Gather(index, starts), starts


@template
def sorted_runs_in_lanes(index: Tensor, lowest: Tensor, span: Tensor) -> Tensor:
    """`sorted_runs` for values in `[lowest, lowest + span)`, a range much shorter than the index.

    TopK sorts each row of a matrix on its own thread, and short rows faster. Counting merges them.
    """
    count = op.Shape(index)
    lanes = op.Min(count / span / 2 * 2, _MOST_LANES)
    length = (count + lanes - 1) / lanes
    # The padding is a value of its own, which sorts last.
    padded = op.Concat(index - lowest, op.Expand(span, lanes * length - count), axis=0)
    matrix = op.Cast(op.Reshape(padded, op.Concat(lanes, length, axis=0)), to=INT32.dtype)
    values, positions = op.TopK(matrix, length, largest=0)
    zeros = op.Expand(0, op.Concat(lanes, span + 1, axis=0))
    tallies = op.ScatterElements(zeros, values, op.Expand(1, op.Shape(values)), axis=1, reduction="add")
    totals = op.Gather(op.CumSum(tallies, 0), -1)
    starts = op.CumSum(totals, 0, exclusive=1)
    # How far each lane's run of a value moves: to the value's start, after the earlier lanes' runs.
    moves = starts + op.CumSum(tallies, 0, exclusive=1) - op.CumSum(tallies, 1, exclusive=1)
    places = op.GatherElements(moves, values, axis=1) + op.Range(0, op.Squeeze(length, [0]), 1)
    lane_starts = op.Unsqueeze(op.Range(0, op.Squeeze(lanes, [0]), 1) * length, [1])
    order = op.ScatterElements(padded, op.Reshape(places, [-1]), op.Reshape(positions + lane_starts, [-1]))
    present = positions_where(totals[:-1] > 0)
    return op.Slice(order, [0], count), present + lowest, op.GatherElements(starts, present)


@template
def fast_sorted_runs(index: Tensor) -> Tensor:
    """`sorted_runs`, by lanes where that pays."""
    count, lowest, highest = op.Shape(index), op.ReduceMin(index), op.ReduceMax(index)
    limit = op.Min(count, 2**30)  # so that the lanes can hold int32
    dense = (
        (lowest > -limit) & (highest < limit) & (highest - lowest < count / 2) & (count >= _FEWEST_FOR_LANES)
    )
    # A sample is enough: an index that passes without being sorted is only sorted more slowly.
    sample = op.Slice(index, [0], count, [0], count / 256 + 1)
    if op.Squeeze(dense, [0]) & ~holds(sample[:-1] <= sample[1:]):
        order, keys, starts = sorted_runs_in_lanes(index, lowest, highest - lowest + 1)
    else:
        order, keys, starts = sorted_runs(index)
    return order, keys, starts


@template
def tree_pays(count: Tensor, width: Tensor, *, sorted_indices: bool) -> Tensor:
    """Whether to reduce `count` rows of `width` by a plan; both are vectors of one element."""
    return op.Squeeze(
        count * (width - (_GROUPED_IN if sorted_indices else _SORTED_IN)) >= _TREE_OVERHEAD, [0]
    )


@template
def plan_rows(
    index: Tensor, width: Tensor, *, sorted_indices: bool = False, target: str = "onnxruntime"
) -> Tensor:
    """The plan for scattering rows of `width`, a vector of one element, by the int64 vector `index`."""
    if target == "native":
        return index[:0]
    index = veiled(index)
    if target == "portable":
        wanted = op.Size(index) > 0
    else:
        wanted = tree_pays(op.Shape(index), width, sorted_indices=sorted_indices)
    if wanted:
        if target == "portable":
            # The promise is about rows, and this target plans for single elements too.
            runs = sorted_runs(index)
        else:
            runs = sorted_runs(index, sorted_indices=True) if sorted_indices else fast_sorted_runs(index)
        plan = op.Concat(*runs, axis=0)
    else:
        plan = index[:0]  # OpenVINO reads an empty constant as a scalar
    return plan


@template
def uses_tree(plan: Tensor, width: Tensor, *, target: str = "onnxruntime") -> Tensor:
    """Whether to reduce rows of `width` by `plan`, which may have been made for wider ones."""
    if target == "portable":
        return op.Squeeze(op.Shape(plan) * width > 0, [0])
    return tree_pays(op.Shape(plan), width, sorted_indices=True)


@template
def plan_index(indices: Tensor, width: Tensor, *, sorted_indices: bool = False) -> Tensor:
    """The plan for indices as a variant receives them. Export calls this once for variants that share them."""
    return plan_rows(op.Reshape(as_index(indices), [-1]), width, sorted_indices=sorted_indices)


@template
def row_width(x: Tensor, *, axis: int) -> Tensor:
    """The width of the rows of `x` along `axis`, for `plan_index`."""
    before, _, after = around_axis(op.Shape(x), axis=axis)
    return before * after


@template
def read_groups(plan: Tensor, index: Tensor, size: Tensor, *, drop: bool) -> Tensor:
    """The order, and for each value of `index` that addresses `size` rows: itself, its start, and its count."""
    length = op.Shape(index)
    groups = (op.Shape(plan) - length) / 2
    order, keys, starts = op.Split(plan, op.Concat(length, groups, groups, axis=0))
    counts = op.Concat(starts[1:], length, axis=0) - starts
    if drop:
        inside = positions_where((keys >= 0) & (keys < size))
        keys, starts, counts = [op.GatherElements(part, inside) for part in (keys, starts, counts)]
    else:
        keys = require(keys, (keys >= -size) & (keys < size), that="indices are in range")
    return order, require(keys, keys[:-1] < keys[1:], that="indices are sorted as promised"), starts, counts
