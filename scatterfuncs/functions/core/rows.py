"""Scatter rows: `[N, F]` data, an int64 `[E]` index and `[E, F]` updates."""

from __future__ import annotations

from onnxscript import INT64, opset18 as op

from scatterfuncs.functions.core.direct import scatter_directly
from scatterfuncs.functions.core.guards import require, veiled
from scatterfuncs.functions.core.layout import positions_where, trim_table, write_rows
from scatterfuncs.functions.core.plan import plan_rows, read_groups
from scatterfuncs.functions.core.strategies import reduce_rows
from scatterfuncs.functions.core.tree import merge_groups, merge_rows
from scatterfuncs.functions.element_types import is_float, is_uint64, widened
from scatterfuncs.functions.promotion import identity_like
from scatterfuncs.scripting import Tensor, template


@template
def count_rows(
    index: Tensor, size: Tensor, plan: Tensor, *, drop: bool, target: str = "onnxruntime"
) -> Tensor:
    """How often `index` names each of `size` rows, as int64 `[size, 1]`. `size` is a vector of one element."""
    zeros, index = op.Expand(0, op.Concat(size, [1], axis=0)), veiled(index)
    if target == "portable":
        if op.Size(index) > 0:
            _, keys, _, counts = read_groups(plan, index, size, drop=drop)
            column = op.Unsqueeze(counts, [1])
            if drop:
                result = write_rows(zeros, keys, column)
            else:
                result = merge_groups(zeros, keys, column, reduction="add", drop=False)
        else:
            result = zeros
        return result
    ones = op.Expand(1, op.Concat(op.Shape(index), [1], axis=0))
    return scatter_directly(zeros, index, ones, reduction="add", drop=drop, target=target)


@template
def winners_pay(data: Tensor, index: Tensor) -> Tensor:
    """Whether a table of each row's last update costs less than scattering every element."""
    size, width = op.Gather(op.Shape(data), 0), op.Gather(op.Shape(data), 1)
    return (width >= 4) & (op.Size(index) * width > size)


@template
def replace_rows(
    data: Tensor,
    index: Tensor,
    updates: Tensor,
    plan: Tensor = None,
    source: Tensor = None,
    *,
    drop: bool,
    target: str = "onnxruntime",
) -> Tensor:
    """`scatter_rows` for the reduction none: each row takes its last update."""
    if target == "native":
        return scatter_directly(data, index, updates, source, reduction="none", drop=drop, target=target)
    if target == "portable" or winners_pay(data, index):
        nobody = op.Expand(-1, op.Concat(op.Shape(data, end=1), [1], axis=0))
        positions = op.Unsqueeze(op.Range(0, op.Size(index), 1), [1])
        if target == "portable":
            last = reduce_rows(nobody, index, positions, plan, reduction="max", drop=drop)
        else:
            last = scatter_directly(nobody, index, positions, reduction="none", drop=drop, target=target)
        last = op.Squeeze(last, [1])
        named = positions_where(last >= 0)
        winners = op.Gather(last, named)
        result = write_rows(
            data, named, op.Gather(updates, winners if source is None else op.Gather(source, winners))
        )
    else:
        result = scatter_directly(data, index, updates, source, reduction="none", drop=drop, target=target)
    return result


@template
def halves(x: Tensor) -> Tensor:
    """The upper and the lower 32 bits of an integer matrix, side by side, as int64."""
    whole = op.Cast(x, to=INT64.dtype)
    lower = whole % 2**32
    upper = (whole - lower) / 2**32
    if is_uint64(x):
        upper = upper % 2**32
    return op.Concat(upper, lower, axis=1)


@template
def average_rows(
    data: Tensor,
    index: Tensor,
    updates: Tensor,
    plan: Tensor,
    counts: Tensor,
    source: Tensor = None,
    *,
    drop: bool,
) -> Tensor:
    """The sum of `data` and the updates, over `counts`. Integers round down, and their sums cannot overflow."""
    if is_float(data):
        total = reduce_rows(data, index, updates, plan, source, reduction="add", drop=drop)
        mean = total / op.CastLike(counts, data)
    else:
        sums = reduce_rows(halves(data), index, halves(updates), plan, source, reduction="add", drop=drop)
        width = op.Shape(data, start=1)
        upper, lower = op.Split(sums, op.Concat(width, width, axis=0), axis=1)
        carry = upper % counts
        mean = op.CastLike((upper - carry) / counts * 2**32 + (carry * 2**32 + lower) / counts, data)
    return mean


@template
def merge_unique(data: Tensor, index: Tensor, updates: Tensor, *, reduction: str) -> Tensor:
    """`merge_rows` in any element type, for the reduction none too."""
    if reduction == "none":
        return write_rows(data, index, updates)
    return op.CastLike(merge_rows(widened(data), index, widened(updates), reduction=reduction), data)


@template
def scatter_unique(data: Tensor, index: Tensor, updates: Tensor, *, reduction: str, drop: bool) -> Tensor:
    """`scatter_rows` for an index that does not repeat."""
    size = op.Shape(data, end=1)
    if not drop:
        index = require(index, (index >= -size) & (index < size), that="indices are in range")
        return merge_unique(data, index, updates, reduction=reduction)
    inside = positions_where((index >= 0) & (index < size))
    if op.Size(inside) == op.Size(index):
        result = merge_unique(data, index, updates, reduction=reduction)
    else:
        result = merge_unique(data, op.Gather(index, inside), op.Gather(updates, inside), reduction=reduction)
    return result


@template
def scatter_rows(
    data: Tensor,
    index: Tensor,
    updates: Tensor,
    plan: Tensor = None,
    source: Tensor = None,
    *,
    reduction: str,
    drop: bool = False,
    include_self: bool = True,
    blank: bool = False,
    unique_indices: bool = False,
    sorted_indices: bool = False,
) -> Tensor:
    """`data[index[e]] = reduction(data[index[e]], updates[e])` for each `e`, in any element type.

    Args:
        data: `[N, F]`.
        index: int64 `[E]`.
        updates: `[E, F]`; with `source`, any number of rows.
        plan: From `plan_rows(index)`, if several reductions share the index.
        source: int64 `[E]`. The updates are then `updates[source]`, which may never be built.
        reduction: none, add, mul, max, min or mean.
        drop: Whether indices outside `[0, N)` are dropped. Otherwise negative ones count from the end, and
            those outside `[-N, N)` fail the run.
        include_self: Whether a row that is named keeps its old value as an operand.
        blank: That `data` holds only the reduction's identity, so that it need not be cleared.
        unique_indices: A promise that no row is named twice.
        sorted_indices: A promise that `index` never falls.
    """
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
