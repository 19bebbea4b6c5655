"""Reduce rows into a new `[N, F]` result, dropping indices outside `[0, N)`.

With no data to start from, the result is written fewer times. `fill` is the scalar that a row takes if nothing
names it: the reduction's identity, or with `zero_empty` a zero that must not take part in a max or a min.
"""

from __future__ import annotations

from onnxscript import opset18 as op

from scatterfuncs.functions.core.direct import restore_nans, scatter_directly, scatter_plainly
from scatterfuncs.functions.core.guards import holds, veiled
from scatterfuncs.functions.core.layout import trim_table, write_rows
from scatterfuncs.functions.core.plan import plan_rows, uses_tree
from scatterfuncs.functions.core.reductions import SELECTING, may_hold_extremes, may_hold_nan
from scatterfuncs.functions.core.strategies import FEW_ELEMENTS, FEW_ROWS
from scatterfuncs.functions.core.tree import gather_by_tree
from scatterfuncs.functions.element_types import widened
from scatterfuncs.functions.promotion import identity_like
from scatterfuncs.scripting import Tensor, template


@template
def start_plainly(
    fill: Tensor, shape: Tensor, index: Tensor, updates: Tensor, *, reduction: str, clear: bool = False
) -> Tensor:
    """By `scatter_plainly`. With `clear`, the rows that are named start from the identity instead of `fill`."""
    # Both -1 and the size address a spare row, which is then cut off.
    start, index = op.Expand(fill, op.Add(shape, [1, 0])), op.Clip(index, -1, op.Gather(shape, 0))
    if clear:
        # Rows may repeat, but all write the same.
        start = write_rows(
            start, index, op.Expand(identity_like(fill, reduction=reduction), op.Shape(updates))
        )
    return scatter_plainly(start, index, updates, reduction=reduction)[:-1]


@template
def start_directly(
    fill: Tensor,
    shape: Tensor,
    index: Tensor,
    updates: Tensor,
    *,
    reduction: str,
    zero_empty: bool,
    plainly: bool = False,
    target: str = "onnxruntime",
) -> Tensor:
    """By the operator of `target`. No update may be NaN or, with `zero_empty`, the identity."""
    start = identity_like(fill, reduction=reduction) if zero_empty else fill
    if plainly:
        result = start_plainly(start, shape, index, updates, reduction=reduction)
    else:
        options = {"reduction": reduction, "drop": True, "target": target}
        result = scatter_directly(op.Expand(start, shape), index, updates, **options)
    if not zero_empty:
        return result
    # As matrices, since onnxruntime broadcasts a scalar over a column twenty times as slowly.
    return op.Where(result == op.Reshape(start, [1, 1]), op.Reshape(fill, [1, 1]), result)


@template
def start_without_plan(
    fill: Tensor,
    shape: Tensor,
    index: Tensor,
    updates: Tensor,
    suspect: Tensor = None,
    *,
    reduction: str,
    zero_empty: bool,
) -> Tensor:
    """`start_directly` for any updates."""
    if suspect is None:
        return start_directly(fill, shape, index, updates, reduction=reduction, zero_empty=False)
    if suspect:
        result = start_plainly(fill, shape, index, updates, reduction=reduction, clear=zero_empty)
        if may_hold_nan(updates):
            result = restore_nans(result, index, updates, drop=True)
    elif zero_empty and op.Gather(shape, 0) > op.Size(index):
        # Clearing the rows that are named costs less than finding all the others.
        result = start_plainly(fill, shape, index, updates, reduction=reduction, clear=True)
    else:
        result = start_directly(fill, shape, index, updates, reduction=reduction, zero_empty=zero_empty)
    return result


@template
def start_many_rows(
    fill: Tensor,
    shape: Tensor,
    index: Tensor,
    updates: Tensor,
    plan: Tensor = None,
    source: Tensor = None,
    suspect: Tensor = None,
    *,
    reduction: str,
    zero_empty: bool,
    sorted_indices: bool,
    target: str,
) -> Tensor:
    """`reduce_anew` at any size. For max and min, `suspect` says whether `start_directly` may be wrong."""
    width = op.Gather(shape, [1])
    suspect = None if suspect is None else holds(suspect)  # so that it is no constant; see `veiled`
    if plan is None:
        plan = plan_rows(index, width, sorted_indices=sorted_indices)
    if target == "portable":
        if uses_tree(plan, width):
            result = gather_by_tree(fill, shape, index, updates, plan, source, reduction=reduction)
        else:
            result = op.Expand(fill, shape)
        if suspect is not None and may_hold_nan(updates):
            result = restore_nans(result, index, updates, source, drop=True)
    elif target == "onnxruntime" and uses_tree(plan, width):
        result = gather_by_tree(fill, shape, index, updates, plan, source, suspect, reduction=reduction)
    else:
        rows = updates if source is None else op.Gather(updates, source)
        result = start_without_plan(
            fill, shape, index, rows, suspect, reduction=reduction, zero_empty=zero_empty
        )
    return result


@template
def reduce_anew(
    size: Tensor,
    index: Tensor,
    updates: Tensor,
    plan: Tensor = None,
    source: Tensor = None,
    *,
    reduction: str,
    zero_empty: bool = False,
    sorted_indices: bool = False,
    target: str = "onnxruntime",
) -> Tensor:
    """Add, mul, max or min into `size` rows, a vector of one element. The other arguments are `scatter_rows`'s."""
    options = {"reduction": reduction, "zero_empty": zero_empty}
    index = veiled(index)
    if source is not None:
        updates, source = trim_table(updates, source)
    fill = widened(identity_like(updates, reduction="add" if zero_empty else reduction))
    rows, shape, suspect = widened(updates), op.Concat(size, op.Shape(updates, start=1), axis=0), None
    if reduction in SELECTING:
        suspect = may_hold_extremes(rows) if zero_empty else may_hold_nan(rows)
    if target == "onnxruntime":
        elements = op.Size(rows) if source is None else op.Size(source) * op.Gather(shape, 1)
        few = elements + op.ReduceProd(shape, keepdims=0) < op.Min(op.Size(index), FEW_ROWS) + FEW_ELEMENTS
    if target == "onnxruntime" and (few if suspect is None else few & ~suspect):
        members = rows if source is None else op.Gather(rows, source)
        result = start_directly(fill, shape, index, members, **options, plainly=True)
    else:
        choices = {"sorted_indices": sorted_indices, "target": target}
        result = start_many_rows(fill, shape, index, rows, plan, source, suspect, **options, **choices)
    return op.CastLike(result, updates)
