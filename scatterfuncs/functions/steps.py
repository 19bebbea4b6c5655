"""The steps that primitives are made of. A target's lowering may give any of them another body.

`index` is int64 and has the rank of the data. With `broadcast` it is repeated over the dimensions in which it has
size 1; without, it has the shape of the updates. Negative indices count from the end. An index out of range, or
updates of another shape, make the scatter operator fail the run.
"""

from __future__ import annotations

from onnxscript import INT64, opset18 as op

from scatterfuncs.functions.element_types import is_float, widened
from scatterfuncs.functions.guards import refuse_negative
from scatterfuncs.functions.promotion import identity_like
from scatterfuncs.functions.reductions import SELECTING
from scatterfuncs.functions.shapes import shape_with, size_along
from scatterfuncs.scripting import Tensor, template


@template
def scatter_at(
    data: Tensor, index: Tensor, updates: Tensor, *, axis: int, reduction: str, broadcast: bool = True
) -> Tensor:
    """One scatter operator. Not ScatterND, which loses updates on onnxruntime's threads if an index repeats."""
    if broadcast:
        index = op.Expand(index, shape_with(data, [1], axis=axis))
    attributes = {} if reduction == "none" else {"reduction": reduction}
    return op.ScatterElements(data, index, updates, axis=axis, **attributes)


@template
def gather_at(table: Tensor, index: Tensor, *, axis: int, broadcast: bool = True) -> Tensor:
    """For each update, the element of `table` that it addresses."""
    if broadcast:
        index = op.Expand(index, shape_with(table, [1], axis=axis))
    return op.GatherElements(table, index, axis=axis)


@template
def count_at(index: Tensor, shape: Tensor, *, axis: int) -> Tensor:
    """How often `index` names each element of a tensor of `shape`, as int64."""
    return op.ScatterElements(
        op.Expand(0, shape), index, op.Expand(1, op.Shape(index)), axis=axis, reduction="add"
    )


@template
def reduce_at(
    data: Tensor,
    index: Tensor,
    updates: Tensor,
    *,
    axis: int,
    reduction: str,
    broadcast: bool = True,
    keep_nan: bool = True,
    unique_indices: bool = False,
    sorted_indices: bool = False,
) -> Tensor:
    """`scatter_at`, in which max and min keep NaN. The promises about the index are for lowerings to use."""
    place = {"axis": axis, "broadcast": broadcast}
    result = scatter_at(data, index, updates, reduction=reduction, **place)
    if reduction in SELECTING and keep_nan and is_float(data):
        # Runtimes lose NaN in these. A sum of magnitudes is NaN just where an operand is.
        sums = scatter_at(op.Abs(data), index, op.Abs(updates), reduction="add", **place)
        # Not IsNaN, for which WebGPU goes back to the host. Subtracting 0 keeps the sign of a zero.
        result = result - op.Where(op.LessOrEqual(0, sums), 0, sums)
    return result


@template
def choose(condition: Tensor, updates: Tensor, data: Tensor, source: Tensor) -> Tensor:
    """Where, for `updates` that can be -0.0 only if `source` holds one. Lowerings keep that sign."""
    return op.Where(condition, updates, data)


@template
def widen_remainders(x: Tensor, updates: Tensor) -> Tensor:
    """`x` in a type that holds a sum of remainders, each less than the number of `updates`."""
    return op.Cast(x, to=INT64.dtype)


@template
def running_total(counts: Tensor, counted: Tensor) -> Tensor:
    """The sums of `counts` up to each position of the last axis, as int64. None exceeds the size of `counted`."""
    return op.CumSum(op.Cast(counts, to=INT64.dtype), -1)


@template
def average_at(
    data: Tensor,
    index: Tensor,
    updates: Tensor,
    counts: Tensor,
    *,
    axis: int,
    broadcast: bool = True,
    sorted_indices: bool = False,
) -> Tensor:
    """The sum of `data` and its updates, over the int64 `counts`. Integers round down."""
    place = {"axis": axis, "broadcast": broadcast}
    add = {"reduction": "add", "sorted_indices": sorted_indices, **place}
    divisors = op.CastLike(counts, data)
    if is_float(data):
        mean = reduce_at(data, index, updates, **add) / divisors
    else:
        # Quotients and remainders are summed apart, since neither sum can overflow.
        shares = gather_at(divisors, index, **place)
        own, others = data / divisors, updates / shares
        rests = [
            widen_remainders(rest, updates) for rest in (data - own * divisors, updates - others * shares)
        ]
        rest = reduce_at(rests[0], index, rests[1], **add)
        # Not by Mod, whose sign some back ends get wrong.
        share = rest / op.CastLike(counts, rest)
        share = op.Where(share * op.CastLike(counts, rest) > rest, share - op.CastLike(1, rest), share)
        mean = reduce_at(own, index, others, **add) + op.CastLike(share, data)
    return mean


@template
def merge_at(
    data: Tensor,
    index: Tensor,
    updates: Tensor,
    *,
    axis: int,
    reduction: str,
    include_self: bool = True,
    broadcast: bool = True,
    wrap: bool = True,
    unique_indices: bool = False,
    sorted_indices: bool = False,
) -> Tensor:
    """Every reduction in every element type. Without `include_self`, an element that is named loses its old value.

    Without `wrap`, a negative index fails the run.
    """
    if not wrap:
        index = refuse_negative(index, size_along(data, axis=axis))
    place = {"axis": axis, "broadcast": broadcast, "sorted_indices": sorted_indices}
    if reduction == "none" or (unique_indices and not include_self):
        return reduce_at(data, index, updates, reduction="none", unique_indices=unique_indices, **place)
    start, rows = widened(data), widened(updates)
    if reduction == "mean" or not include_self:
        shape = shape_with(index, size_along(data, axis=axis), axis=axis) if broadcast else op.Shape(data)
        counts = count_at(index, shape, axis=axis)
    if not include_self:
        start = op.Where(counts > 0, identity_like(start, reduction=reduction), start)
    if reduction == "mean":
        result = average_at(start, index, rows, counts + 1 if include_self else op.Max(counts, 1), **place)
    else:
        result = reduce_at(start, index, rows, reduction=reduction, unique_indices=unique_indices, **place)
    return op.CastLike(result, data)
