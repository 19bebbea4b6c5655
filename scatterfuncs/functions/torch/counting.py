"""`bincount`, and the reduction over runs that `torch.segment_reduce` needs."""

from __future__ import annotations

from typing import Any

from onnxscript import opset18 as op

from scatterfuncs.errors import BoundsError
from scatterfuncs.export.specs import Spec
from scatterfuncs.functions.checks import check_shape, shape_text
from scatterfuncs.functions.element_types import widened
from scatterfuncs.functions.guards import as_index, refuse_negative, require
from scatterfuncs.functions.primitives import drop_spare, scatter_rows
from scatterfuncs.functions.promotion import identity_like
from scatterfuncs.functions.shapes import (
    around_axis,
    count_to,
    element_count,
    shape_with,
    size_along,
)
from scatterfuncs.functions.steps import count_at, merge_at
from scatterfuncs.scripting import Tensor, template, variant
from scatterfuncs.scripting.variant import parse_integer


def _length(name: str, value: Any) -> int:
    if parse_integer(name, value) < 0:
        raise ValueError(f"{name} must be 0 or more; got {value}")
    return int(value)


def _check_bins(input: Spec, weights: Spec | None) -> None:
    if input.shape is not None and input.rank != 1:
        raise ValueError(f"input must be a vector; got the shape {shape_text(input.shape)}")
    if weights is not None:
        check_shape("weights", weights, input.shape, "the shape of input")
    if input.value is not None and input.value.size and input.value.min() < 0:
        raise BoundsError(f"input must be 0 or more; got {input.value.min()}")


@template
def count_bins(input: Tensor, minlength: Tensor, weights: Tensor = None) -> Tensor:
    """`bincount` with `minlength` as an int64 vector of one element."""
    ids = as_index(input)
    size = op.ReduceMax(op.Concat(ids + 1, minlength, axis=0))
    ids = refuse_negative(ids, size)
    if weights is None:
        return count_at(ids, size, axis=0)
    amounts = widened(weights)
    return merge_at(
        op.Expand(op.CastLike(0, amounts), size), ids, amounts, axis=0, reduction="add", broadcast=False
    )


@variant(options={"minlength": _length}, same_type=("weights",), integers=("input",), check=_check_bins)
def bincount(input: Tensor, weights: Tensor = None, *, minlength: int = 0) -> Tensor:
    """`torch.bincount`: `out[input[i]] += weights[i]`, or 1, in as many bins as that takes and at least `minlength`.

    `bincount([0, 0, 2], minlength=4)` is `[2, 0, 1, 0]`. Counts are int64. Sums of weights keep the type that
    they accumulate in, which for float32 and float64 is their own; torch gives float64 for the other types.
    """
    return count_bins(input, [minlength], weights)


@template
def reduce_runs(
    data: Tensor, bounds: Tensor, initial: Tensor = None, *, reduction: str, axis: int, lengths: bool
) -> Tensor:
    """`torch.segment_reduce`. The last dimension of `bounds`, which is `axis`, holds offsets or `lengths`."""
    lanes, length, width = around_axis(op.Shape(data), axis=axis)
    shape = op.Concat(element_count(op.Shape(bounds, end=-1)), op.Shape(bounds, start=-1), axis=0)
    offsets = op.Reshape(as_index(bounds), shape, allowzero=1)
    if lengths:
        offsets = op.CumSum(op.Pad(offsets, [0, 1, 0, 0]), 1)
        offsets = require(
            offsets, op.Gather(offsets, -1, axis=1) == length, that="lengths sum to the size of data"
        )
    # The lanes are laid end to end. The gap after each is one more run, which is cut off afterwards.
    starts = op.Unsqueeze(count_to(lanes), [1]) * length
    pointers = op.Concat(op.Reshape(offsets + starts, [-1]), lanes * length, axis=0)
    rising = op.Concat([0], drop_spare(pointers, axis=0), axis=0) <= pointers
    pointers = require(pointers, rising, that="the runs follow each other within data")
    # A row's run is the number of pointers at or before it, less one.
    ids = op.CumSum(drop_spare(count_at(pointers, lanes * length + 1, axis=0), axis=0), 0) - 1
    rows = op.Reshape(widened(data), op.Concat(lanes * length, width, axis=0), allowzero=1)
    first = identity_like(rows, reduction=reduction) if initial is None else widened(initial)
    start = op.Expand(first, op.Concat(op.Shape(pointers) - 1, width, axis=0))
    result = scatter_rows(
        start,
        ids,
        rows,
        reduction="add" if reduction == "mean" else reduction,
        axis=0,
        drop=True,
        sorted_indices=True,
    )
    if reduction == "mean":
        # An empty run gives NaN, or else the initial value.
        counts = op.Unsqueeze(op.Slice(pointers, [1], op.Shape(pointers)) - drop_spare(pointers, axis=0), [1])
        result = result / op.CastLike(counts if initial is None else op.Max(counts, 1), result)
    result = op.Reshape(result, op.Concat(op.Shape(offsets), width, axis=0), allowzero=1)
    result = drop_spare(result, axis=1)
    shape = shape_with(data, size_along(result, axis=1), axis=axis)
    return op.CastLike(op.Reshape(result, shape, allowzero=1), data)
