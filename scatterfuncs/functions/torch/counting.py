"""`bincount`."""

from __future__ import annotations

from typing import Any

from onnxscript import opset18 as op

from scatterfuncs.analysis.specs import Spec
from scatterfuncs.errors import BoundsError
from scatterfuncs.functions.checks import check_shape, shape_text
from scatterfuncs.functions.element_types import widened
from scatterfuncs.functions.guards import as_index, refuse_negative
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

    Counts are int64. Sums of weights keep the type that they accumulate in: their own for float32 and float64,
    and otherwise float32, int32, int64 or uint64, where torch gives float64.

    Args:
        input: A vector of integers. A negative one is an error.
        weights: Of the shape of `input`. By default each counts 1.
        minlength: The least number of bins.

    Example:
        >>> sf.bincount([0, 0, 2], minlength=4).tolist()
        [2, 0, 1, 0]
    """
    return count_bins(input, [minlength], weights)
