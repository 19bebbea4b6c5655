"""The choice of strategy for reducing rows into data, in a widened type."""

from __future__ import annotations

from onnxscript import opset18 as op

from scatterfuncs.functions.core.direct import reduce_plainly, restore_nans, scatter_directly
from scatterfuncs.functions.core.guards import holds
from scatterfuncs.functions.core.plan import plan_rows, uses_tree
from scatterfuncs.functions.core.reductions import SELECTING, may_hold_nan
from scatterfuncs.functions.core.tree import scatter_by_tree
from scatterfuncs.scripting import Tensor, template

# Choosing a strategy costs more than any would save on this many elements, beyond the first of this many rows.
FEW_ELEMENTS, FEW_ROWS = 2**15, 2**18


@template
def reduce_many_rows(
    data: Tensor,
    index: Tensor,
    updates: Tensor,
    plan: Tensor = None,
    source: Tensor = None,
    nans: Tensor = None,
    *,
    reduction: str,
    drop: bool,
    sorted_indices: bool,
    target: str,
) -> Tensor:
    """`reduce_rows` at any size. For max and min, `nans` says whether updates may be NaN."""
    options = {"reduction": reduction, "drop": drop}
    width = op.Shape(data, start=1)
    nans = None if nans is None else holds(nans)  # so that it is no constant; see `veiled`
    if plan is None:
        plan = plan_rows(index, width, sorted_indices=sorted_indices)
    if target == "portable":
        result = data
        if uses_tree(plan, width):
            result = scatter_by_tree(data, index, updates, plan, source, **options)
        # Other back ends' elementwise Max and Min lose NaN too.
        if nans is not None and nans | may_hold_nan(data):
            result = restore_nans(result, index, updates, source, data, drop=drop)
    elif target == "onnxruntime" and uses_tree(plan, width):
        result = scatter_by_tree(data, index, updates, plan, source, nans, **options)
    elif nans is not None and nans | may_hold_nan(data):
        result = reduce_plainly(data, index, updates, source, **options, nans=True)
    else:
        result = scatter_directly(data, index, updates, source, **options, target=target)
    return result


@template
def reduce_rows(
    data: Tensor,
    index: Tensor,
    updates: Tensor,
    plan: Tensor = None,
    source: Tensor = None,
    *,
    reduction: str,
    drop: bool,
    sorted_indices: bool = False,
    target: str = "onnxruntime",
) -> Tensor:
    """`scatter_rows` for add, mul, max and min."""
    options = {"reduction": reduction, "drop": drop}
    nans = may_hold_nan(updates) if reduction in SELECTING else None
    if target == "onnxruntime":
        # Here and in `reduce_anew`, not in a function: `shield_captures` must see the operands to spare their views.
        elements = op.Size(updates) if source is None else op.Size(source) * op.Gather(op.Shape(updates), 1)
        few = elements + op.Size(data) < op.Min(op.Size(index), FEW_ROWS) + FEW_ELEMENTS
    if target == "onnxruntime" and (few if nans is None else few & ~nans):
        result = reduce_plainly(data, index, updates, source, **options)
    else:
        choices = {"sorted_indices": sorted_indices, "target": target}
        result = reduce_many_rows(data, index, updates, plan, source, nans, **options, **choices)
    return result
