"""Group an index by value, once, for every reduction over it.

A *plan* is one int64 vector: the positions of the index in sorted order, then its distinct values, then the
place in that order at which each value starts. It does not depend on the data, so layers can share it. An
empty plan means that sorting would not pay.
"""

from __future__ import annotations

import numpy as np
from onnxscript import opset18 as op

from scatterfuncs.functions.core.guards import as_index, holds
from scatterfuncs.functions.core.layout import around_axis, positions_where
from scatterfuncs.scripting import Tensor, template

NO_PLAN = np.zeros(0, np.int64)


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
def tree_pays(count: Tensor, width: Tensor, *, sorted_indices: bool) -> Tensor:
    """Whether to reduce `count` rows of `width` by sorting; both are vectors of one element."""
    narrowest = 8 if sorted_indices else 24
    return op.Squeeze((width >= narrowest) & (count * width >= 2**17), [0])


@template
def plan_rows(
    index: Tensor, width: Tensor, *, sorted_indices: bool = False, target: str = "onnxruntime"
) -> Tensor:
    """The plan for scattering rows of `width`, a vector of one element, by the int64 vector `index`."""
    if target == "native":
        return NO_PLAN
    if target == "portable":
        # The promise holds for rows. Only this target also plans for single elements.
        wanted, sorted_indices = op.Size(index) > 0, False
    else:
        wanted = tree_pays(op.Shape(index), width, sorted_indices=sorted_indices)
    if wanted:
        order, keys, starts = sorted_runs(index, sorted_indices=sorted_indices)
        plan = op.Concat(order, keys, starts, axis=0)
    else:
        plan = NO_PLAN
    return plan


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
def read_plan(plan: Tensor, index: Tensor) -> Tensor:
    """The order, and for each distinct value of `index`: itself, its start in the order, and its count."""
    length = op.Shape(index)
    groups = (op.Shape(plan) - length) / 2
    order, keys, starts = op.Split(plan, op.Concat(length, groups, groups, axis=0))
    return order, keys, starts, op.Concat(starts[1:], length, axis=0) - starts
